"""A light probe at the head's position: occlusion of the world, light from nearby surfaces, and the scene's lights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from l2r_models.interpolation import smoothstep

from ..core.types import Array
from ..imaging.colour import LUMINANCE_WEIGHTS
from .environment import MAX_DIRECTIONAL_LIGHTS, DirectionalLight, Environment, LightDecomposition
from .equirectangular import (
    MAP_HEIGHT,
    compute_map_directions,
    compute_solid_angles,
    resize_environment_map,
    sample_environment_map,
)
from .light import Light

_RESIDUAL_MAP_HEIGHT = 32  # texels

# Smoothstep edges over which a light fades from the residual map (first) to a directional light (second).
_FADE_ANGULAR_RADII_RADIANS = (0.35, 0.15)
_FADE_POWER_FRACTIONS = (0.02, 0.04)  # of the total power
_FADE_PRIORITY_MARGINS = (0, 0.03)  # over the strongest light that exceeds MAX_DIRECTIONAL_LIGHTS
_POWER_EPSILON = 1e-20

_CLAMPED_COSINE_MOMENT_GAIN = 1.5  # max(cosine, 0) / pi has the integral 1 and a first moment of length 2 / 3
_MIN_MOMENT_LENGTH = 1e-12
_SINGLE_SOURCE_MEAN_LENGTH = 0.97  # a shorter mean direction indicates several sources, rather than render noise


@dataclass(frozen=True)
class LightProbe:
    """The part of the lighting that does not depend on the world's environment map, in scene space."""

    world_visibility: Array  # [height, 2 * height, 3] in 0..1: the unoccluded fraction of the world per direction
    local_environment: Environment  # the radiance that the scene's surfaces emit and reflect
    directional_lights: list[DirectionalLight]  # the scene's light objects, as received at the probe

    @classmethod
    def from_renders(cls, panorama: Array, sphere_renders: list[tuple[Array, float]]) -> "LightProbe":
        """Build a probe from an equirectangular `panorama`, which is premultiplied RGBA with a transparent world.

        `sphere_renders` has a pair per light: the radiance of a white diffuse sphere under that light alone, as an
        equirectangular map over its normals, and the light's angular radius in radians.
        """
        world_visibility = 1 - np.nan_to_num(panorama[..., 3:]).clip(0, 1).repeat(3, axis=2)
        lights = [
            _fit_directional_light(np.nan_to_num(sphere_radiance[..., :3], posinf=0), angular_radius)
            for sphere_radiance, angular_radius in sphere_renders
        ]
        return cls(world_visibility, Light.from_array(panorama).environment, [light for light in lights if light])

    def compose_light(self, world_light: Light) -> Light:
        """Return all light that reaches the head. `world_light` and the result are in scene space."""
        world_lights, world_residual = world_light.environment.decomposition
        local_lights, local_residual = self.local_environment.decomposition
        map_directions = compute_map_directions(_RESIDUAL_MAP_HEIGHT) @ world_light.scene_to_map.T
        prefiltered = resize_environment_map(world_residual, 2 * _RESIDUAL_MAP_HEIGHT)
        world_radiance = world_light.strength * sample_environment_map(prefiltered, map_directions)
        visible_radiance = world_radiance * resize_environment_map(self.world_visibility, _RESIDUAL_MAP_HEIGHT)
        residual = visible_radiance + resize_environment_map(local_residual, _RESIDUAL_MAP_HEIGHT)

        lights = [*self.directional_lights, *local_lights]
        for light in world_lights:
            direction, irradiance = light.direction @ world_light.scene_to_map, light.irradiance * world_light.strength
            lights.append(self._apply_occlusion(DirectionalLight(direction, irradiance, light.angular_radius)))
        return Light(_DecomposedEnvironment(_limit_directional_lights(lights, residual)))

    def _apply_occlusion(self, light: DirectionalLight) -> DirectionalLight:
        lobe = light.compute_lobe(len(self.world_visibility))
        visibility = (lobe * self.world_visibility * self._solid_angles).sum((0, 1))
        return replace(light, irradiance=light.irradiance * visibility)

    @cached_property
    def _solid_angles(self) -> Array:
        return compute_solid_angles(*self.world_visibility.shape[:2])


class _DecomposedEnvironment(Environment):
    """An environment that is defined by its decomposition, and computes its radiance map on demand."""

    def __init__(self, decomposition: LightDecomposition) -> None:
        self.decomposition = decomposition

    @cached_property
    def radiance(self) -> Array:  # type: ignore[override]
        lights, residual = self.decomposition
        light_maps = (light.compute_lobe(MAP_HEIGHT) * light.irradiance for light in lights)
        return sum(light_maps, resize_environment_map(residual, MAP_HEIGHT))


def _fit_directional_light(sphere_radiance: Array, angular_radius: float) -> DirectionalLight | None:
    """Return the light that explains a white diffuse sphere's radiance, or None if the sphere is black.

    The integral of the radiance over the normals is the irradiance, and its first moment points towards the light.
    """
    texel_power = sphere_radiance.clip(0) * compute_solid_angles(*sphere_radiance.shape[:2])
    luminous_power = texel_power @ LUMINANCE_WEIGHTS
    normals = compute_map_directions(len(sphere_radiance))
    moment = _CLAMPED_COSINE_MOMENT_GAIN * np.tensordot(luminous_power, normals, 2)
    moment_length = float(np.linalg.norm(moment))
    if moment_length < _MIN_MOMENT_LENGTH:
        return None
    spread_radians = 2 * np.sqrt(max(_SINGLE_SOURCE_MEAN_LENGTH - moment_length / luminous_power.sum(), 0))
    return DirectionalLight(moment / moment_length, texel_power.sum((0, 1)), max(angular_radius, spread_radians))


def _limit_directional_lights(lights: list[DirectionalLight], residual: Array) -> LightDecomposition:
    """Keep the strongest compact lights, and add the others to the `residual` map.

    A light is divided between the two continuously, so that no shadow pops in an animation.
    """
    powers = np.array([light.irradiance @ LUMINANCE_WEIGHTS for light in lights])
    residual_power = (residual * compute_solid_angles(*residual.shape[:2])).sum((0, 1)) @ LUMINANCE_WEIGHTS
    total_power = powers.sum() + residual_power + _POWER_EPSILON
    compactness = smoothstep(*_FADE_ANGULAR_RADII_RADIANS, np.array([light.angular_radius for light in lights]))
    priorities = powers * compactness / total_power
    padded_priorities = np.append(priorities, np.zeros(MAX_DIRECTIONAL_LIGHTS + 1))
    cutoff_priority = np.sort(padded_priorities)[-MAX_DIRECTIONAL_LIGHTS - 1]
    directional_fractions = (
        compactness
        * smoothstep(*_FADE_POWER_FRACTIONS, priorities)
        * smoothstep(*_FADE_PRIORITY_MARGINS, priorities - cutoff_priority)
    )
    directional_lights = []
    for light, fraction in zip(lights, directional_fractions, strict=True):
        if fraction > 0:
            directional_lights.append(replace(light, irradiance=light.irradiance * fraction))
        if fraction < 1:
            residual = residual + light.compute_lobe(len(residual)) * light.irradiance * (1 - fraction)
    return LightDecomposition(directional_lights, residual.astype(np.float32))
