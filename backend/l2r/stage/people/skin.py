"""Procedural skin with lips, brows, lashes and beards. Lengths are metres; colours and tints are linear RGB."""

from typing import NamedTuple

import numpy as np

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from .body import Body
from .meshes import ColouredMesh, draw_noise, lerp_vectors, pack_material


class _Gaussian(NamedTuple):
    """An axis-aligned Gaussian on the front of the face, mirrored in X."""

    x: float
    z: float
    radius_x: float
    radius_z: float


_FACE_EDGES_Y = -0.05, -0.07

# Albedos at evenly spaced skin tones, from 0 (palest) to 1 (darkest).
_TONE_ALBEDOS = (0.68, 0.47, 0.38), (0.56, 0.33, 0.22), (0.36, 0.18, 0.10), (0.17, 0.08, 0.043), (0.06, 0.03, 0.02)
_TONE_LOG_STD = 0.04
_MOTTLE_LOG_STD, _MOTTLE_WAVELENGTH = 0.035, 0.025
_GRAIN_LOG_STD, _GRAIN_AGE_GAIN = 0.02, 0.02

_TINT_STRENGTH_RANGE = 0.2, 1
_FLUSH_TINT, _EAR_FLUSH = (1, 0.76, 0.78), 0.7
_CHEEK_FLUSH, _NOSE_FLUSH = _Gaussian(0.045, -0.035, 0.022, 0.02), _Gaussian(0, -0.035, 0.014, 0.014)
_EYELID_TINT = 0.72, 0.66, 0.7
_FRECKLE_PROBABILITY, _FRECKLE_GRAIN_THRESHOLD = 0.25, 1.6
_FRECKLE_TINT, _FRECKLE_REGION = (0.6, 0.48, 0.4), _Gaussian(0.02, -0.02, 0.05, 0.035)
_FEMALE_LIPSTICK_PROBABILITY = 0.4
_LIPSTICK_RANGE = (0.15, 0.015, 0.02), (0.45, 0.07, 0.09)
_LIP_TINT = 0.8, 0.52, 0.6
_INNER_MOUTH_COLOUR = 0.12, 0.02, 0.02

# A brow is a parabola. X offsets are outwards from the eye's centre.
_BROW_APEX_Z_RANGE, _BROW_APEX_OFFSET_X = (0.017, 0.022), 0.005
_BROW_CURVATURE_RANGE = 6, 15  # per metre
_BROW_THICKNESS_RANGE, _BROW_FEMALE_THINNING = (0.003, 0.005), 0.2
_BROW_TAPER, _BROW_MIN_TAPER = 12, 0.4  # per metre; fraction of the thickness
_BROW_CENTRE_OFFSET_X, _BROW_HALF_LENGTH, _BROW_END_EXPONENT = 0.002, 0.023, 6
_BROW_DENSITY, _LASH_DENSITY = 1.3, 0.9
_LASH_OUTER_DISTANCE, _LASH_INNER_DISTANCE = 0.002, 0.0008  # from the eyeball
_LASH_EDGES_Z = -0.004, 0.002  # upper lids only

_MALE_BEARD_PROBABILITY = 0.5
_BEARD_DENSITY_RANGE = 0.2, 1.3
_BEARD_TOP_Z, _BEARD_TOP_CURVATURE = 0.018, 4  # above the mouth; per metre
_BEARD_NOTCH_DEPTH, _BEARD_NOTCH_X, _BEARD_NOTCH_RADIUS = 0.012, 0.038, 0.012  # beside the moustache
_BEARD_TOP_EDGES, _BEARD_BOTTOM_EDGES, _BEARD_EDGES_Y = (0.004, -0.006), (-0.065, -0.045), (0, -0.02)
_FACIAL_HAIR_GRAIN = 0.25
_FACIAL_HAIR_GAIN, _SCALP_HAIR_GAIN = 0.5, 0.7  # of the hair's colour

_ROUGHNESS_RANGE = 0.38, 0.55
_LIP_SMOOTHNESS, _GRAIN_ROUGHNESS, _HAIR_ROUGHNESS = 0.08, 0.03, 0.3
_WRINKLE_AMPLITUDE, _WRINKLE_AGE_OFFSET = 0.00012, 0.3
_WRINKLE_WAVELENGTH, _WRINKLE_AXIS_SCALE = 0.004, (0.4, 1, 1)


def build_skin(
    rng: np.random.Generator, body: Body, skin_tone: float, hair_colour: Array, scalp_mask: Array
) -> ColouredMesh:
    """Texture and displace `body`. `skin_tone` is in 0..1; `scalp_mask` [vertex_count] weights `hair_colour`."""
    tone_knots = np.linspace(0, 1, len(_TONE_ALBEDOS))
    base_colour = np.array([np.interp(skin_tone, tone_knots, channel) for channel in np.transpose(_TONE_ALBEDOS)])
    base_colour *= np.exp(rng.normal(0, _TONE_LOG_STD, 3))
    grain = rng.normal(size=len(body.rest_vertices))
    colour = _draw_complexion(rng, body, base_colour, grain)
    colour = _add_mouth(rng, body, colour, base_colour)

    brows, lashes = _draw_brow_mask(rng, body), _compute_lash_mask(body)
    beard_density = rng.uniform(*_BEARD_DENSITY_RANGE)
    has_beard = rng.random() < _MALE_BEARD_PROBABILITY * (1 - body.femininity)
    beard = _compute_beard_mask(body) * beard_density * has_beard
    facial_hair = np.maximum.reduce([_BROW_DENSITY * brows, _LASH_DENSITY * lashes, beard])
    facial_hair = (facial_hair * (1 + _FACIAL_HAIR_GRAIN * grain)).clip(0, 1)
    colour = lerp_vectors(colour, hair_colour * _FACIAL_HAIR_GAIN, facial_hair)
    colour = lerp_vectors(colour, hair_colour * _SCALP_HAIR_GAIN, scalp_mask)

    roughness = (
        rng.uniform(*_ROUGHNESS_RANGE)
        - _LIP_SMOOTHNESS * body.region_masks["lips"]
        + _GRAIN_ROUGHNESS * grain
        + _HAIR_ROUGHNESS * (beard + scalp_mask).clip(0, 1)
    )
    wrinkles = draw_noise(rng, body.rest_vertices * _WRINKLE_AXIS_SCALE, _WRINKLE_WAVELENGTH)
    displacement = _WRINKLE_AMPLITUDE * (_WRINKLE_AGE_OFFSET + body.age) * wrinkles
    vertices = body.vertices + body.normals * displacement[:, None]
    return ColouredMesh(vertices, body.triangles, pack_material(colour, roughness))


def _evaluate_gaussian(body: Body, gaussian: _Gaussian) -> Array:
    x, y, z = body.rest_vertices.T
    exponent = -(((np.abs(x) - gaussian.x) / gaussian.radius_x) ** 2) - ((z - gaussian.z) / gaussian.radius_z) ** 2
    return np.asarray(smoothstep(*_FACE_EDGES_Y, y) * np.exp(exponent))


def _draw_complexion(rng: np.random.Generator, body: Body, base_colour: Array, grain: Array) -> Array:
    """Return colours [vertex_count, 3] with mottling, flush, darker eyelids and sometimes freckles."""
    mottle = _MOTTLE_LOG_STD * draw_noise(rng, body.rest_vertices, _MOTTLE_WAVELENGTH)
    colour = base_colour * np.exp(mottle + (_GRAIN_LOG_STD + _GRAIN_AGE_GAIN * body.age) * grain)[:, None]
    flush = _evaluate_gaussian(body, _CHEEK_FLUSH) + _evaluate_gaussian(body, _NOSE_FLUSH)
    flush = flush + _EAR_FLUSH * body.region_masks["ears"]
    for tint, mask in ((_FLUSH_TINT, flush), (_EYELID_TINT, body.region_masks["eyelids"])):
        colour = lerp_vectors(colour, colour * tint, mask * rng.uniform(*_TINT_STRENGTH_RANGE))
    has_freckles = rng.random() < _FRECKLE_PROBABILITY
    freckles = (grain > _FRECKLE_GRAIN_THRESHOLD) * _evaluate_gaussian(body, _FRECKLE_REGION) * has_freckles
    return lerp_vectors(colour, colour * _FRECKLE_TINT, freckles)


def _add_mouth(rng: np.random.Generator, body: Body, colour: Array, base_colour: Array) -> Array:
    has_lipstick = rng.random() < _FEMALE_LIPSTICK_PROBABILITY * body.femininity
    lip_colour = rng.uniform(*_LIPSTICK_RANGE) if has_lipstick else base_colour * _LIP_TINT
    colour = lerp_vectors(colour, lip_colour, body.region_masks["lips"])
    return lerp_vectors(colour, np.array(_INNER_MOUTH_COLOUR), body.region_masks["inside-mouth"])


def _draw_brow_mask(rng: np.random.Generator, body: Body) -> Array:
    x, y, z = body.rest_vertices.T
    offset_x = np.abs(x) - abs(body.eye_centres[0, 0])
    apex_z, curvature = rng.uniform(*_BROW_APEX_Z_RANGE), rng.uniform(*_BROW_CURVATURE_RANGE)
    brow_z = apex_z - curvature * (offset_x - _BROW_APEX_OFFSET_X) ** 2
    taper = (1 - _BROW_TAPER * offset_x).clip(_BROW_MIN_TAPER)
    thickness = rng.uniform(*_BROW_THICKNESS_RANGE) * (1 - _BROW_FEMALE_THINNING * body.femininity) * taper
    end_falloff = ((offset_x - _BROW_CENTRE_OFFSET_X) / _BROW_HALF_LENGTH) ** _BROW_END_EXPONENT
    return np.asarray(smoothstep(*_FACE_EDGES_Y, y) * np.exp(-end_falloff - ((z - brow_z) / thickness) ** 2))


def _compute_lash_mask(body: Body) -> Array:
    eye_distance = np.linalg.norm(body.vertices[:, None] - body.eye_centres, axis=-1).min(1)
    lid_margin = smoothstep(
        body.eye_radius + _LASH_OUTER_DISTANCE, body.eye_radius + _LASH_INNER_DISTANCE, eye_distance
    )
    return np.asarray(lid_margin * smoothstep(*_LASH_EDGES_Z, body.rest_vertices[:, 2]))


def _compute_beard_mask(body: Body) -> Array:
    x, y, z = body.rest_vertices.T
    height_above_mouth = z - body.mouth_centre[2]
    notch = _BEARD_NOTCH_DEPTH * np.exp(-(((np.abs(x) - _BEARD_NOTCH_X) / _BEARD_NOTCH_RADIUS) ** 2))
    height_above_beard = height_above_mouth - _BEARD_TOP_Z + notch - _BEARD_TOP_CURVATURE * x * x
    mask = (
        smoothstep(*_BEARD_TOP_EDGES, height_above_beard)
        * smoothstep(*_BEARD_BOTTOM_EDGES, height_above_mouth)
        * smoothstep(*_BEARD_EDGES_Y, y)
    )
    return np.asarray(mask * (1 - body.region_masks["lips"]))
