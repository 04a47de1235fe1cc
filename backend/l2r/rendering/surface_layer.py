"""A height field with its orientation and material."""

from dataclasses import dataclass

from torch import Tensor

from ..imaging.tensor_maps import normalise_vectors
from .height_field import HeightField
from .material import Material
from .view import View


@dataclass(frozen=True)
class SurfaceLayer:
    """One independently lit part of the surface: the front, the back, or a side of the head."""

    axes: Tensor  # [3, 3]: the height field's axes, as columns in photo space
    height_field: HeightField
    material: Material

    def compute_view_directions(self, view: View) -> Tensor:
        """Return unit vectors [3, height, width] from the texels towards the camera, in the layer's axes."""
        local_view = View(self.axes.T @ view.axes, view.inverse_distance)
        return normalise_vectors(local_view.compute_view_vectors(self.height_field.points))
