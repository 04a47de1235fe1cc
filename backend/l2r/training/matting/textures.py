"""Random fields and image operations that the procedural cutouts and the composites share."""

import math

import cv2
import numpy as np

from ...core.types import Array


def sample_log_uniform(rng: np.random.Generator, minimum: float, maximum: float) -> float:
    """Return a value whose logarithm is uniformly distributed."""
    return math.exp(rng.uniform(math.log(minimum), math.log(maximum)))


def sample_smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], cell_pixels: float) -> Array:
    """Return float32 noise of `shape`, with or without channels, of about unit variance and `cell_pixels` in scale."""
    grid_shape = int(shape[0] / cell_pixels) + 2, int(shape[1] / cell_pixels) + 2, *shape[2:]
    grid = rng.standard_normal(grid_shape, np.float32)
    return cv2.resize(grid, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC).reshape(shape)


def warp_randomly(rng: np.random.Generator, image: Array, amplitude_pixels: float, cell_pixels: float) -> Array:
    """Displace `image` by smooth noise."""
    rows, columns = np.indices(image.shape[:2], np.float32)
    x, y = (axis + amplitude_pixels * sample_smooth_noise(rng, axis.shape, cell_pixels) for axis in (columns, rows))
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def composite_cutout(cutout: Array, premultiplied_layer: Array) -> Array:
    """Return a float32 `premultiplied_layer` over a straight `cutout`, straight. All are RGBA in 0..1."""
    visibility = cutout[..., 3:] * (1 - premultiplied_layer[..., 3:])
    alpha = visibility + premultiplied_layer[..., 3:]
    colour = (cutout[..., :3] * visibility + premultiplied_layer[..., :3]) / np.maximum(alpha, 1e-6)
    return np.dstack([colour.clip(0, 1), alpha])
