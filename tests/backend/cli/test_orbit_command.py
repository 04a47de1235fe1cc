from command_line import run_cli
from PIL import Image

from l2r.io.clips import open_clip


def test_orbit_writes_frames_and_a_video_and_replaces_them_only_with_overwrite(astronaut, hdri, tmp_path):
    output_directory = tmp_path / "-shot: 50%d"
    command = ["orbit", astronaut, "--hdri", hdri, "-o", output_directory]
    assert run_cli(*command, "--frames", 4) == 0
    assert open_clip(output_directory / "orbit.mp4").frame_count == 4
    assert run_cli(*command, "--frames", 3) == 1
    assert run_cli(*command, "--frames", 3, "--video", "gif", "--overwrite") == 0
    expected_names = ["frame_0001.png", "frame_0002.png", "frame_0003.png", "orbit.gif"]
    assert sorted(path.name for path in output_directory.iterdir()) == expected_names
    assert Image.open(output_directory / "orbit.gif").n_frames == 3
