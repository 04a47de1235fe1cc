"""A shirt: the body surface below a neckline, draped, creased and patterned."""

import colorsys

import numpy as np

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.colour import srgb_to_linear
from .body import Body
from .meshes import (
    ColouredMesh,
    build_smoothing_matrix,
    compute_component_sizes,
    compute_vertex_normals,
    draw_noise,
    extract_submesh,
    lerp_vectors,
    pack_material,
)

# The cut, in metres. The collar lies at the height where the neck widens to the collar's half-width.
_NECK_SLICE_Z = -0.11, -0.2, 19  # first, last, count
_NECK_SLICE_HALF_THICKNESS = 0.005
_NECK_SLICE_MAX_X = 0.2
_COLLAR_HALF_WIDTH_RANGE = 0.072, 0.09
_NECKLINE_DEPTH_RANGE = 0.035, 0.08
_NECKLINE_WIDTH_RANGE = 0.045, 0.08
_NECKLINE_EDGES_Y = 0.06, -0.02  # the neckline dips at the front only
_SLEEVE_END_RANGE = 0.3, 0.9  # below the origin
_TORSO_HALF_WIDTH = 0.17
_HEM_OVERLAP = 0.012  # the cloth continues this far past the hem, under the skin

# Draping and creases, in metres.
_DRAPE_ITERATION_COUNT = 40
_DRAPE_FADE_DISTANCE = 0.02  # from the hem
_CREASE_FADE_DISTANCE = 0.04
_CREASE_AMPLITUDE = 0.0016
_CREASE_WAVELENGTH = 0.03
_CREASE_AXIS_SCALE = 1, 1, 0.35  # elongates the creases vertically
_CREASE_BIAS = 2  # standard deviations; makes all creases point outwards
_HEM_SLOPE, _HEM_MAX_DISTANCE = 0.3, 0.015

_MAX_SATURATION, _SATURATION_EXPONENT = 0.85, 1.5
_VALUE_RANGE = 0.1, 0.9
_PATTERN_PROBABILITY = 0.5
_PATTERN_EDGES = -0.2, 0.2
_STRIPE_FREQUENCY_RANGE = 100, 300  # radians per metre
_BLOTCH_WAVELENGTH = 0.03  # metres
_TRIM_OFFSET, _TRIM_FALLOFF = 0.4, 50  # a band along the hem; the falloff is per metre
_WEAVE_GAIN_RANGE = 0.92, 1.08
_ROUGHNESS_RANGE = 0.65, 0.95


def draw_dye_colour(rng: np.random.Generator) -> Array:
    """Draw a linear RGB colour [3] of uniform hue, biased towards low saturation."""
    hue = rng.random()
    saturation = _MAX_SATURATION * rng.random() ** _SATURATION_EXPONENT
    return srgb_to_linear(np.array(colorsys.hsv_to_rgb(hue, saturation, rng.uniform(*_VALUE_RANGE))))


def build_shirt(rng: np.random.Generator, body: Body) -> ColouredMesh:
    """Build a shirt with a random neckline, sleeve length and pattern."""
    hem_distance = _draw_hem_distance(rng, body)
    attributes, triangles = extract_submesh(
        np.column_stack([body.vertices, body.normals, hem_distance]), body.triangles, hem_distance > -_HEM_OVERLAP
    )
    # Only the largest component is cloth: a long chin also reaches below the neckline.
    component_sizes = compute_component_sizes(triangles, len(attributes))
    attributes, triangles = extract_submesh(attributes, triangles, component_sizes == component_sizes.max())
    hem_distance = attributes[:, 6]
    vertices = _drape_cloth(attributes[:, :3], attributes[:, 3:6], triangles, hem_distance)

    crease_noise = draw_noise(rng, vertices * _CREASE_AXIS_SCALE, _CREASE_WAVELENGTH).clip(-_CREASE_BIAS)
    creases = _CREASE_AMPLITUDE * (_CREASE_BIAS + crease_noise) * smoothstep(0, _CREASE_FADE_DISTANCE, hem_distance)
    displacement = _HEM_SLOPE * hem_distance.clip(-_HEM_OVERLAP, _HEM_MAX_DISTANCE) + creases
    vertices += compute_vertex_normals(vertices, triangles) * displacement[:, None]
    colour = _draw_pattern(rng, vertices, hem_distance)
    return ColouredMesh(vertices, triangles, pack_material(colour, rng.uniform(*_ROUGHNESS_RANGE)))


def _draw_hem_distance(rng: np.random.Generator, body: Body) -> Array:
    """Return the signed vertical distance [vertex_count] to the neckline or cuff, positive under the cloth."""
    x, y, z = body.rest_vertices.T
    slice_z = np.linspace(*_NECK_SLICE_Z)
    half_widths = [
        np.abs(x[(np.abs(z - level) < _NECK_SLICE_HALF_THICKNESS) & (np.abs(x) < _NECK_SLICE_MAX_X)]).max()
        for level in slice_z
    ]
    collar_z = np.interp(rng.uniform(*_COLLAR_HALF_WIDTH_RANGE), np.maximum.accumulate(half_widths), slice_z)
    neckline_depth = rng.uniform(*_NECKLINE_DEPTH_RANGE) * smoothstep(*_NECKLINE_EDGES_Y, y)
    neckline_profile = np.exp(-((x / rng.uniform(*_NECKLINE_WIDTH_RANGE)) ** 2))
    cuff_distance = z + rng.uniform(*_SLEEVE_END_RANGE) + (np.abs(x) < _TORSO_HALF_WIDTH)  # the torso has no cuff
    return np.asarray(np.minimum(collar_z - neckline_depth * neckline_profile - z, cuff_distance))


def _drape_cloth(skin_vertices: Array, skin_normals: Array, triangles: Array, hem_distance: Array) -> Array:
    """Smooth the surface over concavities, pushing vertices that penetrate the skin back out."""
    smoothing_matrix = build_smoothing_matrix(triangles, len(skin_vertices))
    smoothing_weight = smoothstep(0, _DRAPE_FADE_DISTANCE, hem_distance)
    vertices = skin_vertices
    for _ in range(_DRAPE_ITERATION_COUNT):
        vertices = lerp_vectors(vertices, smoothing_matrix @ vertices, smoothing_weight)
        penetration = ((skin_vertices - vertices) * skin_normals).sum(1, keepdims=True).clip(0)
        vertices += skin_normals * penetration
    return vertices


def _draw_pattern(rng: np.random.Generator, vertices: Array, hem_distance: Array) -> Array:
    """Return colours [vertex_count, 3]: plain, or stripes, checks, blotches or trim in a second colour."""
    waves = np.sin(vertices[:, [0, 2]] * rng.uniform(*_STRIPE_FREQUENCY_RANGE))
    patterns = [
        waves[:, 1],
        waves.sum(1) / 2,
        draw_noise(rng, vertices, _BLOTCH_WAVELENGTH),
        _TRIM_OFFSET - _TRIM_FALLOFF * hem_distance,
    ]
    pattern = patterns[rng.integers(len(patterns))]
    pattern_mask = smoothstep(*_PATTERN_EDGES, pattern) * (rng.random() < _PATTERN_PROBABILITY)
    colour = lerp_vectors(draw_dye_colour(rng), draw_dye_colour(rng), pattern_mask)
    return np.asarray(colour * rng.uniform(*_WEAVE_GAIN_RANGE, (len(vertices), 1)))
