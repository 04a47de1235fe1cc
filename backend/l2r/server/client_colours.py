"""Conversion between linear Rec. 709 and a client's linear colour spaces, by the matrices in its requests."""

import numpy as np

from ..core.types import Array

MatrixRows = list[list[float]]
"""A 3 x 3 matrix for RGB column vectors."""


def transform_colours(pixels: Array, matrix: MatrixRows | None) -> Array:
    """Return `pixels` [height, width, channels] with RGB multiplied by `matrix`, unclipped. Grey is unchanged."""
    if matrix is None or pixels.shape[2] < 3:
        return pixels
    transformed = pixels.copy()
    transformed[..., :3] = pixels[..., :3] @ np.array(matrix, np.float32).T
    return transformed
