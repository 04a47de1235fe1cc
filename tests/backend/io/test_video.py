"""The timing and colour of written videos, and the parsing of frame rates."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.io.clips import open_clip
from l2r.io.timing import parse_frame_rate
from l2r.io.video import write_video

FRAME_COUNT = 24
NTSC_FILM_RATE = Fraction(24000, 1001)
VARIABLE_DURATIONS = [Fraction(int(count), 30) for count in np.random.default_rng(0).integers(1, 9, FRAME_COUNT)]
TIMINGS = [
    (25.0, [Fraction(1, 25)] * FRAME_COUNT),
    (NTSC_FILM_RATE, [1 / NTSC_FILM_RATE] * FRAME_COUNT),
    ([Fraction(1, 120)] * FRAME_COUNT, [Fraction(1, 120)] * FRAME_COUNT),
    (VARIABLE_DURATIONS, VARIABLE_DURATIONS),
]


def create_numbered_images():
    return (Image.new("RGBA", (16, 16), (10 * index, 0, 0, 255)) for index in range(FRAME_COUNT))


@pytest.mark.parametrize(("timing", "expected_durations"), TIMINGS)
def test_mp4_keeps_frame_durations(timing, expected_durations, tmp_path):
    write_video(create_numbered_images(), tmp_path / "a.mp4", timing)
    clip = open_clip(tmp_path / "a.mp4")
    list(clip.read_previews())
    assert clip.frame_durations == expected_durations
    with av.open(tmp_path / "a.mp4") as container:
        assert container.duration / av.time_base == pytest.approx(float(sum(expected_durations)), abs=1e-3)


@pytest.mark.parametrize(("timing", "expected_durations"), TIMINGS)
def test_gif_stays_within_one_delay_of_timestamps(timing, expected_durations, tmp_path):
    images = create_numbered_images()
    write_video(images, tmp_path / "a.gif", timing)
    assert next(images, None) is None
    start_times, elapsed_seconds = np.cumsum([0, *map(float, expected_durations)]), 0
    with Image.open(tmp_path / "a.gif") as gif:
        for frame in ImageSequence.Iterator(gif):
            index = frame.convert("RGB").getpixel((8, 8))[0] // 10
            assert elapsed_seconds == pytest.approx(start_times[index], abs=0.011)
            assert frame.info["duration"] >= 20
            elapsed_seconds += frame.info["duration"] / 1000
    assert elapsed_seconds == pytest.approx(start_times[-1], abs=0.011)


@pytest.mark.parametrize("colour", [(200, 150, 110), (70, 45, 30), (20, 200, 60), (255, 255, 255)])
def test_mp4_reads_back_with_same_colour(colour, tmp_path):
    write_video(iter([Image.new("RGBA", (64, 64), colour)]), tmp_path / "a.mp4", 24)
    pixels = linear_to_srgb_bytes(open_clip(tmp_path / "a.mp4").read_frame(0).rgb)
    assert pixels[32, 32].tolist() == pytest.approx(colour, abs=1)
    with av.open(tmp_path / "a.mp4") as container:
        frame = next(container.decode(video=0))
    assert (frame.color_primaries, frame.color_trc, frame.colorspace, frame.color_range) == (1, 13, 1, 1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("24", 24),
        ("12.5", Fraction(25, 2)),
        ("23.976", NTSC_FILM_RATE),
        ("23.98", NTSC_FILM_RATE),
        ("24000/1001", NTSC_FILM_RATE),
        ("59.94", Fraction(60000, 1001)),
        ("100/3", Fraction(100, 3)),
    ],
)
def test_parse_frame_rate_is_exact(text, expected):
    assert parse_frame_rate(text) == expected


@pytest.mark.parametrize("text", ["", "fast", "0", "-24", "241", "24/0", "24/", "1/2/3", "nan", "inf", "1e999999999"])
def test_parse_frame_rate_rejects_invalid_text(text):
    with pytest.raises(ValueError, match="frame rate"):
        parse_frame_rate(text)
