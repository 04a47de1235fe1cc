"""The texels of a side view, and orthographic projections of the photo and of the head model on them.

x points out of the face, y up and z out of the ear, in metres from the head's centre.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...core.types import Array
from ...rendering.rasteriser import PROXIMITY_OFFSET_METRES, rasterise_triangles
from ...rendering.side_view import SIDE_TEXEL_SIZE, SIDE_WINDOW

SIDE_SHAPE = round(SIDE_WINDOW.height / SIDE_TEXEL_SIZE), round(SIDE_WINDOW.width / SIDE_TEXEL_SIZE)
TEXEL_X, TEXEL_Y = np.meshgrid(
    SIDE_WINDOW.left + (np.arange(SIDE_SHAPE[1], dtype=np.float32) + 0.5) * SIDE_TEXEL_SIZE,
    SIDE_WINDOW.top - (np.arange(SIDE_SHAPE[0], dtype=np.float32) + 0.5) * SIDE_TEXEL_SIZE,
)


@dataclass(frozen=True)
class ProjectedPhoto:
    """The photo's maps, reprojected to the side view's texels."""

    albedo: Array
    skin_mask: Array
    face_mask: Array
    confidence: Array  # 1 where the photo samples the surface well


@dataclass(frozen=True)
class HeadProfile:
    """The fitted head model on the side view's texels."""

    ear_mask: Array
    depth: Array
    normals: Array
    inset: Array  # metres inside its silhouette
    protrusion: Array  # metres by which the solid lies outside it, disregarding the ears

    @cached_property
    def x_from_ear(self) -> Array:
        """Metres in front of the ear's centroid."""
        return TEXEL_X - np.float32(np.average(TEXEL_X, weights=self.ear_mask + 1e-9))

    @cached_property
    def y_from_ear(self) -> Array:
        """Metres above the ear's centroid."""
        return TEXEL_Y - np.float32(np.average(TEXEL_Y, weights=self.ear_mask + 1e-9))

    def compute_mean_near_ear(self, values: Array, x_offset: float = 0) -> Array:
        """Return the mean of `values` over a disc whose centre is `x_offset` metres in front of the ear."""
        return np.asarray(values[np.hypot(self.x_from_ear - x_offset, self.y_from_ear) < 0.03].mean())


def rasterise_from_side(
    vertices: Tensor, triangles: Tensor, attributes: Tensor, is_right: bool
) -> tuple[Array, Array, Array]:
    """Return the coverage, the depth and the interpolated `attributes` [height, width, channels] of a mesh.

    `vertices` are in the side view's axes, which are left-handed if `is_right`.
    """
    x, y, z = vertices.T
    columns, rows = (x - SIDE_WINDOW.left) / SIDE_TEXEL_SIZE, (SIDE_WINDOW.top - y) / SIDE_TEXEL_SIZE
    triangles = triangles.flip(0) if is_right else triangles
    fragments = rasterise_triangles(columns, rows, z + PROXIMITY_OFFSET_METRES, triangles, *SIDE_SHAPE)
    attributes = torch.column_stack([torch.ones_like(z), z, attributes])
    texels = attributes.new_zeros(TEXEL_X.size, attributes.shape[1])
    texels.index_copy_(0, fragments.pixel_indices, fragments.interpolate_attributes(attributes))
    maps = texels.view(*SIDE_SHAPE, -1).cpu().numpy()
    return maps[..., 0].round(), maps[..., 1], maps[..., 2:]
