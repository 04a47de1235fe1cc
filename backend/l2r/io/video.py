"""Encoding of rendered frames as H.264 video or animated GIF."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc
from PIL import Image, ImageOps

from .files import write_atomically
from .movie_frames import ACCURATE_INTERPOLATION, MATRIX_BT709
from .timing import VideoTiming, convert_rate_to_fraction, iterate_frame_intervals

_BACKGROUND_SRGB = (46, 46, 46)
_MAX_SIDE_PIXELS: Mapping[str, int] = {".mp4": 1920, ".gif": 640}
_H264_CONSTANT_RATE_FACTOR = 18
_VARIABLE_RATE_TIME_BASE = Fraction(1, 90_000)  # seconds; MPEG's clock
_GIF_TICK_MILLISECONDS = 10
_MIN_GIF_DELAY_TICKS = 2  # browsers replace a shorter delay by 10 ticks


def write_video(images: Iterator[Image.Image], path: Path, timing: VideoTiming) -> None:
    """Write sRGB `images` with alpha over dark grey to an .mp4 or a looping .gif, at a size that players accept."""
    frames = (_prepare_frame(image, _MAX_SIDE_PIXELS[path.suffix]) for image in images)
    with write_atomically(path) as temporary_path:
        if path.suffix == ".gif":
            gif_frames = _assign_gif_delays(frames, timing)
            next(gif_frames).save(temporary_path, save_all=True, append_images=gif_frames, loop=0)
        else:
            _write_mp4(frames, temporary_path, timing)


def _assign_gif_delays(images: Iterator[Image.Image], timing: VideoTiming) -> Iterator[Image.Image]:
    """Yield `images` with delays whose rounding errors do not accumulate. Above 50 fps, some are dropped."""
    elapsed_ticks = 0
    for image, (_, end) in zip(images, iterate_frame_intervals(timing), strict=False):
        delay_ticks = round(end * 1000 / _GIF_TICK_MILLISECONDS) - elapsed_ticks
        if delay_ticks > 0 or not elapsed_ticks:
            delay_ticks = max(delay_ticks, _MIN_GIF_DELAY_TICKS)
            image.info["duration"] = delay_ticks * _GIF_TICK_MILLISECONDS
            elapsed_ticks += delay_ticks
            yield image


def _write_mp4(images: Iterator[Image.Image], path: Path, timing: VideoTiming) -> None:
    frame_rate, time_base = _select_mp4_clock(timing)
    with path.open("wb") as file, av.open(file, "w", "mp4") as container:
        options = {"crf": str(_H264_CONSTANT_RATE_FACTOR), "flags": "+frame_duration"}
        stream = container.add_stream("libx264", frame_rate, options)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.time_base = time_base
        if time_base == _VARIABLE_RATE_TIME_BASE:
            codec.max_b_frames = 0  # MP4 stores durations in decoding order, so reordering loses the final frame's
        codec.colorspace, codec.color_range = MATRIX_BT709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.IEC61966_2_1
        for image, (start, end) in zip(images, iterate_frame_intervals(timing), strict=False):
            if not start:
                codec.width, codec.height = image.size
            frame = av.VideoFrame.from_image(image).reformat(
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                interpolation=ACCURATE_INTERPOLATION,
            )
            frame.time_base, frame.pts = time_base, round(start / time_base)
            frame.duration = round(end / time_base) - round(start / time_base)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _select_mp4_clock(timing: VideoTiming) -> tuple[Fraction, Fraction]:
    """Return the mean frame rate, and the time base in seconds."""
    if isinstance(timing, Sequence) and len(set(timing)) > 1:
        return convert_rate_to_fraction(len(timing) / float(sum(timing))), _VARIABLE_RATE_TIME_BASE
    _, frame_duration = next(iterate_frame_intervals(timing))
    return 1 / frame_duration, frame_duration


def _prepare_frame(image: Image.Image, max_side: int) -> Image.Image:
    """Composite `image` over the background, and fit it to `max_side` with the even sides that YUV 4:2:0 needs."""
    composite = Image.new("RGB", image.size, _BACKGROUND_SRGB)
    composite.paste(image, mask=image)
    scale = min(max_side / max(composite.size), 1)
    width, height = (max(round(length * scale / 2), 1) * 2 for length in composite.size)
    return ImageOps.fit(composite, (width, height))
