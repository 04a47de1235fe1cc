"""Staging, resuming and replacing a sequence of frames."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from disk_limits import limit_file_size

import l2r
from l2r.cli.main import build_parser
from l2r.cli.saved_frames import read_saved_rgba
from l2r.cli.sequence_writer import SequenceWriter


class Job:
    """An orbit command whose frames are flat greys: `brightness` times the frame's number."""

    def __init__(self, directory):
        self.photo_path, self.output = directory / "photo.png", directory / "output"
        self.photo_path.write_bytes(b"a photo")

    def run_command(self, *options, brightness=0.1, frame_format="png", interrupted_index=None):
        photo = str(self.photo_path)
        command = ["orbit", photo, "--hdri", photo, "-o", str(self.output), "--frames", "4", *options]
        arguments, self.rendered_indices = build_parser().parse_args(command), []

        def render_frames(indices):
            for index in indices:
                if index == interrupted_index:
                    raise KeyboardInterrupt
                self.rendered_indices.append(index)
                rgba = np.full((16, 16, 4), [brightness * (index + 1)] * 3 + [1], np.float32)
                yield l2r.Frame(rgba, "mesh", index == 0, None, None)

        writer = SequenceWriter(arguments, "orbit", frame_format)
        writer.write_frames(arguments.frames, render_frames, arguments.fps or 24)
        return writer

    def read_files(self):
        return {path.name: path.read_bytes() for path in self.output.iterdir() if path.is_file()}

    def read_greys(self):
        return [read_saved_rgba(path)[0, 0, 0] for path in sorted(self.output.glob("frame_*"))]


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.mark.parametrize("file_size_limit", [10, 500], ids=["frame", "video"])
def test_full_disk_preserves_earlier_output(job, file_size_limit):
    job.run_command()
    expected = job.read_files()
    with pytest.raises(l2r.Error, match="Cannot write"), limit_file_size(file_size_limit):
        job.run_command("--overwrite", "--yaw", "5", brightness=0.2)
    assert job.read_files() == expected


@pytest.mark.parametrize("frame_format", ["png", "exr"])
def test_interrupted_job_resumes_and_redraws_a_damaged_frame(job, frame_format):
    job.run_command(frame_format=frame_format)
    expected = job.read_files()
    job.run_command("--overwrite", "--yaw", "5", brightness=0.2, frame_format=frame_format)
    with pytest.raises(KeyboardInterrupt):
        job.run_command("--overwrite", frame_format=frame_format, interrupted_index=3)
    assert job.read_greys() == pytest.approx([0.2, 0.4, 0.6, 0.8], abs=0.005)
    (damaged_path,) = job.output.glob("*/frame_0002.*")
    damaged_path.write_bytes(damaged_path.read_bytes()[:-30])

    assert job.run_command("--overwrite", frame_format=frame_format).has_clamped_view
    assert job.rendered_indices == [1, 3]
    assert job.read_files() == expected and len(list(job.output.iterdir())) == len(expected)


@pytest.mark.parametrize("change", ["option", "photo"])
def test_other_job_reuses_no_frame(job, change):
    with pytest.raises(KeyboardInterrupt):
        job.run_command(interrupted_index=2)
    if change == "photo":
        job.photo_path.write_bytes(b"A PHOTO")
    job.run_command(*["--exposure", "1"] * (change == "option"), brightness=0.2)
    assert job.read_greys() == pytest.approx([0.2, 0.4, 0.6, 0.8], abs=0.005)
    assert not any(path.is_dir() for path in job.output.iterdir())


@pytest.mark.parametrize("has_earlier_output", [False, True])
def test_job_interrupted_while_publishing_leaves_no_mixture_and_resumes(job, has_earlier_output, monkeypatch):
    options, replace_file = ["--overwrite"] * has_earlier_output, Path.replace
    if has_earlier_output:
        job.run_command("--yaw", "5", brightness=0.2)

    def replace_until_third_frame(path, target):
        if target == job.output / "frame_0003.png":
            raise KeyboardInterrupt
        return replace_file(path, target)

    with pytest.raises(KeyboardInterrupt), monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_until_third_frame)
        job.run_command(*options)
    assert job.read_greys() == pytest.approx([0.1, 0.2], abs=0.005)
    job.run_command(*options)
    assert not job.rendered_indices and job.read_greys() == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.005)


def test_fractional_fps_reaches_the_video(job):
    job.run_command("--fps", "23.976")
    with av.open(job.output / "orbit.mp4") as container:
        assert container.streams.video[0].guessed_rate == Fraction(24000, 1001)
