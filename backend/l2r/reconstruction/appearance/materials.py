"""Classifying texels as skin, hair or cloth, and assigning their material parameters.

Luminance is relative to the face's. Pairs of constants are the edges of a smoothstep, from a weight of 0 to 1.
"""

from dataclasses import replace

import numpy as np
import torch

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.colour import compute_chroma, compute_luminance
from ...imaging.filters import blur_gaussian, compute_local_mean, compute_signed_distance
from ...perception.skin import SkinMasks
from ...rendering.brdf import SKIN_ROUGHNESS
from ...rendering.material import Corneas, Material
from ...rendering.texel_grid import TexelGrid

# Of skin, hair and cloth.
_ROUGHNESSES = SKIN_ROUGHNESS, 0.55, 0.8
_SPECULAR_STRENGTHS = 0.9, 0.85, 0.3
_FUZZ_DENSITIES = 0.25, 1.4, 0.6

_FUZZ_DECAY_METRES, _HAIR_EXTRA_DECAY_METRES = 0.002, 0.004  # from the silhouette
_DETAIL_SIGMA_METRES, _DETAIL_LIMITS, _DETAIL_LUMINANCE_OFFSET = 0.003, (0.2, 2), 0.01
_SPECULAR_DETAIL_EXPONENT = 0.4  # and 1 more on hair
_CAVITY_LUMINANCE = 0.15  # below which the specular is occluded
_MIN_SPECULAR_FRACTION, _OCCLUDED_SPECULAR_FRACTION = 0.3, 0.7
_PADDING_SIGMA_METRES = 0.02
_SYNTHETIC_HAIR_SPECULAR_LOSS = 0.5  # as a fraction

# Hair that has the hue of skin.
_MASK_SIGMA_METRES = 0.002
_DARK_HAIR_LUMINANCE, _DARK_HAIR_HEIGHT_METRES = (0.5, 0.3), (-0.2, -0.14)
_OUTER_HAIR_SKULL_INSET_METRES, _OUTER_HAIR_HEIGHT_METRES = (-0.008, -0.018), (-0.11, -0.08)

# Hair as distinct from cloth.
_HEAD_HEIGHT_METRES, _HEAD_HALF_WIDTH_METRES = (-0.13, -0.09), (0.2, 0.15)
_COLOUR_SIGMA_METRES, _HAIR_COLOUR_SIGMA_METRES = 0.003, 0.03
_LOG_LUMINANCE_WEIGHT, _LOG_LUMINANCE_OFFSET = 0.3, 0.02
_HAIR_COLOUR_DISTANCE, _LONG_HAIR_RADIUS_METRES = (0.25, 0.1), (0.4, 0.25)
_WEIGHT_EPSILON = 1e-6


def estimate_material(
    albedo: Array,
    skin: SkinMasks,
    interior_mask: Array,
    inset: Array,
    grid: TexelGrid,
    corneas: Corneas,
    device: torch.device,
) -> Material:
    """Return the front's material, from arrays on `grid`.

    `albedo` has a luminance of 1 on the face. `interior_mask` is 1 well inside the matte, and `inset` is in metres.
    """
    hair_mask = _segment_hair(albedo, skin, interior_mask, grid)
    roughness, specular, fuzz = _blend_parameters(skin.likelihood, hair_mask)
    fuzz *= np.exp(-inset.clip(0) / (_FUZZ_DECAY_METRES + _HAIR_EXTRA_DECAY_METRES * hair_mask))

    # Highlights follow the strands and pores in the photo, and are occluded in cavities such as the nostrils.
    luminance, photo_mask = compute_luminance(albedo) + _DETAIL_LUMINANCE_OFFSET, grid.compute_photo_mask()
    smooth_luminance = blur_gaussian(luminance, _DETAIL_SIGMA_METRES / grid.texel_size)
    detail = (luminance / smooth_luminance).clip(*_DETAIL_LIMITS) ** photo_mask
    fuzz *= detail
    visibility = _MIN_SPECULAR_FRACTION + _OCCLUDED_SPECULAR_FRACTION * smoothstep(0, _CAVITY_LUMINANCE, luminance)
    specular *= detail ** (_SPECULAR_DETAIL_EXPONENT + hair_mask) * visibility

    source_weight = interior_mask * (1 - skin.face) * photo_mask
    padding_specular = compute_local_mean(specular, source_weight, _PADDING_SIGMA_METRES / grid.texel_size)
    specular = np.where(photo_mask, specular, padding_specular)
    return Material.from_arrays([albedo, skin.likelihood, specular, roughness, fuzz], device, corneas)


def create_synthetic_material(albedo: Array, skin_mask: Array, hair_mask: Array, device: torch.device) -> Material:
    """Return the material of a surface that the photo does not show. It has no fuzz."""
    roughness, specular, _ = _blend_parameters(skin_mask, hair_mask)
    specular = specular * (1 - _SYNTHETIC_HAIR_SPECULAR_LOSS * hair_mask)
    return Material.from_arrays([albedo, skin_mask, specular, roughness, np.zeros_like(skin_mask)], device)


def exclude_hair_from_skin(skin: SkinMasks, albedo: Array, skull_mask: Array, grid: TexelGrid) -> SkinMasks:
    """Return `skin` without brown and fair hair, which has the hue of skin but is darker or lies outside the skull."""
    sigma_texels, y = _MASK_SIGMA_METRES / grid.texel_size, grid.compute_texel_centres()[1]
    is_dark = smoothstep(*_DARK_HAIR_LUMINANCE, blur_gaussian(compute_luminance(albedo), sigma_texels))
    skull_inset = compute_signed_distance(skull_mask > 0.5) * grid.texel_size
    dark_hair = is_dark * smoothstep(*_DARK_HAIR_HEIGHT_METRES, y)
    outer_hair = smoothstep(*_OUTER_HAIR_SKULL_INSET_METRES, skull_inset) * smoothstep(*_OUTER_HAIR_HEIGHT_METRES, y)
    hair_mask = np.maximum(dark_hair, outer_hair) * (1 - blur_gaussian(skin.face, sigma_texels))
    return replace(skin, likelihood=skin.likelihood * (1 - hair_mask))


def _blend_parameters(skin_mask: Array, hair_mask: Array) -> list[Array]:
    """Return roughness, specular strength and fuzz. What is neither skin nor hair is cloth."""
    weights = np.dstack([skin_mask, hair_mask, 1 - skin_mask - hair_mask])
    return [weights @ np.array(values, np.float32) for values in (_ROUGHNESSES, _SPECULAR_STRENGTHS, _FUZZ_DENSITIES)]


def _segment_hair(albedo: Array, skin: SkinMasks, interior_mask: Array, grid: TexelGrid) -> Array:
    """Return a mask of what is not skin around the head, and of what continues below it in the same colour."""
    x, y = grid.compute_texel_centres()
    non_skin_mask = 1 - skin.likelihood
    head_mask = smoothstep(*_HEAD_HEIGHT_METRES, y) * smoothstep(*_HEAD_HALF_WIDTH_METRES, np.abs(x))
    smooth_albedo = blur_gaussian(albedo, _COLOUR_SIGMA_METRES / grid.texel_size)
    log_luminance = np.log(compute_luminance(smooth_albedo) + _LOG_LUMINANCE_OFFSET)
    features = np.dstack([compute_chroma(smooth_albedo), _LOG_LUMINANCE_WEIGHT * log_luminance])
    head_hair_weight = interior_mask * non_skin_mask * head_mask * (1 - skin.face) + _WEIGHT_EPSILON
    hair_features = compute_local_mean(features, head_hair_weight, _HAIR_COLOUR_SIGMA_METRES / grid.texel_size)
    similarity = smoothstep(*_HAIR_COLOUR_DISTANCE, np.linalg.norm(features - hair_features, axis=-1))
    long_hair_mask = similarity * smoothstep(*_LONG_HAIR_RADIUS_METRES, np.hypot(x, y))
    return np.asarray(non_skin_mask * np.maximum(head_mask, long_hair_mask))
