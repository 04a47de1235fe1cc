"""Simulate a camera's image pipeline on linear RGB images [height, width, 3]."""

import cv2
import numpy as np

from ...core.types import Array
from ...imaging.colour import compute_luminance, linear_to_srgb_bytes, srgb_to_linear
from ...imaging.filters import blur_gaussian, resize_image

_LUMINANCE_EPSILON, _MIN_CHROMATICITY = 1e-6, 1e-4
_KNEE_RANGE = 0.4, 1  # where the shoulder of the tone curve starts; 1 is hard clipping
_SHOULDER_END = 1.001  # just above the largest knee, to avoid a division by zero
_BLACK_LEVEL_MEAN_STD = 0.001, 0.002  # positive is flare; negative crushes the blacks
_BLUR_PROBABILITY, _BLUR_SIGMA_RANGE_PIXELS = 0.2, (0.3, 0.9)
_READ_NOISE_LEVEL, _MAX_NOISE_GAIN = 0.003, 0.02
_JPEG_PROBABILITY, _JPEG_QUALITY_RANGE = 0.5, (40, 95)


def apply_colour_grade(rgb: Array, pivot_luminance: float, contrast: float, saturation: float) -> Array:
    """Raise luminance about `pivot_luminance` to the power `contrast`, and chromaticity to the power `saturation`."""
    luminance = compute_luminance(rgb)[..., None] + _LUMINANCE_EPSILON
    chromaticity = (rgb / luminance).clip(_MIN_CHROMATICITY) ** saturation
    return np.asarray(chromaticity * pivot_luminance * (luminance / pivot_luminance) ** contrast)


def simulate_camera(rgb: Array, rng: np.random.Generator) -> Array:
    """Apply a random tone curve, black level, blur, sensor noise, 8-bit quantisation and JPEG compression."""
    knee = rng.uniform(*_KNEE_RANGE)
    rgb = np.minimum(rgb, knee) + (1 - knee) * np.tanh((rgb - knee).clip(0) / (_SHOULDER_END - knee))
    rgb = (rgb + rng.normal(*_BLACK_LEVEL_MEAN_STD)).clip(0)
    if rng.random() < _BLUR_PROBABILITY:
        rgb = blur_gaussian(rgb, rng.uniform(*_BLUR_SIGMA_RANGE_PIXELS))
    noise = rng.standard_normal(rgb.shape, np.float32) * np.sqrt(rgb + _READ_NOISE_LEVEL)
    srgb = linear_to_srgb_bytes(rgb + noise * rng.uniform(0, _MAX_NOISE_GAIN) * rng.random())
    if rng.random() < _JPEG_PROBABILITY:
        srgb = srgb + _compute_jpeg_error(srgb, int(rng.integers(*_JPEG_QUALITY_RANGE)))
    return srgb_to_linear(srgb.clip(0, 255).astype(np.uint8))


def _compute_jpeg_error(srgb: Array, quality: int) -> Array:
    """Return the signed error of compressing at twice the size, since a photo has more pixels than a network input."""
    upscaled = resize_image(srgb, (2 * len(srgb), 2 * srgb.shape[1]))
    encoded = cv2.imencode(".jpg", upscaled, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    decoded = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return np.asarray(resize_image(decoded, srgb.shape) - resize_image(upscaled, srgb.shape).astype(int))
