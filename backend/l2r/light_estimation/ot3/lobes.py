"""The OT3 network's representation of an environment: a metered brightness, and normalised weights of spherical lobes.

Directions are unit vectors in portrait space, where the camera is on -Y.
"""

import numpy as np
from scipy.special import softmax

from l2r_models.ot3.config import LOBE_COUNT

from ...core.types import Array
from ...scene.equirectangular import (
    compute_fibonacci_directions,
    compute_map_directions,
    compute_solid_angles,
    resize_environment_map,
)
from ...scene.light import Light

_LOBE_DIRECTIONS = compute_fibonacci_directions(LOBE_COUNT).astype(np.float32)
_LOBE_SHARPNESS = 14  # the concentration of a spherical Gaussian
_QUADRATURE_HEIGHT = 16  # rows of the map over which a light is integrated
_POWER_EPSILON = 1e-20

_BACKLIGHT_METERING_WEIGHT = 0.1  # relative to frontal light
_MEAN_LAMBERT_PHASE = 3 / 8  # over the sphere
_MEAN_METERING_WEIGHT = _BACKLIGHT_METERING_WEIGHT + (1 - _BACKLIGHT_METERING_WEIGHT) * _MEAN_LAMBERT_PHASE

_MIN_FACE_COSINE = 0.65  # between a face's normal and the direction to the camera
_SPHERE_NORMALS = compute_fibonacci_directions(300)
_FACE_NORMALS = _SPHERE_NORMALS[_SPHERE_NORMALS[:, 1] < -_MIN_FACE_COSINE]
_FACE_AMBIENT_WEIGHT = 0.025  # so that light from behind also contributes


def compute_metering_weights(directions: Array) -> Array:
    """Return an exposure meter's sensitivity per steradian [...] to light from `directions` [..., 3].

    It is mostly the phase function of a Lambertian sphere, and integrates to 1.
    """
    phase_angle = np.arccos((-directions[..., 1]).clip(-1, 1))
    lambert_phase = (np.sin(phase_angle) + (np.pi - phase_angle) * np.cos(phase_angle)) / np.pi
    weights = _BACKLIGHT_METERING_WEIGHT + (1 - _BACKLIGHT_METERING_WEIGHT) * lambert_phase
    return np.asarray(weights / (4 * np.pi * _MEAN_METERING_WEIGHT), np.float32)


def project_sources(directions: Array, power: Array) -> tuple[Array, float]:
    """Project sources with `directions` and RGB `power`, both [count, 3], onto the lobes.

    Return the lobe weights [LOBE_COUNT, 3], which sum to 1, and the brightness, which is 1 for a white world.
    """
    metered_power = power * compute_metering_weights(directions)[:, None]
    lobe_power = softmax(_LOBE_SHARPNESS * directions @ _LOBE_DIRECTIONS.T, 1).T @ metered_power
    return (lobe_power / (lobe_power.sum() + _POWER_EPSILON)).astype(np.float32), float(metered_power.sum() / 3)


def project_light(light: Light) -> tuple[Array, float]:
    """Return the lobe weights and the brightness of `light`, as `project_sources` defines them."""
    return project_sources(*_discretise_light(light))


def evaluate_lobes(lobe_weights: Array, directions: Array) -> Array:
    """Return the radiance [..., 3] in `directions` [..., 3] of the light with `lobe_weights` and brightness 1."""
    interpolated = softmax(_LOBE_SHARPNESS * directions @ _LOBE_DIRECTIONS.T, -1) @ lobe_weights
    metered_radiance = interpolated * (3 * LOBE_COUNT / (4 * np.pi))
    return np.asarray(metered_radiance / compute_metering_weights(directions)[..., None], np.float32)


def compute_face_irradiance(light: Light) -> Array:
    """Return the mean RGB irradiance on a frontal face, relative to that under a white world of strength 1."""
    directions, power = _discretise_light(light)
    weights = _compute_face_weights(directions) / (4 * np.pi * _compute_face_weights(_LOBE_DIRECTIONS).mean())
    return np.asarray(weights @ power)


def _compute_face_weights(directions: Array) -> Array:
    return np.asarray((directions @ _FACE_NORMALS.T).clip(0).mean(1) + _FACE_AMBIENT_WEIGHT)


def _discretise_light(light: Light) -> tuple[Array, Array]:
    """Return the directions and RGB powers, both [count, 3], of the texels of a low-resolution map of `light`."""
    radiance = resize_environment_map(light.environment.radiance, _QUADRATURE_HEIGHT)
    power = radiance * compute_solid_angles(_QUADRATURE_HEIGHT, 2 * _QUADRATURE_HEIGHT) * light.strength
    return compute_map_directions(_QUADRATURE_HEIGHT).reshape(-1, 3) @ light.scene_to_map, power.reshape(-1, 3)
