"""The interface between reconstruction and rendering.

Photo space has x right, y up and z towards the photo's camera, in metres from the head's centre. A lighting map is
[6, height, width]: the RGB factor on albedo, then the RGB specular radiance that is added.
"""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from ..core.types import Array
from .mesh import Mesh
from .photo_texture import PhotoTexture
from .side_view import SideView
from .surface_layer import SurfaceLayer
from .texel_grid import TexelGrid
from .view import View


@dataclass(frozen=True)
class Infill:
    """Synthesised material for what the photo does not show. Maps are [channels, height, width] on the grid."""

    back_layer: SurfaceLayer
    front_albedo: Tensor  # smooth, for where the texture is stretched or missing
    missing_mask: Tensor  # 1 where the texture is missing
    detail: Tensor  # the photo's high frequencies, as a factor on albedo


class TexturedSurface(Protocol):
    """What `SurfaceRenderer` draws."""

    device: torch.device
    distance: float  # metres from the photo's camera to the head's centre
    photo_view: View
    grid: TexelGrid
    front_layer: SurfaceLayer  # on the grid
    texture: PhotoTexture  # albedo and alpha
    photo_lighting: Tensor  # the lighting map under which the texture reproduces the photo

    @property
    def meshes(self) -> tuple[Mesh, Mesh]:
        """The closed solid, and the flat fringe around its silhouette that carries stray hair."""

    @property
    def infill(self) -> Infill:
        """The material of the back, of grazing slopes and of the padding."""

    def get_side_view(self, view: View) -> SideView | None:
        """Return the side of the head that faces `view`."""

    def build_capped_solid(self, coarse: bool) -> Mesh:
        """Return the solid without the padding, closed where the photo crops the person."""

    def compute_grazing_mask(self) -> Array:
        """Return a mask [height, width] on the grid that is 1 where the photo shows the front edge-on."""
