import shutil
import subprocess
import sys

import numpy as np
import pytest
from command_line import run_cli
from PIL import Image

import l2r


def compute_max_difference(path, expected_image):
    return np.abs(np.asarray(Image.open(path)).astype(int) - np.asarray(expected_image)).max()


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_relight_passes_its_options_to_the_library_and_logs_no_warning(portrait, astronaut, hdri, tmp_path):
    output_path = tmp_path / "new directory" / "é 100%.png"
    options = ["--rotation", "30", "--strength", "0.5", "--yaw", "-10", "--pitch", "5", "--device", "cpu"]
    command = [sys.executable, "-m", "l2r", "relight", astronaut, "--hdri", hdri, "-o", output_path, *options]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "mesh engine, cpu" in result.stdout and not result.stderr
    expected = portrait.render(l2r.Light.from_hdri(hdri, 30, 0.5), l2r.Camera.orbit(-10, 5)).to_image()
    assert compute_max_difference(output_path, expected) <= 1


@pytest.mark.parametrize(
    ("overrides", "expected_cause"),
    [
        ({"photo": "missing.jpg"}, "no file missing.jpg"),
        ({"photo": "notes.jpg"}, "not an image"),
        ({"photo": "blank.png"}, "no person"),
        ({"photo": "."}, "name a directory"),
        ({"--hdri": "notes.jpg"}, "not a readable .hdr"),
        ({"-o": "notes.jpg/out.png"}, "Cannot write"),
        ({"-o": "out.jpg"}, ".png or .exr"),
        ({"photo": "blank.png", "-o": "blank.png"}, "would be lost"),
        ({"--engine": "other"}, "no engine"),
        ({"--device": "cuda:99"}, "not available"),
        ({"--face": "3"}, "no face 3"),
        ({"--yaw": "nan"}, "not a number"),
    ],
)
def test_relight_reports_invalid_input_in_one_line(
    overrides, expected_cause, astronaut, hdri, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.jpg").write_text("plain text")
    Image.new("RGB", (200, 200), "grey").save("blank.png")
    options = {"photo": astronaut, "--hdri": hdri, "-o": "out.png"} | overrides
    assert run_cli("relight", options.pop("photo"), *(token for option in options.items() for token in option)) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert expected_cause in line and "; " in line
    assert list_file_names(tmp_path) == ["blank.png", "notes.jpg"]


def test_relight_batch_continues_after_an_unreadable_file(portrait, astronaut, hdri, tmp_path, capfd):
    photo_directory, hdri_directory, output_directory = (tmp_path / name for name in ("photos", "hdris", "results"))
    photo_directory.mkdir()
    hdri_directory.mkdir()
    shutil.copy(astronaut, photo_directory / "é.PNG")
    shutil.copy(astronaut, photo_directory / "é.jpg")
    shutil.copy(hdri, hdri_directory / "sun.EXR")
    for path in (photo_directory / "corrupt.jpg", photo_directory / "notes.txt", hdri_directory / "corrupt.hdr"):
        path.write_text("plain text")

    command = "relight", photo_directory, "--hdri", hdri_directory, "-o", output_directory
    assert run_cli(*command) == 1 and "corrupt.hdr, corrupt.jpg" in capfd.readouterr().err.splitlines()[-1]
    assert list_file_names(output_directory) == ["é.PNG+sun.png", "é.jpg+sun.png"]
    expected = portrait.render(l2r.Light.from_hdri(hdri)).to_image()
    assert compute_max_difference(output_directory / "é.PNG+sun.png", expected) <= 1
    assert run_cli(*command, "--exposure", 1) == 1 and "--overwrite" in capfd.readouterr().err

    missing_face_options = "-o", photo_directory / "..", "--format", "exr", "--face", 4
    assert run_cli("relight", photo_directory, "--hdri", hdri, *missing_face_options) == 1
    assert not any(tmp_path.glob("*.exr"))
