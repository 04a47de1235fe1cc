"""Lookup tables over the sphere of directions, in Lambert's azimuthal equal-area projection about +z."""

from functools import cache

import torch
from torch import Tensor

from ..imaging.tensor_maps import sample_map

_TABLE_SIZE = 32  # texels along each axis
_POLE_EPSILON = 1e-3  # the projection is singular at -z


@cache
def get_table_directions(device: torch.device) -> Tensor:
    """Return the unit direction [entry_count, 3] of every table entry."""
    coordinates = (torch.arange(_TABLE_SIZE, device=device) + 0.5) * 2 / _TABLE_SIZE - 1
    y, x = torch.meshgrid(coordinates, coordinates, indexing="ij")
    squared_radius = (x * x + y * y).clamp(max=1)
    scale = (1 - squared_radius).sqrt()
    return torch.stack([2 * x * scale, 2 * y * scale, 1 - 2 * squared_radius], -1).view(-1, 3)


def directions_to_table_uvs(directions: Tensor) -> Tensor:
    """Project unit `directions` [3, height, width] to table UVs [height, width, 2] in -1..1."""
    uvs = directions[:2] * (2 + 2 * directions[2]).clamp(min=_POLE_EPSILON).rsqrt()
    return uvs.permute(1, 2, 0).contiguous()


def sample_table(table: Tensor, uvs: Tensor) -> Tensor:
    """Sample an RGB `table` [3, entry_count] at `uvs` [height, width, 2], and return [3, height, width]."""
    return sample_map(table.reshape(3, _TABLE_SIZE, _TABLE_SIZE), uvs)
