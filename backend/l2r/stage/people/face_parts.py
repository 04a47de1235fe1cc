"""Eyeballs and teeth. Lengths are metres; colours are linear RGB."""

import numpy as np

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from .body import Body
from .meshes import ColouredMesh, lerp_vectors, triangulate_grids

# An eyeball is a UV sphere whose pole is the pupil. Rings are (first degrees, last degrees, count).
_IRIS_RINGS, _SCLERA_RINGS = (0, 30, 31), (35, 180, 16)
_MERIDIAN_COUNT = 33
_IRIS_COLOURS = (0.03, 0.014, 0.007), (0.09, 0.04, 0.014), (0.09, 0.11, 0.05), (0.09, 0.16, 0.24)
_BROWN_IRIS_COUNT = 2
_MAX_LIGHT_IRIS_SKIN_TONE = 0.35
_IRIS_FIBRE_GAIN_RANGE = 0.7, 1.3
_PUPIL_RADIUS_EDGES = 0.0017, 0.0023
_IRIS_RADIUS = 0.0058
_SCLERA_COLOUR = 0.6, 0.55, 0.5
_EYE_ROUGHNESS = 0.12

# The teeth are one parabolic strip, relative to the centre of the mouth.
_TEETH_HALF_WIDTH, _TEETH_COLUMN_COUNT = 0.022, 45
_TEETH_Z = 0.007, -0.003  # top, bottom
_TEETH_SETBACK, _TEETH_CURVATURE = 0.007, 35  # the curvature is per metre
_TOOTH_WIDTH, _TOOTH_GAP_DARKENING, _TOOTH_GAP_EXPONENT = 0.007, 0.4, 8
_TEETH_COLOUR = 0.65, 0.6, 0.5
_TEETH_ROUGHNESS = 0.25


def build_eyes(rng: np.random.Generator, body: Body, skin_tone: float) -> list[ColouredMesh]:
    """Build two eyeballs that look along -Y. `skin_tone` (0..1) limits the iris colours."""
    polar = np.radians(np.concatenate([np.linspace(*_IRIS_RINGS), np.linspace(*_SCLERA_RINGS)]))[:, None]
    azimuth = np.linspace(0, 2 * np.pi, _MERIDIAN_COUNT)
    sphere: Array = np.stack(
        np.broadcast_arrays(np.sin(polar) * np.cos(azimuth), -np.cos(polar), np.sin(polar) * np.sin(azimuth)), -1
    )
    colour_count = len(_IRIS_COLOURS) if skin_tone < _MAX_LIGHT_IRIS_SKIN_TONE else _BROWN_IRIS_COUNT
    iris = np.array(_IRIS_COLOURS[rng.integers(colour_count)])
    iris = iris * rng.uniform(*_IRIS_FIBRE_GAIN_RANGE, (1, _MERIDIAN_COUNT, 1))
    radius = np.sin(np.minimum(polar, 1)) * body.eye_radius  # clamped, so that the back has no second iris
    iris = iris * smoothstep(*_PUPIL_RADIUS_EDGES, radius)[..., None]
    colour = lerp_vectors(iris, np.array(_SCLERA_COLOUR), radius > _IRIS_RADIUS)
    return [
        triangulate_grids((centre + body.eye_radius * sphere)[None], colour, _EYE_ROUGHNESS)
        for centre in body.eye_centres
    ]


def build_teeth(body: Body) -> ColouredMesh:
    """Build the upper teeth, with dark lines for the gaps."""
    x, z = np.meshgrid(np.linspace(-_TEETH_HALF_WIDTH, _TEETH_HALF_WIDTH, _TEETH_COLUMN_COUNT), _TEETH_Z)
    gain = 1 - _TOOTH_GAP_DARKENING * np.cos(x * np.pi / _TOOTH_WIDTH) ** _TOOTH_GAP_EXPONENT
    strip = body.mouth_centre + np.stack([x, _TEETH_SETBACK + _TEETH_CURVATURE * x * x, z], -1)
    return triangulate_grids(strip[None], gain[..., None] * _TEETH_COLOUR, _TEETH_ROUGHNESS)
