"""The angular error of an estimated environment's key light."""

import math

import numpy as np

from ..core.types import Array
from ..imaging.colour import LUMINANCE_WEIGHTS
from ..scene.equirectangular import compute_map_directions, compute_solid_angles, resize_environment_map
from ..scene.light import Light

_MAP_HEIGHT = 32  # texels
_LOBE_SHARPNESS = 15  # of the spherical Gaussian that gathers power around a direction
_MIN_POWER_FRACTION = 0.15


def find_key_light(light: Light) -> tuple[Array, float]:
    """Return the unit direction [3] whose lobe gathers the most power, and its fraction of the total power."""
    radiance = resize_environment_map(light.radiance, _MAP_HEIGHT)
    directions = compute_map_directions(_MAP_HEIGHT).reshape(-1, 3)
    power = ((radiance * compute_solid_angles(_MAP_HEIGHT, 2 * _MAP_HEIGHT)) @ LUMINANCE_WEIGHTS).ravel()
    lobe_power = np.exp(_LOBE_SHARPNESS * (directions @ directions.T - 1)) @ power
    return directions[lobe_power.argmax()], float(lobe_power.max() / power.sum())


def compute_key_light_error(estimate: Light, ground_truth: Light) -> float | None:
    """Return the angle between the key lights in degrees, or None if the true one is weak or behind the person."""
    direction, power_fraction = find_key_light(ground_truth)
    if power_fraction < _MIN_POWER_FRACTION or direction[1] > 0:
        return None
    estimated_direction, _ = find_key_light(estimate)
    return math.degrees(math.acos(min(float(direction @ estimated_direction), 1)))
