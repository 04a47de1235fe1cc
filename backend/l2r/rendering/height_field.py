"""A height field with precomputed radiance transfer."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..core.types import Array
from ..imaging.filters import resize_image
from ..imaging.tensor_maps import array_to_map, blur_map, compute_linear_ramp, normalise_vectors, resize_map
from ..scene.environment import DirectionalLight
from .direction_table import directions_to_table_uvs
from .light_sources import get_basis_directions
from .shadows import EMPTY_DEPTH, compute_horizon_visibility, compute_shadow_map
from .texel_grid import TexelGrid

_BOUNCE_SIGMA_METRES = 0.006
# The head's shadow on the body is further from its occluder than a shadow on the face, so its penumbra is wider.
_FAR_RECEIVER_METRES = 0.05, 0.09  # behind the nearest point of the person
_FAR_PENUMBRA_METRES = 0.001
_FAR_PENUMBRA_METRES_PER_RADIAN = 0.06  # of the light's angular radius


class HeightField:
    """A surface that faces +z, with the light that reaches it from every basis direction.

    `points` (metres) and `normals` are [3, height, width]. The transfer maps have half that resolution, `coarse_shape`.
    """

    def __init__(self, points: Tensor, normals: Tensor, coverage: Tensor, texel_size: float) -> None:
        """Precompute the transfer. `coverage` [1, height, width] is 1 on the person, and `texel_size` is in metres."""
        self.points, self.normals, self.texel_size = points, normals, texel_size
        self.occluder_depth = points[2:].where(coverage > 0.5, EMPTY_DEPTH)
        self.normal_table_uvs = directions_to_table_uvs(normals)
        self._far_receiver_weight = compute_linear_ramp(_FAR_RECEIVER_METRES, self.occluder_depth.max() - points[2:])

        self.coarse_shape = ((points.shape[1] + 1) // 2, (points.shape[2] + 1) // 2)
        directions = get_basis_directions(points.device)
        coarse_depth = resize_map(points[2:], self.coarse_shape)
        coarse_occluders = coarse_depth.where(resize_map(coverage, self.coarse_shape) > 0.5, EMPTY_DEPTH)
        coarse_normals = normalise_vectors(resize_map(normals, self.coarse_shape))
        visibility = compute_horizon_visibility(coarse_depth, coarse_occluders, 2 * texel_size, directions)
        # One-light-at-a-time images [BASIS_DIRECTION_COUNT, *coarse_shape]: the clamped cosine, and that with shadows.
        self.unshadowed_transport = torch.tensordot(directions, coarse_normals, 1).clamp_(min=0)
        self.transport = visibility.mul_(self.unshadowed_transport)
        self._ambient_visibility = self.transport.sum(0, keepdim=True) / self.unshadowed_transport.sum(0, keepdim=True)

    @classmethod
    def from_arrays(
        cls, points: Array, normals: Array, inset: Array, grid: TexelGrid, shape: tuple[int, int], device: torch.device
    ) -> Self:
        """Create a height field of `shape` from arrays on `grid`. `inset` is positive on the person."""
        point_map, normal_map, coverage = (
            array_to_map(resize_image(array.astype(np.float32), shape), device)
            for array in (points, normals, inset > 0)
        )
        return cls(point_map, normalise_vectors(normal_map), coverage, grid.window.width / shape[1])

    def compute_visibility(self, light: DirectionalLight) -> Tensor:
        """Return the visibility [1, height, width] of `light`, in 0..1."""
        visibility = compute_shadow_map(
            self.points[2:], self.occluder_depth, self.texel_size, light.direction.tolist(), light.angular_radius
        )
        far_penumbra_metres = _FAR_PENUMBRA_METRES + _FAR_PENUMBRA_METRES_PER_RADIAN * light.angular_radius
        return visibility.lerp_(blur_map(visibility, far_penumbra_metres / self.texel_size), self._far_receiver_weight)

    def compute_bounce_light(self, radiance: Tensor) -> Tensor:
        """Return one diffuse bounce [3, height, width]: the nearby `radiance`, times the ambient occlusion."""
        nearby_radiance = blur_map(resize_map(radiance, self.coarse_shape), _BOUNCE_SIGMA_METRES / self.texel_size)
        return resize_map(nearby_radiance * (1 - self._ambient_visibility), self.points.shape[1:])
