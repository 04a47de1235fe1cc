"""Conversion of FFmpeg's decoded frames to upright images with square pixels, according to their metadata."""

from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc, Interpolation

from ..core.errors import InputError
from ..core.types import Array
from ..imaging.colour import linear_to_srgb_bytes
from ..imaging.colour_spaces import convert_cicp_to_linear, normalise_samples
from .photo import Photo
from .stored_image import check_image_size

ACCURATE_INTERPOLATION = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
"""FFmpeg's default conversion from YUV replicates chroma samples, and is up to two levels too dark."""

# Matrix coefficients of ITU-T H.273.
MATRIX_BT709, _MATRIX_UNSPECIFIED, _MATRIX_BT601, _MATRIX_BT2020 = 1, 2, 6, 9
_MAX_SD_WIDTH_PIXELS, _MAX_SD_HEIGHT_PIXELS = 1279, 576
# Frames with these tags are already previews.
_SRGB_PRIMARIES = ColorPrimaries.BT709, ColorPrimaries.UNSPECIFIED
_SRGB_TRANSFERS = ColorTrc.BT709, ColorTrc.UNSPECIFIED, ColorTrc.SMPTE170M, ColorTrc.IEC61966_2_1


def convert_to_photo(frame: av.VideoFrame, pixel_aspect: Fraction) -> Photo:
    """Return the frame at full resolution and depth. `pixel_aspect` is the width of its pixels over their height."""
    pixels = _convert_to_rgb(frame, _compute_display_size(frame, pixel_aspect), ACCURATE_INTERPOLATION, with_alpha=True)
    rgb = convert_cicp_to_linear(pixels[..., :3], frame.color_primaries, frame.color_trc)
    return (
        Photo(rgb) if pixels.shape[2] == 3 else Photo.from_linear(np.dstack([rgb, normalise_samples(pixels[..., 3])]))
    )


def convert_to_preview(frame: av.VideoFrame, pixel_aspect: Fraction, max_side: int) -> Array:
    """Return the frame as uint8 sRGB [height, width, 3], of at most `max_side` pixels a side."""
    width, height = _compute_display_size(frame, pixel_aspect)
    scale = min(max_side / max(width, height), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    if frame.color_primaries in _SRGB_PRIMARIES and frame.color_trc in _SRGB_TRANSFERS:
        return _orient_pixels(_reformat_frame(frame, size, "rgb24", Interpolation.AREA).to_ndarray(), frame)
    pixels = _convert_to_rgb(frame, size, Interpolation.AREA | Interpolation.ACCURATE_RND, with_alpha=False)
    return linear_to_srgb_bytes(convert_cicp_to_linear(pixels, frame.color_primaries, frame.color_trc))


def _compute_display_size(frame: av.VideoFrame, pixel_aspect: Fraction) -> tuple[int, int]:
    """Return the width and height in square pixels, before rotation. Neither is reduced."""
    width = max(round(frame.width * pixel_aspect), frame.width)
    height = max(round(frame.height / pixel_aspect), frame.height)
    check_image_size(height, width)
    return width, height


def _convert_to_rgb(frame: av.VideoFrame, size: tuple[int, int], flags: Interpolation, with_alpha: bool) -> Array:
    """Return upright, full-range [height, width, 3 or 4] in the frame's colour space; uint16 if it is over 8 bits."""
    has_alpha = with_alpha and any(component.is_alpha for component in frame.format.components)
    if frame.format.components[0].bits <= 8:
        converted = _reformat_frame(frame, size, "rgba" if has_alpha else "rgb24", flags)
    else:
        # Straight from limited range, FFmpeg maps white to 65280 and not 65535, which is 2% of the light in PQ.
        full_range = frame
        if not frame.format.is_rgb:
            full_range = _reformat_frame(frame, size, "yuva444p16le" if has_alpha else "yuv444p16le", flags)
        converted = _reformat_frame(full_range, size, "rgba64le" if has_alpha else "rgb48le", flags)
    return _orient_pixels(converted.to_ndarray(), frame)


def _reformat_frame(frame: av.VideoFrame, size: tuple[int, int], pixel_format: str, flags: int) -> av.VideoFrame:
    """Return `frame` resized and in full range. This tags `frame` with a matrix if it has none."""
    if frame.colorspace == _MATRIX_UNSPECIFIED:
        frame.colorspace = _infer_matrix(frame)
    try:
        return frame.reformat(*size, pixel_format, interpolation=flags, dst_color_range=ColorRange.JPEG)
    except av.FFmpegError as error:
        raise InputError(
            f"Cannot convert the movie's {frame.format.name} frames with matrix coefficients {frame.colorspace}; "
            "export it as Rec. 709 or Rec. 2020."
        ) from error


def _infer_matrix(frame: av.VideoFrame) -> int:
    """Return the matrix that players assume for an untagged frame. FFmpeg itself assumes BT.601 at any size."""
    if frame.color_primaries == ColorPrimaries.BT2020:
        return _MATRIX_BT2020
    is_high_definition = frame.width > _MAX_SD_WIDTH_PIXELS or frame.height > _MAX_SD_HEIGHT_PIXELS
    return MATRIX_BT709 if is_high_definition else _MATRIX_BT601


def _orient_pixels(pixels: Array, frame: av.VideoFrame) -> Array:
    """Apply the reflection and the rotation, to the nearest quarter turn, of the frame's display matrix."""
    if (side_data := frame.side_data.get("DISPLAYMATRIX")) is not None:
        matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2].astype(float)
        if np.linalg.det(matrix) < 0:
            pixels = np.flipud(pixels)  # `frame.rotation` is the angle of the X axis, which this does not move
        pixels = np.rot90(pixels, round(frame.rotation / 90))
    return np.ascontiguousarray(pixels)
