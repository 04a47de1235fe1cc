"""Smooth random fields."""

import cv2
import numpy as np

from ...core.types import Array


def draw_value_noise(rng: np.random.Generator, shape: tuple[int, ...], scale_texels: float) -> Array:
    """Draw float32 [height, width]: standard normal values `scale_texels` apart, interpolated bicubically."""
    coarse = rng.standard_normal((int(shape[0] / scale_texels) + 2, int(shape[1] / scale_texels) + 2), np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)
