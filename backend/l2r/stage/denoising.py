"""Denoise all OLAT images of a view with one joint bilateral filter.

One light has few samples, but the mean over all lights has hundreds. Only each image's ratio to that mean is filtered,
so texture and silhouette stay as sharp as in the mean.
"""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy import sparse

from ..core.types import Array
from .dataset import View

_RADIUS_PIXELS, _SPATIAL_SIGMA_PIXELS = 2, 0.8
_NORMAL_SIGMA, _DEPTH_SIGMA_METRES, _LOG_COLOUR_SIGMA = 0.3, 0.02, 0.4
_BLACK_LEVEL = 0.002  # added before the logarithm
_DIVISION_EPSILON = 1e-12


def denoise_view(view: View) -> View:
    """Return `view`, which must have normals and depth, with `olat` filtered and its mean over lights preserved."""
    assert view.normals is not None
    assert view.depth is not None
    light_count, height, width, _ = view.olat.shape
    mean_image = view.olat.mean(0)
    log_colour = np.log(view.unpremultiply(mean_image) + _BLACK_LEVEL)
    guide = np.dstack(
        [view.normals / _NORMAL_SIGMA, view.depth / _DEPTH_SIGMA_METRES, log_colour / _LOG_COLOUR_SIGMA / 3**0.5]
    )
    pixels = view.olat.transpose(1, 2, 0, 3).reshape(height * width, -1)
    filtered = (_build_bilateral_matrix(guide, view.matte) @ pixels).reshape(height, width, light_count, 3)
    filtered *= (mean_image / (filtered.mean(2) + _DIVISION_EPSILON))[:, :, None]
    return replace(view, olat=filtered.transpose(2, 0, 1, 3))


def _build_bilateral_matrix(guide: Array, matte: Array) -> sparse.csr_array:
    """Return unnormalised weights [pixel_count, pixel_count]; `guide` [height, width, channels] is in sigmas."""
    height, width = matte.shape
    rows, columns = np.nonzero(matte)
    taps = []
    for row_offset, column_offset in product(range(-_RADIUS_PIXELS, _RADIUS_PIXELS + 1), repeat=2):
        tap_rows, tap_columns = (rows + row_offset).clip(0, height - 1), (columns + column_offset).clip(0, width - 1)
        range_term = np.square(guide[tap_rows, tap_columns] - guide[rows, columns]).sum(1)
        spatial_term = (row_offset**2 + column_offset**2) / _SPATIAL_SIGMA_PIXELS**2
        taps.append((np.exp(-(range_term + spatial_term) / 2), rows * width + columns, tap_rows * width + tap_columns))
    weights, pixel_indices, tap_indices = (np.concatenate(arrays) for arrays in zip(*taps, strict=True))
    return sparse.csr_array((weights, (pixel_indices, tap_indices)), shape=(height * width,) * 2)
