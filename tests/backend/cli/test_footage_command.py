"""The `l2r footage` command."""

import av
import numpy as np
import pytest
from PIL import Image
from synthetic_footage import simulate_handheld_frames, write_movie

from l2r.cli.main import main


def test_footage_command_uses_masks_keeps_timing_and_continues_past_frame_without_face(hopper, hdri, tmp_path, capsys):
    frames = list(simulate_handheld_frames(hopper, 5))
    frames[2][:] = 0
    movie_path = write_movie(tmp_path / "my take é.MP4", frames, timestamps=[0, 1, 2, 7, 10])
    (mask_directory := tmp_path / "masks").mkdir()
    for index, frame in enumerate(frames):
        mask = np.zeros(frame.shape[:2], np.uint8)
        mask[10:, 30:160] = 255 * frame.any()
        Image.fromarray(mask).save(mask_directory / f"{index}.png")
    output_directory = tmp_path / "out"
    arguments = ["footage", str(movie_path), "--hdri", str(hdri), "-o", str(output_directory), "--yaw", "10"]
    arguments += ["--mask", str(mask_directory)]
    assert main(arguments) == 0
    assert "not found on 1 of 5 frames, the first being frame 3" in capsys.readouterr().err

    coverage = [np.asarray(Image.open(path))[..., 3].mean() / 255 for path in sorted(output_directory.glob("*.png"))]
    assert coverage[0] == pytest.approx(182 * 130 / 192**2, abs=0.04)
    assert coverage == pytest.approx([coverage[0], coverage[0], 0, coverage[0], coverage[0]], abs=0.06)
    with av.open(output_directory / "footage.mp4") as container:
        assert [frame.time for frame in container.decode(video=0)] == pytest.approx([0, 0.04, 0.08, 0.28, 0.4])

    assert main(arguments) == 1
    assert "--overwrite" in capsys.readouterr().err
