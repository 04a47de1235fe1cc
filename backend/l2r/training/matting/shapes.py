"""Procedural cutouts with exact alpha that portraits lack: limbs, fingers, creased clothes, straps and objects."""

import math

import cv2
import numpy as np

from ...core.types import Array
from ...imaging.filters import blur_gaussian, resize_image
from .textures import composite_cutout, sample_log_uniform, sample_smooth_noise, warp_randomly

_SIDE_PIXELS = 640
_SUPERSAMPLING = 2
_DARKEST_SKIN, _LIGHTEST_SKIN = (0.24, 0.15, 0.11), (0.95, 0.78, 0.68)  # sRGB


def draw_shapes(rng: np.random.Generator, textures: list[Array]) -> Array:
    """Return a straight float32 RGBA cutout. `textures` are 8-bit sRGB photos, which pattern some of its parts."""
    shape = _SIDE_PIXELS, _SIDE_PIXELS
    cutout = np.zeros((*shape, 4), np.float32)
    for draw_part in (_draw_hands, _draw_garment, _draw_hands, _draw_garment, _draw_straps):
        canvas = np.zeros((_SIDE_PIXELS * _SUPERSAMPLING,) * 2, np.uint8)
        draw_part(rng, canvas)
        is_skin = draw_part is _draw_hands and rng.random() < 0.8
        if draw_part is _draw_garment:
            canvas = warp_randomly(rng, canvas, rng.uniform(1, 6), rng.uniform(30, 80))
        canvas = warp_randomly(rng, canvas, rng.uniform(3, 9), 110)
        alpha = resize_image(canvas, shape).astype(np.float32) / 255
        colour = _sample_albedo(rng, textures, is_skin) * _shade_part(rng, alpha, is_skin)[..., None]
        cutout = composite_cutout(cutout, np.dstack([colour.clip(0, 1) * alpha[..., None], alpha]))
    return cutout


def _draw_hands(rng: np.random.Generator, canvas: Array) -> None:
    for _ in range(2):
        palm, finger_width = complex(*rng.uniform(0.15, 0.85, 2)) * len(canvas), sample_log_uniform(rng, 14, 60)
        direction, spread_radians = np.exp(1j * rng.uniform(0, math.tau)), rng.uniform(0.05, 0.4)
        _draw_capsule(canvas, palm - 12 * finger_width * direction, palm, 3 * finger_width)
        _draw_capsule(canvas, palm, palm + finger_width * direction, 4.4 * finger_width)
        for index in range(-2, 3):
            knuckle = palm + finger_width * direction * (2 + 0.9j * index)
            finger = direction * np.exp(1j * (index * spread_radians + rng.normal(0, 0.08)))
            _draw_capsule(canvas, knuckle, knuckle + finger * finger_width * rng.uniform(2.5, 5), finger_width)


def _draw_garment(rng: np.random.Generator, canvas: Array) -> None:
    start, end = (complex(*rng.uniform(0.1, 0.9, 2)) * len(canvas) for _ in range(2))
    _draw_capsule(canvas, start, end, rng.uniform(60, 260))
    corners = np.array([end.real, end.imag]) + rng.normal(0, 130, (6, 2))
    cv2.fillConvexPoly(canvas, cv2.convexHull(corners.astype(np.int32)), 255, cv2.LINE_AA)


def _draw_straps(rng: np.random.Generator, canvas: Array) -> None:
    rows, columns = rng.integers(len(canvas) // 4, 3 * len(canvas) // 4, (2, 2))
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        radii, thickness = rng.integers(30, 200, 2).tolist(), int(rng.integers(8, 30))
        cv2.ellipse(canvas, (column, row), radii, rng.uniform(0, 360), 0, 250, 255, thickness, cv2.LINE_AA)


def _draw_capsule(canvas: Array, start: complex, end: complex, width: float) -> None:
    cv2.line(canvas, (int(start.real), int(start.imag)), (int(end.real), int(end.imag)), 255, int(width), cv2.LINE_AA)


def _sample_albedo(rng: np.random.Generator, textures: list[Array], is_skin: bool) -> Array:
    """Return an sRGB colour [3] or image [height, width, 3]."""
    if is_skin:
        return np.asarray(_DARKEST_SKIN + rng.random() * np.subtract(_LIGHTEST_SKIN, _DARKEST_SKIN), np.float32)
    colour = (rng.uniform(0.05, 0.95) + rng.normal(0, rng.choice([0.02, 0.2]), 3)).clip(0.03, 1).astype(np.float32)
    if rng.random() < 0.5:
        return colour
    texture = resize_image(textures[rng.integers(len(textures))], (_SIDE_PIXELS, _SIDE_PIXELS))
    return np.asarray(colour + rng.uniform(0.3, 1) * (texture / np.float32(255) - colour))


def _shade_part(rng: np.random.Generator, alpha: Array, is_skin: bool) -> Array:
    """Return the shading [height, width] of a rounded part: darker or rim-lit edges, creases and grain."""
    roundness = blur_gaussian(alpha, rng.uniform(3, 14))
    directional = np.roll(roundness, tuple(rng.integers(-5, 6, 2)), (0, 1)) - roundness
    creases = np.abs(sample_smooth_noise(rng, alpha.shape, rng.uniform(15, 70))) - 0.7
    log_shading = rng.uniform(-0.3, 1) * (roundness - 1) + 1.2 * directional
    log_shading += rng.uniform(0, 0.05 if is_skin else 0.25) * creases
    log_shading += rng.uniform(0, 0.04) * sample_smooth_noise(rng, alpha.shape, 2)
    return np.asarray(np.exp(log_shading + 0.15 * sample_smooth_noise(rng, alpha.shape, 150)), np.float32)
