"""A camera in photo space."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ..scene.camera import Camera
from .rasteriser import PROXIMITY_OFFSET_METRES

_NEAR_PLANE_FRACTION = 0.1  # of the camera's distance; the magnification of nearer points is clamped
_MIN_PROXIMITY = 1e-3
_STRETCH_COSINE_OFFSET = 0.03  # bounds the stretch where the photo shows the surface edge-on


@dataclass(frozen=True)
class View:
    """A perspective or orthographic camera that is aimed at the origin."""

    axes: Tensor  # [3, 3] with the columns right, up, and towards the camera
    inverse_distance: float  # per metre; 0 is orthographic

    @classmethod
    def from_camera(cls, camera: Camera, device: torch.device) -> Self:
        """Convert `camera`, whose `distance` must be set, from portrait space to photo space."""
        assert camera.distance is not None
        return cls(torch.tensor(Camera().axes.T @ camera.axes, dtype=torch.float32, device=device), 1 / camera.distance)

    def project_points(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Project `points` [count, 3] to x and y in metres on the view plane, and the rasteriser's proximity."""
        x, y, z = self.axes.T @ points.T
        scale = 1 / (1 - z * self.inverse_distance).clamp(min=_NEAR_PLANE_FRACTION)
        return x * scale, y * scale, (z * scale + PROXIMITY_OFFSET_METRES).clamp(min=_MIN_PROXIMITY)

    def compute_view_vectors(self, points: Tensor) -> Tensor:
        """Return unnormalised vectors [3, ...] from `points` [3, ...] towards the camera."""
        return self.axes[:, 2].view(3, *[1] * (points.ndim - 1)) - points * self.inverse_distance


def compute_texture_stretch(n_dot_view: Tensor, n_dot_photo_view: Tensor) -> Tensor:
    """Return the factor by which a view magnifies the texture that the photo projects on a surface."""
    return (n_dot_view + _STRETCH_COSINE_OFFSET) / (n_dot_photo_view.clamp(min=0) + _STRETCH_COSINE_OFFSET)
