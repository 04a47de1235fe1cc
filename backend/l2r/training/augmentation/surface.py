"""Surface detail that the stage does not render. Maps are [height, width, ...] and lengths are texels."""

import cv2
import numpy as np

from ...core.types import Array
from ...imaging.filters import blur_gaussian
from ...perception.skin import SkinMasks
from .noise import draw_value_noise

_MAX_SHARPENING, _SHARPENING_SIGMA = 1.2, 0.8
_SHARPENING_RATIO_LIMITS = 0.6, 1.4
_NORMAL_SHARPENING_FRACTION = 0.5

_FOLD_WIDTH_RANGE = 3, 9
_FOLD_PHASE_NOISE_RADIANS = 2.5
_FOLD_PHASE_SCALE, _FOLD_ENVELOPE_SCALE = 7, 5  # in fold widths
_FOLD_ROUNDING = 0.08
_FOLD_SLOPE_RANGE = -0.2, 0.6
_BUMP_SCALES, _MAX_BUMP_SLOPE = (4, 10), 0.055
_SQUARED_LENGTH_EPSILON = 1e-9

_SCATTERING_SIGMA, _MAX_SCATTERING = 1.2, 0.7
_SCATTERING_RGB = 1, 0.5, 0.3  # red travels furthest under the skin
_COVERAGE_EPSILON = 1e-4


def sharpen_maps(albedo: Array, normals: Array, valid_mask: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Unsharp-mask `albedo` and `normals`, since a downscaled photo is sharper than a render of the same size."""
    amount = rng.uniform(0, _MAX_SHARPENING) * cv2.erode(valid_mask.astype(np.float32), np.ones((3, 3)))[..., None]
    albedo_detail = (albedo / blur_gaussian(albedo, _SHARPENING_SIGMA)).clip(*_SHARPENING_RATIO_LIMITS)
    normal_detail = normals - blur_gaussian(normals, _SHARPENING_SIGMA)
    return albedo * albedo_detail**amount, normals + _NORMAL_SHARPENING_FRACTION * amount * normal_detail


def add_creases(normals: Array, cloth_mask: Array, rng: np.random.Generator) -> Array:
    """Bump-map `normals` with folds in the cloth and slight bumps everywhere, so shape must be read from shading."""
    shape = cloth_mask.shape
    fold_width, direction_radians = rng.uniform(*_FOLD_WIDTH_RANGE), rng.uniform(0, np.pi)
    rows, columns = np.indices(shape, np.float32)
    linear_phase = (np.cos(direction_radians) * rows + np.sin(direction_radians) * columns) / fold_width
    phase = linear_phase + _FOLD_PHASE_NOISE_RADIANS * draw_value_noise(rng, shape, _FOLD_PHASE_SCALE * fold_width)
    envelope = draw_value_noise(rng, shape, _FOLD_ENVELOPE_SCALE * fold_width).clip(0)
    folds = np.sqrt(np.sin(phase) ** 2 + _FOLD_ROUNDING) * fold_width * envelope * rng.uniform(*_FOLD_SLOPE_RANGE)
    bumps = sum(draw_value_noise(rng, shape, scale) * scale * rng.uniform(0, _MAX_BUMP_SLOPE) for scale in _BUMP_SCALES)
    row_slope, column_slope = np.array(np.gradient(folds)) * cloth_mask + np.array(np.gradient(bumps))
    tilt = np.dstack([-column_slope, row_slope, np.zeros_like(row_slope)]).astype(np.float32)
    perturbed = normals + tilt * normals[..., 2:]
    lengths = np.sqrt(np.einsum("...i,...i", perturbed, perturbed) + _SQUARED_LENGTH_EPSILON)
    return np.asarray(perturbed / lengths[..., None])


def add_subsurface_scattering(shading: Array, person_mask: Array, skin: SkinMasks, rng: np.random.Generator) -> Array:
    """Approximate subsurface scattering by blurring the RGB `shading` on the skin."""
    coverage = blur_gaussian(person_mask, _SCATTERING_SIGMA) + _COVERAGE_EPSILON
    blurred = blur_gaussian(shading, _SCATTERING_SIGMA) / coverage[..., None]
    channel_weights = np.array(_SCATTERING_RGB, np.float32) * rng.uniform(0, _MAX_SCATTERING)
    return np.asarray(shading + skin.likelihood[..., None] * channel_weights * (blurred - shading))
