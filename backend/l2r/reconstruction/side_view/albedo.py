"""Synthesising the albedo of a side view, by extrapolating the photo's colours and adding procedural detail."""

from functools import cache

import cv2
import numpy as np

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.colour import compute_luminance
from ...imaging.filters import blur_gaussian, compute_local_mean
from ...rendering.side_view import SIDE_TEXEL_SIZE
from .hair import HairEstimate
from .projection import SIDE_SHAPE, HeadProfile, ProjectedPhoto

_EAR_LOG_TINT = np.array([0.03, -0.05, -0.05], np.float32)  # relative to the cheek
_CAVITY_ABSORPTION_PER_METRE = np.array([150, 230, 250], np.float32)  # darkens the folds of the ear


def synthesise_albedo(
    photo: ProjectedPhoto, profile: HeadProfile, hair: HairEstimate, skin_weight: Array
) -> tuple[Array, Array]:
    """Return the albedo [height, width, 3] with the ear and without it. `skin_weight` selects the source of skin."""
    strand_noise, pore_noise = _generate_noise()
    long_hair_weight = smoothstep(0.004, 0.015, blur_gaussian(profile.protrusion, 0.01 / SIDE_TEXEL_SIZE))
    long_hair_weight = long_hair_weight * (1 - hair.baldness)
    hair_noise = long_hair_weight * strand_noise + (1 - long_hair_weight) * 0.6 * pore_noise
    hair_contrast = _measure_detail_contrast(photo, hair.similarity * hair.coverage)
    hair_albedo = hair.colour * np.exp(hair_contrast * hair_noise)[..., None]

    ear_mask, depth = profile.ear_mask, profile.depth
    skin_contrast = min(0.9 * _measure_detail_contrast(photo, skin_weight * photo.skin_mask), 0.05)
    skin_detail = skin_contrast * pore_noise * (1 - 0.6 * ear_mask)
    skin_albedo = _extrapolate_skin_colour(photo, skin_weight) * np.exp(skin_detail)[..., None]
    cavity_depth = blur_gaussian((blur_gaussian(depth, 0.004 / SIDE_TEXEL_SIZE) - depth).clip(0, 0.0045), 1)
    cavity_depth *= smoothstep(0, 0.25, blur_gaussian(ear_mask, 0.004 / SIDE_TEXEL_SIZE))
    ear_log_gain = ear_mask[..., None] * _EAR_LOG_TINT - cavity_depth[..., None] * _CAVITY_ABSORPTION_PER_METRE
    ear_albedo = skin_albedo * np.exp(ear_log_gain)

    def composite_hair(albedo: Array, coverage: Array) -> Array:
        noisy_coverage = (coverage + 0.7 * strand_noise * coverage * (1 - coverage)).clip(0, 1)
        return np.asarray(albedo + noisy_coverage[..., None] * (hair_albedo - albedo))

    return composite_hair(ear_albedo, hair.coverage), composite_hair(skin_albedo, hair.earless_coverage)


def _extrapolate_skin_colour(photo: ProjectedPhoto, weight: Array) -> Array:
    """Extrapolate the local colour, such as a beard's, over a short distance, and the colour of bare skin beyond."""
    bare_weight = weight * photo.skin_mask**2 * (0.1 + photo.face_mask) + 1e-7
    bare_colour = compute_local_mean(photo.albedo, bare_weight, 0.025 / SIDE_TEXEL_SIZE)
    local_colour = compute_local_mean(photo.albedo, weight + 1e-7, 0.006 / SIDE_TEXEL_SIZE)
    local_weight = smoothstep(0, 0.6, blur_gaussian(weight, 0.012 / SIDE_TEXEL_SIZE))[..., None]
    return np.asarray(bare_colour + local_weight * (local_colour - bare_colour))


def _measure_detail_contrast(photo: ProjectedPhoto, region_mask: Array) -> float:
    """Return the amplitude of fine detail in log luminance. The mean is geometric, so that edges have little effect."""
    log_luminance, weight = np.log(compute_luminance(photo.albedo) + 0.005), photo.confidence * region_mask + 1e-9
    amplitudes = np.abs(log_luminance - blur_gaussian(log_luminance, 2)) + 0.003
    mean_amplitude = np.exp(np.average(np.log(amplitudes), weights=weight))
    return min(1.8 * float(mean_amplitude) * min(float(weight.sum()) / 100, 1), 0.3)


@cache
def _generate_noise() -> tuple[Array, Array]:
    """Return noise textures with a standard deviation of 1: strands that run down and back, and pores."""
    fine_noise, clump_noise, white_noise = np.random.default_rng(0).standard_normal((3, *SIDE_SHAPE), np.float32)
    rows, columns = np.indices(SIDE_SHAPE, np.float32)
    streaks = cv2.GaussianBlur(fine_noise, (0, 0), 0.45, sigmaY=5) + cv2.GaussianBlur(
        clump_noise, (0, 0), 1.6, sigmaY=6
    )
    warped_columns = columns + 0.6 * rows - 0.002 * rows**2 + 40 * blur_gaussian(white_noise, 6)
    strands = cv2.remap(streaks, warped_columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    pores = blur_gaussian(white_noise, 0.55) + blur_gaussian(fine_noise, 2)
    return strands / strands.std(), pores / pores.std()
