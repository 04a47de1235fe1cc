"""Simulated segmentation masks: true alpha with the errors of a model that predicts at low resolution."""

import cv2
import numpy as np

from ...core.types import Array
from ...imaging.filters import blur_gaussian, resize_image
from .textures import sample_log_uniform, sample_smooth_noise, warp_randomly


def simulate_mask(rng: np.random.Generator, alpha: Array) -> Array:
    """Return a boolean mask of twice the height and width of `alpha`. Lengths here are in pixels of `alpha`."""
    field = alpha
    if rng.random() < 0.5:  # narrow gaps are filled, as between curls or fingers
        kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * int(rng.integers(1, 6)) + 1,) * 2)
        field = cv2.morphologyEx(field, cv2.MORPH_CLOSE, kernel)
    field = blur_gaussian(field, sample_log_uniform(rng, 0.9, 3.2))
    field = warp_randomly(rng, field, sample_log_uniform(rng, 0.3, 1.7), rng.uniform(6, 30))
    threshold = rng.normal(0.47, 0.09) + 0.08 * sample_smooth_noise(rng, alpha.shape, rng.uniform(5, 25))
    if rng.random() < 0.3:  # a few larger, local errors
        outliers = sample_smooth_noise(rng, alpha.shape, rng.uniform(8, 20))
        proximity = blur_gaussian(field, 4)
        threshold = threshold + 2 * proximity * (1 - proximity) * (outliers - outliers.clip(-0.9, 0.9)) * 3
    else:
        threshold = threshold.clip(0.1, 0.9)
    return resize_image(field - threshold, (2 * alpha.shape[0], 2 * alpha.shape[1])) > 0
