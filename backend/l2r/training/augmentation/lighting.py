"""Bias random lights towards those of portrait photographs.

`weights` [light_count, 3] is the RGB irradiance from each of `light_directions` [light_count, 3]. `view_direction` [3]
points to the camera, in the same frame. Powers are relative to the total of `weights`.
"""

from dataclasses import replace

import numpy as np

from ...core.types import Array
from ...scene.camera import Camera
from ...scene.environment import DirectionalLight, Environment
from ...scene.equirectangular import compute_map_directions, compute_solid_angles
from ...scene.light import Light
from ...stage.lights import WARM_LOG_RGB

_KEY_PROBABILITY = 0.55
_KEY_DIRECTION_STD, _KEY_DIRECTION_BIAS = 0.6, (0, 0, 0.4)
_KEY_LOG_SHARPNESS_RANGE, _KEY_LOG_POWER_RANGE = (1, 6), (-2, 2.4)
_KEY_WARMTH_MEAN_STD = 0.03, 0.1
_WHITE_BALANCE_PROBABILITY, _WHITE_BALANCE_AMBIENT_WEIGHT = 0.4, 0.05

_HARD_POWER_DIVISOR = 9  # three channels, and a third of their mean
_FILL_LOG_GAIN_RANGE, _FILL_COOLNESS_MEAN_STD = (-4.2, -0.7), (0.1, 0.2)
_RIM_PROBABILITY, _RIM_DIRECTION_STD, _RIM_BACKWARD_BIAS, _RIM_POWER_RANGE = 0.3, 0.7, 0.6, (0.2, 1.5)
_HARD_DIRECTION_MEAN, _HARD_DIRECTION_STD, _HARD_MIN_Z = (0, 0.4, 0.3), (0.9, 0.45, 0.35), 0.05  # camera space
_HARD_WARMTH_MEAN_STD = 0.05, 0.12
_HARD_MAX_RADIUS_RADIANS, _HARD_RADIUS_EXPONENT = 0.3, 3


def add_key_light(weights: Array, light_directions: Array, view_direction: Array, rng: np.random.Generator) -> Array:
    """Return `weights`, often with a flash, softbox or sun added near the camera, and often white-balanced."""
    total_power = weights.sum() / 3
    if rng.random() < _KEY_PROBABILITY:
        alignment = light_directions @ (view_direction + rng.normal(0, _KEY_DIRECTION_STD, 3) + _KEY_DIRECTION_BIAS)
        lobe = np.exp((alignment - alignment.max()) * np.exp(rng.uniform(*_KEY_LOG_SHARPNESS_RANGE)))
        tint = np.exp(rng.normal(*_KEY_WARMTH_MEAN_STD) * np.array(WARM_LOG_RGB))
        gain = np.exp(rng.uniform(*_KEY_LOG_POWER_RANGE))
        weights = weights + lobe[:, None] / lobe.sum() * tint * total_power * gain
    if rng.random() < _WHITE_BALANCE_PROBABILITY:
        frontal_irradiance = ((light_directions @ view_direction).clip(0) + _WHITE_BALANCE_AMBIENT_WEIGHT) @ weights
        weights = weights / frontal_irradiance
    return weights.astype(np.float32)


def add_portrait_lighting(light: Light, rng: np.random.Generator) -> Light:
    """Apply `add_key_light` to the environment map of `light`, for a camera on the -Y axis."""
    radiance = light.environment.radiance
    solid_angles = compute_solid_angles(*radiance.shape[:2])
    directions = compute_map_directions(len(radiance)).reshape(-1, 3) @ light.scene_to_map
    power = add_key_light((radiance * solid_angles).reshape(-1, 3), directions, Camera().axes[:, 2], rng)
    return replace(light, environment=Environment((power.reshape(radiance.shape) / solid_angles).astype(np.float32)))


def draw_hard_light(
    weights: Array, light_directions: Array, view_direction: Array, rng: np.random.Generator
) -> tuple[Array, DirectionalLight]:
    """Return `weights` dimmed to a fill light, sometimes with a rim light, and a hard key light in camera space."""
    power = weights.sum() / _HARD_POWER_DIVISOR
    fill_log_gain = rng.uniform(*_FILL_LOG_GAIN_RANGE) - rng.normal(*_FILL_COOLNESS_MEAN_STD) * np.array(WARM_LOG_RGB)
    fill_weights = weights * np.exp(fill_log_gain)
    if rng.random() < _RIM_PROBABILITY:
        rim_direction = rng.normal(0, _RIM_DIRECTION_STD, 3) - _RIM_BACKWARD_BIAS * view_direction
        fill_weights[(light_directions @ rim_direction).argmax()] += power * rng.uniform(*_RIM_POWER_RANGE)
    direction = rng.normal(_HARD_DIRECTION_MEAN, _HARD_DIRECTION_STD)
    direction[2] = abs(direction[2]) + _HARD_MIN_Z
    irradiance = power * np.exp(rng.normal(*_HARD_WARMTH_MEAN_STD) * np.array(WARM_LOG_RGB))
    angular_radius = _HARD_MAX_RADIUS_RADIANS * rng.random() ** _HARD_RADIUS_EXPONENT
    key_light = DirectionalLight(direction / np.linalg.norm(direction), irradiance, angular_radius)
    return fill_weights.astype(np.float32), key_light
