"""The grey ball and the chrome ball that preview a light."""

import numpy as np

from ..core.types import Array
from ..imaging.colour import linear_to_srgb_bytes
from ..scene.camera import Camera
from ..scene.equirectangular import (
    compute_map_directions,
    compute_solid_angles,
    resize_environment_map,
    sample_environment_map,
)
from ..scene.light import Light

_IMAGE_SIZE = 96  # pixels
_GREY_ALBEDO = 0.18
_IRRADIANCE_MAP_HEIGHT = 16


def render_light_balls(light: Light, camera: Camera) -> Array:
    """Return both balls as seen from `camera`: uint8 [2, size, size, 4], sRGB with premultiplied alpha."""
    coordinates = (np.arange(_IMAGE_SIZE) + 0.5) * 2 / _IMAGE_SIZE - 1
    x, y = np.meshgrid(coordinates, -coordinates)
    normals = np.dstack([x, y, np.sqrt((1 - x * x - y * y).clip(0))])
    reflected_directions = 2 * normals[..., 2:] * normals - [0, 0, 1]
    camera_to_map = (light.scene_to_map @ camera.axes).T  # for row vectors
    grey_ball = _compute_irradiance(light, normals @ camera_to_map) * _GREY_ALBEDO / np.pi
    chrome_ball = sample_environment_map(light.environment.radiance, reflected_directions @ camera_to_map)
    alpha = ((1 - np.hypot(x, y)) * _IMAGE_SIZE / 2).clip(0, 1)[..., None]
    images = [
        np.dstack([linear_to_srgb_bytes(radiance * light.strength) * alpha, 255 * alpha])
        for radiance in (grey_ball, chrome_ball)
    ]
    return np.stack(images).astype(np.uint8)


def _compute_irradiance(light: Light, normals: Array) -> Array:
    """Return irradiance [height, width, 3] at strength 1, for `normals` in the axes of the environment map."""
    directional_lights, residual_radiance = light.environment.decomposition
    directions = compute_map_directions(_IRRADIANCE_MAP_HEIGHT)
    solid_angles = compute_solid_angles(_IRRADIANCE_MAP_HEIGHT, 2 * _IRRADIANCE_MAP_HEIGHT)
    power = (resize_environment_map(residual_radiance, _IRRADIANCE_MAP_HEIGHT) * solid_angles).reshape(-1, 3)
    irradiance_map = ((directions @ directions.reshape(-1, 3).T).clip(0) @ power).astype(np.float32)
    irradiance = sample_environment_map(irradiance_map, normals)
    for source in directional_lights:
        irradiance += (normals @ source.direction).clip(0)[..., None] * source.irradiance
    return irradiance
