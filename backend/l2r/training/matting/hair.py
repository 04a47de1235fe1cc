"""Procedural strand hair with exact alpha: straight, wavy, curly, coiled or cropped, with flyaway strands."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ...core.types import Array
from ...imaging.filters import blur_gaussian, compute_signed_distance, resize_image
from .textures import composite_cutout, sample_log_uniform, sample_smooth_noise

_SUPERSAMPLING = 2
_FRACTION_BITS = 4  # of the coordinates that OpenCV draws
_POINTS_PER_STRAND = 48
_HAIR_COLOURS = (  # sRGB: black, browns, auburn, blondes, grey and white
    (0.07, 0.06, 0.06), (0.12, 0.09, 0.08), (0.22, 0.15, 0.11), (0.38, 0.26, 0.17), (0.5, 0.25, 0.13),
    (0.66, 0.52, 0.35), (0.82, 0.72, 0.54), (0.5, 0.49, 0.48), (0.82, 0.81, 0.79),
)  # fmt: skip


@dataclass(frozen=True)
class _Style:
    """The parameters of one layer of strands. Lengths are in pixels."""

    clump_count: int
    strands_per_clump: int
    length: float
    lift_radians: float  # from the outline's tangent towards its normal
    bend_radians: float  # the random change of direction along a clump
    gravity: float
    clump_radius: float
    curl_radius: float
    curl_turns: float


def add_hair(rng: np.random.Generator, cutout: Array) -> Array:
    """Grow hair from the upper outline of a straight float32 RGBA `cutout`, and return the new cutout."""
    distance = blur_gaussian(compute_signed_distance(cutout[..., 3] > 0.5), 4)
    rows, columns = np.nonzero((distance > 2) & (distance < rng.uniform(12, 40)))
    if not len(rows):
        return cutout
    is_upper = rows <= np.quantile(rows, rng.uniform(0.45, 0.8))
    rows, columns = rows[is_upper], columns[is_upper]
    row_gradient, column_gradient = np.gradient(distance)
    normal_radians = np.arctan2(-row_gradient[rows, columns], -column_gradient[rows, columns])
    if rng.random() < 0.5:
        colour = np.median(cutout[rows, columns, :3][: len(rows) // 5 + 1], axis=0)  # of the crown
    else:
        colour = np.array(_HAIR_COLOURS[rng.integers(len(_HAIR_COLOURS))]) * rng.uniform(0.9, 1.1, 3)

    style = _sample_style(rng)
    flyaways = replace(
        style,
        clump_count=int(sample_log_uniform(rng, 15, 400)),
        strands_per_clump=1,
        length=min(style.length, 110) * rng.uniform(0.8, 1.6),
        lift_radians=style.lift_radians + rng.uniform(0.1, 0.6),
        bend_radians=rng.uniform(0.6, 2),
        curl_turns=style.curl_turns / 2,
    )
    rim_light = rng.uniform(0.1, 0.6) * (rng.random() < 0.35)
    layers = [(flyaways, colour + rim_light * (1 - colour), rng.uniform(0.4, 1))]
    if rng.random() < 0.8:
        layers.append((style, colour, 1))
    thickness = int(rng.choice([1, 1, 1, 1, 2]))
    for layer_style, layer_colour, opacity in layers:
        indices = rng.integers(len(rows), size=layer_style.clump_count)
        strands = _grow_strands(rng, layer_style, columns[indices] + 1j * rows[indices], normal_radians[indices])
        layer = _draw_strands(rng, strands, layer_colour, thickness, distance.shape)
        cutout = composite_cutout(cutout, layer * np.float32(opacity))
    return cutout


def _sample_style(rng: np.random.Generator) -> _Style:
    uniform, integers = rng.uniform, rng.integers
    clump_count, strand_count = int(integers(100, 260)), int(integers(8, 20))
    match integers(5):
        case 0:  # straight
            shape = uniform(120, 330), uniform(0.05, 0.5), uniform(0.1, 0.5), uniform(0.3, 3), uniform(3, 9), 1.0, 1.0
        case 1:  # wavy
            shape = uniform(100, 280), uniform(0.2, 0.8), uniform(0.3, 0.9), uniform(0, 2), uniform(3, 8), 7.0, 2.0
        case 2:  # curly
            shape = uniform(60, 170), uniform(0.5, 1.4), uniform(0.4, 1), uniform(0, 1.5), uniform(2, 5), 9.0, 4.0
        case 3:  # coiled
            clump_count, strand_count = 8 * clump_count, 2
            shape = uniform(25, 80), uniform(1, 1.6), uniform(0.5, 1.5), 0.0, uniform(2, 5), 3.5, 5.0
        case _:  # cropped
            clump_count, strand_count = 3 * clump_count, strand_count // 2
            shape = uniform(18, 70), uniform(0.4, 1.5), uniform(0.2, 0.7), 0.0, uniform(2, 6), 0.5, 1.0
    return _Style(clump_count, strand_count, *shape)


def _grow_strands(rng: np.random.Generator, style: _Style, roots: Array, normal_radians: Array) -> Array:
    """Return the points [clumps, strands, points] of strands from `roots` [clumps], as complex numbers x + iy."""
    clump_shape, strand_shape = (len(roots), 1, 1), (len(roots), style.strands_per_clump, 1)
    progress = np.linspace(0, 1, _POINTS_PER_STRAND)

    def sample_offsets(shape: tuple[int, ...]) -> Array:
        return rng.normal(size=shape) + 1j * rng.normal(size=shape)

    normal = normal_radians.reshape(clump_shape)
    downward_sign = np.sign(np.cos(normal))
    angle = normal + downward_sign * (math.pi / 2 - style.lift_radians * rng.uniform(0.3, 1.4, clump_shape))
    angle = angle + style.bend_radians * progress * rng.normal(size=clump_shape)
    angle = angle + 0.4 * style.bend_radians * np.sin(6 * progress + rng.uniform(0, math.tau, clump_shape))
    angle = angle + 0.08 * progress * rng.standard_t(3, strand_shape)
    direction = np.exp(1j * angle) + 1j * style.gravity * progress
    length = style.length * rng.uniform(0.5, 1.1, clump_shape) * rng.uniform(0.6, 1.1, strand_shape)
    path = np.cumsum(direction / np.abs(direction), -1) * length / _POINTS_PER_STRAND
    spread = style.clump_radius * sample_offsets(strand_shape) * (1 - rng.uniform(0, 0.9, clump_shape) * progress)
    phase = math.tau * (style.curl_turns * rng.uniform(0.5, 1.3, clump_shape) * progress + rng.random(clump_shape))
    phase = phase + rng.normal(0, 0.35, strand_shape)
    curl = np.cos(phase) + 1j * rng.uniform(-1, 1, clump_shape) * np.sin(phase)
    curl_axis = style.curl_radius * rng.uniform(0.5, 1.5, clump_shape) * 1j * np.exp(1j * angle)
    return np.asarray(roots.reshape(clump_shape) + path + spread + curl_axis * curl)


def _draw_strands(
    rng: np.random.Generator, strands: Array, colour: Array, thickness: int, shape: tuple[int, ...]
) -> Array:
    """Return premultiplied float32 RGBA of `shape`. `thickness` is in supersampled pixels."""
    canvas = np.zeros((shape[0] * _SUPERSAMPLING, shape[1] * _SUPERSAMPLING, 4), np.uint8)
    points = (np.stack([strands.real, strands.imag], -1) * (_SUPERSAMPLING << _FRACTION_BITS)).astype(np.int32)
    variation = rng.uniform(0.08, 0.3)
    shades = np.exp(variation * (rng.normal(size=(len(strands), 1)) + rng.normal(size=strands.shape[:2])))
    colours = (255 * (shades[..., None] * (colour + 0.05) - 0.05)).clip(0, 255)
    for strand, strand_colour in zip(points.reshape(-1, _POINTS_PER_STRAND, 2), colours.reshape(-1, 3), strict=True):
        cv2.polylines(canvas, [strand], False, (*strand_colour, 255), thickness, cv2.LINE_AA, _FRACTION_BITS)
    layer = resize_image(canvas, shape).astype(np.float32) / 255
    shading = 0.2 * sample_smooth_noise(rng, shape, 90) + 0.12 * sample_smooth_noise(rng, shape, 18)
    layer[..., :3] = np.minimum(layer[..., :3] * np.exp(shading)[..., None], layer[..., 3:])
    return layer
