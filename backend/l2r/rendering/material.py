"""The material maps of a height field."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ..core.types import Array
from ..imaging.tensor_maps import array_to_map


@dataclass(frozen=True)
class Corneas:
    """The texels of both corneas, with analytic normals, since the grid is too coarse for their curvature."""

    texel_indices: Tensor  # [count], row-major
    normals: Tensor  # [3, count]
    coverage: Tensor  # [count] in 0..1
    blur_radians: float  # the change in a reflected ray's direction across half a texel


@dataclass(frozen=True)
class Material:
    """Maps on the texels of a height field: `albedo` is [3, height, width], and the others are [1, height, width]."""

    albedo: Tensor
    subsurface_weight: Tensor  # 1 on skin
    specular_strength: Tensor  # a factor on the specular BRDF of skin
    roughness: Tensor
    fuzz: Tensor  # the density of fibres that scatter back light forwards
    corneas: Corneas | None = None

    @classmethod
    def from_arrays(cls, arrays: Sequence[Array], device: torch.device, corneas: Corneas | None = None) -> Self:
        """Create a material from five arrays [height, width] or [height, width, 3], in the order of the fields."""
        albedo, subsurface_weight, specular_strength, roughness, fuzz = (
            array_to_map(array, device) for array in arrays
        )
        return cls(albedo, subsurface_weight, specular_strength, roughness, fuzz, corneas)
