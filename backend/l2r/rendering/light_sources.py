"""A `Light` as discrete sources: samples of its ambient part, and its directional lights."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import torch
from torch import Tensor

from ..scene.camera import Camera
from ..scene.environment import DirectionalLight
from ..scene.equirectangular import (
    compute_fibonacci_directions,
    compute_map_directions,
    compute_solid_angles,
    resize_environment_map,
)
from ..scene.light import Light

BASIS_DIRECTION_COUNT = 128

_AMBIENT_MAP_HEIGHT = 16
_SOFTBOX_RADIUS_RADIANS = 0.6  # added to the radius of every directional light at a shadow softness of 1


@cache
def get_basis_directions(device: torch.device) -> Tensor:
    """Return the unit directions [BASIS_DIRECTION_COUNT, 3] for which light transport is precomputed."""
    return torch.tensor(compute_fibonacci_directions(BASIS_DIRECTION_COUNT), dtype=torch.float32, device=device)


@dataclass(frozen=True)
class LightSources:
    """The sources of one light, in photo space or in the axes of a surface layer."""

    ambient_directions: Tensor  # [count, 3]
    ambient_power: Tensor  # [3, count]: radiance times solid angle
    directional_lights: list[DirectionalLight]

    @classmethod
    def from_light(cls, light: Light, device: torch.device, shadow_softness: float = 0) -> Self:
        """Discretise `light` in photo space. `shadow_softness` in 0..1 widens the directional lights."""
        directional_lights, residual_radiance = light.environment.decomposition
        photo_to_map = light.scene_to_map @ Camera().axes
        directions = compute_map_directions(_AMBIENT_MAP_HEIGHT).reshape(-1, 3) @ photo_to_map
        solid_angles = compute_solid_angles(_AMBIENT_MAP_HEIGHT, 2 * _AMBIENT_MAP_HEIGHT)
        power = resize_environment_map(residual_radiance, _AMBIENT_MAP_HEIGHT) * solid_angles * light.strength
        return cls(
            torch.tensor(directions, dtype=torch.float32, device=device),
            torch.tensor(power.reshape(-1, 3).T, dtype=torch.float32, device=device),
            [
                DirectionalLight(
                    source.direction @ photo_to_map,
                    source.irradiance * light.strength,
                    source.angular_radius + shadow_softness * _SOFTBOX_RADIUS_RADIANS,
                )
                for source in directional_lights
            ],
        )

    def transform_to_frame(self, axes: Tensor) -> Self:
        """Return the sources in the frame whose `axes` [3, 3] are columns in the present frame."""
        host_axes = axes.cpu().numpy()
        lights = [replace(light, direction=light.direction @ host_axes) for light in self.directional_lights]
        return replace(self, ambient_directions=self.ambient_directions @ axes, directional_lights=lights)
