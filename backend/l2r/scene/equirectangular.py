"""Directions, solid angles, sampling and resampling of equirectangular maps in Blender's layout.

A map is [height, 2 * height, channels]. The top row is +Z, the centre +X, and the column at a quarter of the width +Y.
"""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np
from scipy import sparse

from ..core.types import Array

MAP_HEIGHT = 128  # texels; the resolution at which environments are stored
_BAND_PIXELS = 4 << 20


def compute_map_directions(height: int) -> Array:
    """Return the unit vector [height, 2 * height, 3] towards the centre of each texel."""
    elevation = (0.5 - (np.arange(height) + 0.5) / height)[:, None] * np.pi
    azimuth = (0.5 - (np.arange(2 * height) + 0.5) / (2 * height)) * 2 * np.pi
    x, y = np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth)
    return np.stack([x, y, np.broadcast_to(np.sin(elevation), x.shape)], axis=-1)


def compute_fibonacci_directions(count: int) -> Array:
    """Return unit vectors [count, 3] that cover the sphere evenly: a Fibonacci lattice from +Z to -Z."""
    index = np.arange(count)
    z = 1 - (2 * index + 1) / count
    azimuth = index * np.pi * (3 - 5**0.5)  # multiples of the golden angle
    ring_radius = np.sqrt(1 - z * z)
    return np.column_stack([ring_radius * np.cos(azimuth), ring_radius * np.sin(azimuth), z])


def compute_solid_angles(height: int, width: int) -> Array:
    """Return the solid angle in steradians of one texel of each row, as [height, 1, 1]."""
    edge_z = np.cos(np.linspace(0, np.pi, height + 1))
    return np.asarray((-np.diff(edge_z) * 2 * np.pi / width)[:, None, None])


def sample_environment_map(radiance: Array, directions: Array) -> Array:
    """Sample `radiance` bilinearly towards unit `directions` [rows, columns, 3], wrapping around in azimuth."""
    height = len(radiance)
    x, y, z = np.moveaxis(directions, -1, 0).astype(np.float32)
    column = (1 - np.arctan2(y, x) / np.pi) * height - 0.5
    row = (np.arccos(z.clip(-1, 1)) / np.pi * height - 0.5).clip(0, height - 1)
    return cv2.remap(radiance, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def resize_environment_map(radiance: Array, height: int) -> Array:
    """Resample an RGB map of any shape to float32 [height, 2 * height, 3].

    Texels are weighted by the solid angle of their overlap, which conserves energy.
    """
    source_height, source_width = radiance.shape[:2]
    row_weights, column_weights = _build_resampling_matrices(source_height, source_width, height)
    return _resample_columns(row_weights @ radiance.reshape(source_height, -1), column_weights)


def resize_streamed_map(
    read_rows: Callable[[int, int], Array], source_height: int, source_width: int, block_height: int = 1
) -> Array:
    """Resample to MAP_HEIGHT like `resize_environment_map`, with only one band of the source in memory at a time.

    `read_rows(top, bottom)` returns linear grey or RGB [bottom - top, source_width, channels], and `top` is always a
    multiple of `block_height`. Negative and non-finite values count as 0.
    """
    row_weights, column_weights = _build_resampling_matrices(source_height, source_width, MAP_HEIGHT)
    resampled_rows = np.zeros((MAP_HEIGHT, source_width * 3), np.float32)
    band_height = block_height * max(_BAND_PIXELS // source_width // block_height, 1)
    for top in range(0, source_height, band_height):
        band = read_rows(top, min(top + band_height, source_height))
        rgb = band[..., :3] if band.shape[2] >= 3 else band[..., :1].repeat(3, axis=2)
        if not (rgb.min() >= 0 and rgb.max() < np.inf):
            rgb = np.where((rgb > 0) & (rgb < np.inf), rgb, 0)
        band_weights = row_weights[:, top : top + band_height]
        target_rows = np.flatnonzero(band_weights.sum(1))
        flat_band = rgb.astype(np.float32, copy=False).reshape(len(rgb), -1)
        resampled_rows[target_rows] += band_weights[target_rows] @ flat_band
    return _resample_columns(resampled_rows, column_weights)


def _resample_columns(flat_rows: Array, column_weights: sparse.csr_array) -> Array:
    """Resample [height, source_width * 3] horizontally to float32 [height, 2 * height, 3]."""
    height = len(flat_rows)
    flat_columns = column_weights @ flat_rows.reshape(height, -1, 3).transpose(1, 0, 2).reshape(-1, 3 * height)
    return np.ascontiguousarray(flat_columns.reshape(-1, height, 3).transpose(1, 0, 2), np.float32)


@lru_cache(maxsize=16)
def _build_resampling_matrices(
    source_height: int, source_width: int, height: int
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the weights of rows [height, source_height] and of columns [2 * height, source_width]."""
    row_weights = _compute_overlap_fractions(
        -np.cos(np.linspace(0, np.pi, source_height + 1)), -np.cos(np.linspace(0, np.pi, height + 1))
    )
    column_weights = _compute_overlap_fractions(np.linspace(0, 1, source_width + 1), np.linspace(0, 1, 2 * height + 1))
    return row_weights, column_weights


def _compute_overlap_fractions(source_edges: Array, target_edges: Array) -> sparse.csr_array:
    """Return [target intervals, source intervals]: the fraction of each target that each source covers."""
    merged_edges = np.union1d(source_edges, target_edges)
    source_indices, target_indices = (
        np.searchsorted(edges, merged_edges[:-1], side="right") - 1 for edges in (source_edges, target_edges)
    )
    fractions = (np.diff(merged_edges) / np.diff(target_edges)[target_indices]).astype(np.float32)
    shape = len(target_edges) - 1, len(source_edges) - 1
    return sparse.csr_array((fractions, (target_indices, source_indices)), shape=shape)
