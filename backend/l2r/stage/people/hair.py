"""Hair as narrow ribbons that follow the scalp and then fall. Lengths are metres."""

import numpy as np
from scipy.spatial import KDTree

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from .body import Body
from .meshes import ColouredMesh, draw_noise, lerp_vectors, normalise_vectors, triangulate_grids

# Linear RGB: black, dark brown, brown, red, blond.
_COLOURS = (0.012, 0.01, 0.009), (0.035, 0.02, 0.012), (0.1, 0.05, 0.022), (0.26, 0.08, 0.025), (0.45, 0.3, 0.13)
_DARK_COLOUR_COUNT = 2
_MAX_FAIR_SKIN_TONE = 0.4  # darker skin has one of the dark colours, unless the hair is dyed
_DYED_PROBABILITY = 0.1
_GREY_ALBEDO = 0.42
_GREYING_AGE_EDGES = 0.65, 1.1
_GREYING_RATE_RANGE = 0.7, 1.1
_STRAND_LOG_GAIN_STD, _CLUMP_LOG_GAIN_STD, _CLUMP_WAVELENGTH = 0.25, 0.2, 0.015
_ROUGHNESS_RANGE = 0.42, 0.7

# The hairline's height above the eyes, by azimuth from the front.
_HAIRLINE_AZIMUTH_DEGREES = 0, 32, 50, 68, 80, 100, 120, 180
_HAIRLINE_Z = 0.066, 0.066, 0.04, 0.0, 0.02, 0.015, -0.04, -0.065
_HAIRLINE_EDGES = -0.004, 0.006
_MIN_RECESSION, _MAX_RECESSION, _MALE_AGE_RECESSION = -0.008, 0.006, 0.025
_RECESSION_MAX_Y = -0.03

# Styles. A probability is a base value plus a gain times femininity or skin tone.
_MALE_SHAVED_PROBABILITY = 0.15
_STUBBLE_COVERAGE_RANGE = 0.1, 0.8
_LONG_PROBABILITY, _LONG_FEMININITY_GAIN = 0.1, 0.7
_CURLY_PROBABILITY, _CURLY_SKIN_TONE_GAIN = 0.1, 0.4
_LONG_LENGTH_RANGE, _SHORT_LENGTH_RANGE = (0.16, 0.36), (0.025, 0.08)
_CURLY_THICKNESS_RANGE, _STRAIGHT_THICKNESS_RANGE = (0.015, 0.045), (0.006, 0.018)
_CURL_WAVELENGTH, _CURL_AMPLITUDE = 0.012, 0.004
_WAVE_WAVELENGTH, _WAVE_AMPLITUDE_RANGE = 0.04, (0.0005, 0.003)

_STRAND_COUNT, _SEGMENT_COUNT = 5000, 12
_RIBBON_HALF_WIDTH, _RIBBON_TAPER = 0.0013, 0.8
_RIBBON_NORMAL_STD = 0.25

# Strand growth.
_MIN_ROOT_SCALP_MASK = 0.6
_MAX_COLLIDER_REGION_MASK = 0.1  # the ears and the inside of the mouth do not deflect strands
_COLLIDER_STRIDE, _COLLIDER_NEIGHBOUR_COUNT = 5, 6
_PARTING_X_RANGE = -0.035, 0.035
_BACKWARD_SWEEP_RANGE = 0.1, 1.2
_STRAND_HEIGHT_RANGE = 0.15, 1  # fraction of the hair's thickness
_STRAND_LENGTH_RANGE = 0.7, 1  # fraction of the hair's length
_RISE_SEGMENT_COUNT = 3  # a strand reaches its height over this many segments
_CROWN_EDGES_Z = 0.0, 0.05
_FACE_EDGES_Y = -0.035, -0.065
_GRAVITY, _FACE_LIFT = 0.9, 0.6  # components of the unnormalised growth direction


def draw_hair_colour(rng: np.random.Generator, skin_tone: float, age: float) -> Array:
    """Draw a linear RGB colour [3], greyer with `age`. `skin_tone` and `age` are in 0..1."""
    may_be_fair = skin_tone < _MAX_FAIR_SKIN_TONE or rng.random() < _DYED_PROBABILITY
    base_colour = np.array(_COLOURS[rng.integers(len(_COLOURS) if may_be_fair else _DARK_COLOUR_COUNT)])
    grey_fraction = smoothstep(*_GREYING_AGE_EDGES, np.array(age * rng.uniform(*_GREYING_RATE_RANGE)))
    return lerp_vectors(base_colour, np.full(3, _GREY_ALBEDO), grey_fraction)


def build_hair(
    rng: np.random.Generator, body: Body, skin_tone: float, colour: Array
) -> tuple[list[ColouredMesh], Array]:
    """Return the ribbons (none on a shaved head) and the weight [vertex_count] of `colour` on the skin."""
    scalp_mask = _draw_scalp_mask(rng, body)
    if rng.random() < _MALE_SHAVED_PROBABILITY * (1 - body.femininity):
        return [], scalp_mask * rng.uniform(*_STUBBLE_COVERAGE_RANGE)
    is_long = rng.random() < _LONG_PROBABILITY + _LONG_FEMININITY_GAIN * body.femininity
    is_curly = rng.random() < _CURLY_PROBABILITY + _CURLY_SKIN_TONE_GAIN * skin_tone
    length = rng.uniform(*(_LONG_LENGTH_RANGE if is_long else _SHORT_LENGTH_RANGE))
    thickness = rng.uniform(*(_CURLY_THICKNESS_RANGE if is_curly else _STRAIGHT_THICKNESS_RANGE))
    strands, normals = _grow_strands(rng, body, _draw_roots(rng, body, scalp_mask), length, thickness)

    wavelength = _CURL_WAVELENGTH if is_curly else _WAVE_WAVELENGTH
    waves = np.stack([draw_noise(rng, strands, wavelength) for _ in range(3)], -1)
    amplitude = _CURL_AMPLITUDE if is_curly else rng.uniform(*_WAVE_AMPLITUDE_RANGE)
    arc_fraction = np.linspace(0, 1, _SEGMENT_COUNT + 1)[:, None]
    strands += waves * arc_fraction**0.5 * amplitude

    ribbon_normals = normals + _RIBBON_NORMAL_STD * rng.normal(size=(_STRAND_COUNT, 1, 3))
    edge_offsets = normalise_vectors(np.cross(np.gradient(strands, axis=1), ribbon_normals))
    edge_offsets *= _RIBBON_HALF_WIDTH * (1 - _RIBBON_TAPER * arc_fraction**3)
    ribbons = np.stack([strands - edge_offsets, strands + edge_offsets], 2)

    strand_log_gain = _STRAND_LOG_GAIN_STD * rng.normal(size=_STRAND_COUNT)
    gain = np.exp(strand_log_gain + _CLUMP_LOG_GAIN_STD * draw_noise(rng, strands[:, 0], _CLUMP_WAVELENGTH))
    return [triangulate_grids(ribbons, colour * gain[:, None, None, None], rng.uniform(*_ROUGHNESS_RANGE))], scalp_mask


def _draw_scalp_mask(rng: np.random.Generator, body: Body) -> Array:
    """Return [vertex_count] in 0..1: 1 above a hairline that recedes with age in men."""
    x, y, z = body.rest_vertices.T
    max_recession = _MAX_RECESSION + _MALE_AGE_RECESSION * body.age * (1 - body.femininity)
    recession = rng.uniform(_MIN_RECESSION, max_recession) * (y < _RECESSION_MAX_Y)
    hairline_z = np.interp(np.degrees(np.arctan2(np.abs(x), -y)), _HAIRLINE_AZIMUTH_DEGREES, _HAIRLINE_Z)
    return np.asarray(smoothstep(*_HAIRLINE_EDGES, z - hairline_z - recession) * (1 - body.region_masks["ears"]))


def _draw_roots(rng: np.random.Generator, body: Body, scalp_mask: Array) -> Array:
    """Sample points [strand_count, 3] uniformly by area on the scalp."""
    corners = body.vertices[body.triangles]
    areas = np.linalg.norm(np.cross(*(corners[:, 1:] - corners[:, :1]).transpose(1, 0, 2)), axis=1)
    weights = areas * (scalp_mask[body.triangles].min(1) > _MIN_ROOT_SCALP_MASK)
    root_corners = corners[rng.choice(len(weights), _STRAND_COUNT, p=weights / weights.sum())]
    return np.asarray(np.einsum("sc,scx->sx", rng.dirichlet([1, 1, 1], _STRAND_COUNT), root_corners))


def _grow_strands(
    rng: np.random.Generator, body: Body, roots: Array, length: float, thickness: float
) -> tuple[Array, Array]:
    """Return strand points and the body's normals under them, both [strand_count, segment_count + 1, 3]."""
    excluded_mask = body.region_masks["ears"] + body.region_masks["inside-mouth"]
    collider_indices = np.flatnonzero(excluded_mask < _MAX_COLLIDER_REGION_MASK)[::_COLLIDER_STRIDE]
    collider, collider_normals = KDTree(body.vertices[collider_indices]), body.normals[collider_indices]
    parting_sign = np.sign(roots[:, 0] - rng.uniform(*_PARTING_X_RANGE))
    backward_sweep = rng.uniform(*_BACKWARD_SWEEP_RANGE)
    heights = thickness * rng.uniform(*_STRAND_HEIGHT_RANGE, _STRAND_COUNT)
    step_lengths = length / _SEGMENT_COUNT * rng.uniform(*_STRAND_LENGTH_RANGE, (_STRAND_COUNT, 1))

    points, point_history, normal_history = roots, [], []
    for index in range(_SEGMENT_COUNT + 1):
        neighbours = collider.query(points, _COLLIDER_NEIGHBOUR_COUNT)[1]
        normals = normalise_vectors(collider_normals[neighbours].mean(1))
        current_heights = ((points - collider.data[neighbours].mean(1)) * normals).sum(1)
        height_deficit = heights * min(index / _RISE_SEGMENT_COUNT, 1) ** 0.5 - current_heights
        # Strands are pushed out of the body everywhere, but pulled towards it only on the crown.
        crown_weight = smoothstep(*_CROWN_EDGES_Z, points[:, 2])
        points = points + normals * np.maximum(height_deficit, height_deficit * crown_weight)[:, None]
        point_history.append(points)
        normal_history.append(normals)

        face_weight = smoothstep(*_FACE_EDGES_Y, points[:, 1])
        directions = np.column_stack(
            [
                parting_sign * (crown_weight + face_weight),
                backward_sweep * crown_weight + face_weight,
                face_weight * _FACE_LIFT - _GRAVITY,
            ]
        )
        normal_component = normals * ((directions * normals).sum(1) * crown_weight)[:, None]
        points = points + step_lengths * normalise_vectors(directions - normal_component)
    return np.stack(point_history, 1), np.stack(normal_history, 1)
