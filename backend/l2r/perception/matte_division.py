"""Division of a user's matte between the people whom it covers."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from ..core.types import Array
from ..imaging.filters import scale_shape
from .matting.matte import Matte

_MIN_SEED_ALPHA = 0.5
_FILL_SIZE = 1024  # pixels; the nearest person is found at this resolution
_UNLABELLED = -1


def divide_matte(alpha: Array, automatic_mattes: list[Matte], index: int) -> Array:
    """Return the part of `alpha` [height, width] that belongs to the person of `automatic_mattes[index]`.

    A pixel goes to the automatic matte that covers it most, or else to the nearest one. The parts add up to `alpha`.
    """
    labels = np.full(alpha.shape, _UNLABELLED, np.int16)
    max_alpha = np.full(alpha.shape, _MIN_SEED_ALPHA, np.float32)
    for label, (box, automatic_alpha) in enumerate(automatic_mattes):
        labels[box.slices][(automatic_alpha > max_alpha[box.slices]) & (alpha[box.slices] > 0)] = label
        np.maximum(max_alpha[box.slices], automatic_alpha, out=max_alpha[box.slices])
    seeds = _resize_labels(labels, scale_shape(alpha.shape, min(_FILL_SIZE / max(alpha.shape), 1)))
    rows, columns = distance_transform_edt(seeds == _UNLABELLED, return_distances=False, return_indices=True)
    nearest_labels = _resize_labels(seeds[rows, columns].clip(0), alpha.shape)
    return np.asarray(alpha * (np.where(labels == _UNLABELLED, nearest_labels, labels) == index))


def _resize_labels(labels: Array, shape: tuple[int, ...]) -> Array:
    return cv2.resize(labels, (shape[1], shape[0]), interpolation=cv2.INTER_NEAREST_EXACT)
