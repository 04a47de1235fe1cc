import json

import pytest
from PIL import Image

from l2r.cli.main import main
from l2r.stage.dataset import open_stage


def test_captured_photographs_import_as_data_set(tmp_path, capsys):
    camera_directory = tmp_path / "zoë" / "left"
    camera_directory.mkdir(parents=True)
    capture = {
        "lights": [[2, 0, 0], [0, -1, 0], [0, 0, 1]],
        "cameras": [{"folder": "left", "yaw": -20}],
        "irradiance": 2,
    }
    (camera_directory.parent / "capture.json").write_text(json.dumps(capture))
    command = ["stage", "--captured", str(camera_directory.parent), "--size", "40", "-o", str(tmp_path / "data")]
    Image.new("L", (80, 60), 255).save(camera_directory / "matte.png")
    for index, srgb_value in enumerate((255, 188, 0)):
        assert main(command) == 1 and f"has {index} images for 3 lights" in capsys.readouterr().err
        Image.new("RGB", (80, 60), (srgb_value,) * 3).save(camera_directory / f"{index}.png")
    assert main(command) == 0
    (subject,) = open_stage(tmp_path / "data")
    view = subject.view()
    assert view.olat.shape == (3, 30, 40, 3) and view.camera.yaw == -20 and subject.lamps[0].tolist() == [1, 0, 0]
    assert view.olat[:, 9, 9, 0] == pytest.approx([0.5, 0.25, 0], abs=0.005)
