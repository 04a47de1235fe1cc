"""Random access to the frames of movie files, and their timing."""

from fractions import Fraction

import numpy as np
import pytest
from synthetic_footage import write_movie

from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.io.clips import open_clip


@pytest.mark.parametrize(
    ("file_name", "options"),
    [
        ("a.mp4", {"colorspace": 1}),
        ("a.mov", {"rotation": 90}),
        ("a.mkv", {"pixel_format": "yuv420p10le"}),
        ("a.ts", {}),
        ("a.avi", {"codec": "mpeg4", "bit_rate": 10**7}),
    ],
)
def test_movie_reads_any_frame_upright_with_correct_colour(file_name, options, tmp_path):
    frames = [np.full((48, 64, 3), (20 + 7 * index, 180, 60), np.uint8) for index in range(30)]
    clip = open_clip(write_movie(tmp_path / file_name, frames, **options))
    assert len(list(clip.read_previews())) == clip.frame_count == 30
    for index in [*np.random.default_rng(1).permutation(30), 3, 4, 5]:
        image = linear_to_srgb_bytes(clip.read_frame(index).rgb)
        assert image.shape[:2] == ((64, 48) if "rotation" in options else (48, 64))
        assert image.mean((0, 1)) == pytest.approx(frames[index][0, 0], abs=3.4)


def create_grey_frames(frame_count):
    return [np.full((16, 16, 3), 20 + 4 * index, np.uint8) for index in range(frame_count)]


def scan_movie(path):
    clip = open_clip(path)
    list(clip.read_previews())
    return clip


@pytest.mark.parametrize("file_name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
@pytest.mark.parametrize("rate", [12, Fraction(24000, 1001), 60, 240])
def test_constant_rate_movie_is_sampled_by_time(file_name, rate, tmp_path):
    clip = scan_movie(write_movie(tmp_path / file_name, create_grey_frames(30), rate=rate))
    assert clip.frame_durations == [1 / Fraction(rate)] * 30
    assert [clip.find_frame_index(round(float(index / rate), 5)) for index in range(30)] == list(range(30))
    assert [clip.find_frame_index((index + 0.5) / rate) for index in range(30)] == list(range(30))
    assert (clip.find_frame_index(-1), clip.find_frame_index(100)) == (0, 29)


@pytest.mark.parametrize("file_name", ["a.mp4", "a.mkv", "a.ts"])
def test_variable_rate_movie_keeps_timestamps(file_name, tmp_path):
    timestamps = [5, 6, 7, 10, 11, 30, 31, 33]
    clip = scan_movie(write_movie(tmp_path / file_name, create_grey_frames(8), timestamps=timestamps))
    assert clip.frame_durations[:-1] == [Fraction(int(tick_count), 25) for tick_count in np.diff(timestamps)]
    expected = np.repeat(range(7), np.diff(timestamps)).tolist()
    assert [clip.find_frame_index(tick / 25) for tick in range(28)] == expected


def test_concatenated_transport_streams_play_in_order(tmp_path):
    frames = create_grey_frames(24)
    parts = [write_movie(tmp_path / f"{start}.ts", frames[start : start + 12]).read_bytes() for start in (0, 12)]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    clip = scan_movie(tmp_path / "joined.ts")
    assert clip.frame_durations == [Fraction(1, 25)] * 24
    assert linear_to_srgb_bytes(clip.read_frame(17).rgb).mean() == pytest.approx(frames[17].mean(), abs=1.5)
