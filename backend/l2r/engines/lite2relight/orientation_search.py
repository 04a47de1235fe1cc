"""Estimation of the convention by which a set of weights reads environment maps, from its response to test lights."""

import math
from itertools import product

import numpy as np

from ...core.types import Array
from .light_map import MapOrientation

_CANDIDATE_TURNS_DEGREES = range(-162, 181, 18)  # one per column of the map
_QUARTER_TURN_BONUS = 0.03  # conventions usually differ by quarter turns, so another turn must fit clearly better
_AMBIENT_SHADING = 0.15  # added to the Lambertian prediction
_LOG_OFFSET_FRACTION = 0.02  # of the mean brightness; limits the influence of dark points
_LOG_EPSILON = 1e-9
_MIN_LOG_CONTRAST = 1e-3  # RMS; a weaker response to the lights gives a correlation near 0


def estimate_orientation(
    light_directions: Array, brightness: Array, normals: Array, known_orientation: MapOrientation | None
) -> tuple[MapOrientation, float]:
    """Return the orientation under which Lambertian shading best predicts `brightness`, and the correlation (-1..1).

    `brightness` [lights, points] is linear, and was rendered from maps in the default orientation. `light_directions`
    [lights, 3] and `normals` [points, 3] are unit vectors in head space. A `known_orientation` is the only candidate.
    """
    observed_response = _normalise_response(brightness)
    x, y, z = light_directions.T

    def compute_correlation(orientation: MapOrientation) -> float:
        azimuth = (np.arctan2(x, z) - np.radians(orientation.turn_degrees)) * (-1) ** orientation.mirrored
        radius, height = np.hypot(x, z), y * (-1) ** orientation.upside_down
        decoded_directions = np.column_stack([radius * np.sin(azimuth), height, radius * np.cos(azimuth)])
        shading = _AMBIENT_SHADING + (decoded_directions @ normals.T).clip(0)
        return float((observed_response * _normalise_response(shading)).sum())

    def score_candidate(orientation: MapOrientation) -> float:
        return compute_correlation(orientation) + _QUARTER_TURN_BONUS * (orientation.turn_degrees % 90 == 0)

    candidates = [MapOrientation(*fields) for fields in product((False, True), _CANDIDATE_TURNS_DEGREES, (False, True))]
    best_orientation = known_orientation or max(candidates, key=score_candidate)
    return best_orientation, compute_correlation(best_orientation)


def _normalise_response(brightness: Array) -> Array:
    """Return log `brightness` [lights, points] without per-point albedo and per-light exposure, at unit norm."""
    response = np.log(brightness + _LOG_OFFSET_FRACTION * brightness.mean() + _LOG_EPSILON)
    response = response - response.mean(0)
    response -= response.mean(1, keepdims=True)
    return np.asarray(response / (np.linalg.norm(response) + _MIN_LOG_CONTRAST * math.sqrt(response.size)))
