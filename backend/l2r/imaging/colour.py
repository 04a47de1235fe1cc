"""Conversions between scene-linear Rec. 709 and sRGB, luminance and chroma."""

import cv2
import numpy as np

from ..core.types import Array

LUMINANCE_WEIGHTS = (0.2126, 0.7152, 0.0722)  # of Rec. 709 red, green and blue

# The sRGB transfer function (IEC 61966-2-1): a linear segment near black, then a power law.
_SRGB_LINEAR_SLOPE = 12.92
_SRGB_LINEAR_THRESHOLD = 0.0031308
_SRGB_ENCODED_THRESHOLD = 0.04045
_SRGB_SCALE = 1.055
_SRGB_OFFSET = 0.055
_SRGB_EXPONENT = 2.4

_ENCODING_TABLE_MAX_INDEX = 65535
_ENCODING_BAND_VALUES = 1 << 17  # few enough for the temporaries to stay in the CPU cache
_CHROMA_BLACK_OFFSET = 0.002  # linear; bounds the logarithm in black pixels


def compute_luminance(rgb: Array) -> Array:
    """Return the luminance [...] of linear Rec. 709 colours [..., 3]."""
    luminance: Array = rgb @ np.array(LUMINANCE_WEIGHTS, np.float32)
    return luminance


def compute_chroma(rgb: Array) -> Array:
    """Return the log-chromaticity [..., 2] of linear colours [..., 3]: log(red / green) and log(blue / green)."""
    log_rgb = np.log(rgb + _CHROMA_BLACK_OFFSET)
    log_ratios: Array = log_rgb[..., ::2] - log_rgb[..., 1:2]
    return log_ratios


def compute_signed_root(rgb: Array) -> Array:
    """Return the square root of linear `rgb`, mirrored for the negative components of colours outside Rec. 709."""
    root: Array = np.sqrt(np.abs(rgb))
    return np.copysign(root, rgb, out=root)


def srgb_to_linear(srgb: Array) -> Array:
    """Decode sRGB to linear float32. `srgb` holds floats in 0..1, or unsigned integers over their type's range."""
    if srgb.dtype.kind == "u":
        max_level = np.iinfo(srgb.dtype).max
        table = srgb_to_linear(np.arange(max_level + 1) / max_level)
        return cv2.LUT(srgb.reshape(-1, 1), table).reshape(srgb.shape) if srgb.size else table[srgb]
    power_segment = ((np.maximum(srgb, 0) + _SRGB_OFFSET) / _SRGB_SCALE) ** _SRGB_EXPONENT
    linear = np.where(srgb <= _SRGB_ENCODED_THRESHOLD, srgb / _SRGB_LINEAR_SLOPE, power_segment)
    return linear.astype(np.float32, order="C", copy=False)


def linear_to_srgb(linear: Array) -> Array:
    """Encode linear values as floating-point sRGB, without clipping them."""
    power_segment = _SRGB_SCALE * np.maximum(linear, 0) ** (1 / _SRGB_EXPONENT) - _SRGB_OFFSET
    return np.where(linear <= _SRGB_LINEAR_THRESHOLD, linear * _SRGB_LINEAR_SLOPE, power_segment)


_ENCODING_TABLE = np.rint(
    linear_to_srgb(np.arange(_ENCODING_TABLE_MAX_INDEX + 1) / _ENCODING_TABLE_MAX_INDEX) * 255
).astype(np.uint8)


def linear_to_srgb_bytes(linear: Array) -> Array:
    """Encode linear values as uint8 sRGB of the same shape, clipping them to 0..1."""
    encoded = np.empty(linear.shape, np.uint8)
    band_height = max(_ENCODING_BAND_VALUES * len(linear) // max(linear.size, 1), 1)
    for top in range(0, len(linear), band_height):
        indices = np.clip(linear[top : top + band_height], 0, 1) * _ENCODING_TABLE_MAX_INDEX + 0.5
        encoded[top : top + band_height] = _ENCODING_TABLE.take(indices.astype(np.uint16))
    return encoded
