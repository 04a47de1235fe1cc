"""Estimating the extent and the colour of the hair on the side of a head."""

from dataclasses import dataclass

import cv2
import numpy as np

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.colour import compute_chroma, compute_luminance
from ...imaging.filters import blur_gaussian, compute_local_mean
from ...rendering.side_view import SIDE_TEXEL_SIZE
from .projection import SIDE_SHAPE, HeadProfile, ProjectedPhoto

# A polygon around typical hair, relative to the ear's centroid: from the temple, by the sideburn, to the nape.
_HAIRLINE_MILLIMETRES = (
    (75, 300), (68, 75), (48, 52), (38, 30), (34, 8), (25, 8), (20, 27), (4, 35), (-14, 31), (-24, 12), (-27, -18),
    (-42, -48), (-75, -62), (-300, -70), (-300, 300),
)  # fmt: skip


@dataclass(frozen=True)
class HairEstimate:
    """Maps on the side view's texels. On a bald head they describe the scalp."""

    coverage: Array
    earless_coverage: Array  # of the head without its ear
    colour: Array
    similarity: Array  # 1 where the photo has that colour
    thickness_mask: Array  # 1 where the hair protrudes well beyond the head
    baldness: Array  # a scalar in 0..1


def estimate_hair(photo: ProjectedPhoto, profile: HeadProfile) -> HairEstimate:
    """Combine a typical hairline with what the photo shows."""
    x, y = profile.x_from_ear, profile.y_from_ear
    hairline = (np.array(_HAIRLINE_MILLIMETRES) / 1000 - [x[0, 0], y[0, 0]]) * [1, -1] / SIDE_TEXEL_SIZE
    typical_mask = cv2.fillPoly(np.zeros(SIDE_SHAPE, np.float32), [hairline.round().astype(np.int32)], (1,))
    scalp_weight = photo.confidence**2 * typical_mask * smoothstep(0.03, 0.05, y) * (1 - photo.face_mask) + 1e-9
    has_skin_colour = smoothstep(0.6, 0.85, np.asarray(np.average(photo.skin_mask, weights=scalp_weight)))
    baldness = has_skin_colour * smoothstep(0.022, 0.014, profile.compute_mean_near_ear(profile.protrusion))
    seed_weight = scalp_weight * np.maximum(smoothstep(0.5, 0.1, photo.skin_mask), has_skin_colour)
    colour, similarity = _estimate_hair_colour(photo, seed_weight)

    typical_mask *= np.maximum(smoothstep(-0.005, 0.04, y), smoothstep(0.02, 0, x))  # a sideburn tapers
    hanging_mask = _estimate_hanging_hair(photo, profile, similarity)
    prior = blur_gaussian(np.maximum(typical_mask, hanging_mask), 0.003 / SIDE_TEXEL_SIZE)
    bare_mask = np.where(hanging_mask > 0.5, photo.face_mask, 1) * photo.skin_mask
    observed = np.maximum(blur_gaussian(similarity, 2) * smoothstep(-0.03, -0.01, y), prior * (1 - bare_mask))
    # The photo overrides the prior where it is confident, except around the ear, whose true position is unknown.
    photo_weight = blur_gaussian(photo.confidence, 2) * smoothstep(0.03, 0.045, np.hypot(x, 0.7 * y))
    coverage = prior + photo_weight * (observed - prior)

    thickness_mask = smoothstep(0.012, 0.026, profile.protrusion) * smoothstep(0.02, 0.005, x) * (1 - baldness)
    nape_texel_count = _sum_rows(photo.confidence * similarity * (x < 0.04))
    nape_mask = smoothstep(0.5, 3, nape_texel_count) * smoothstep(-0.005, -0.03, x)
    earless_coverage = np.max([coverage, thickness_mask * smoothstep(-0.06, -0.04, y), nape_mask], axis=0)
    return HairEstimate(coverage, earless_coverage, colour, similarity, thickness_mask, baldness)


def _estimate_hair_colour(photo: ProjectedPhoto, seed_weight: Array) -> tuple[Array, Array]:
    """Return the colour extrapolated from the texels that `seed_weight` selects, and the photo's similarity to it."""
    seed_weight = (seed_weight + 1e-12) / (seed_weight.max() + 1e-12)
    seed_colour = compute_local_mean(photo.albedo, seed_weight, 0.012 / SIDE_TEXEL_SIZE)
    difference = _compute_colour_features(blur_gaussian(photo.albedo, 1.5)) - _compute_colour_features(seed_colour)
    distance = np.linalg.norm(difference, axis=-1)
    similarity = smoothstep(0.5, 0.25, distance) * (1 - photo.skin_mask) * (1 - photo.face_mask)
    weight = np.maximum(seed_weight, photo.confidence**2 * similarity)
    return compute_local_mean(photo.albedo, weight, 0.005 / SIDE_TEXEL_SIZE), similarity


def _estimate_hanging_hair(photo: ProjectedPhoto, profile: HeadProfile, similarity: Array) -> Array:
    """Return a mask of hair that hangs over the ear, as far down as colour or protrusion shows it beside the face."""
    x, row_y = profile.x_from_ear, profile.y_from_ear[:, :1]
    beside_face_weight = photo.confidence * smoothstep(0.09, 0.07, x) * (1 - photo.face_mask)
    hair_texel_count = _sum_rows(beside_face_weight * np.maximum(similarity, 0.7 * (1 - photo.skin_mask)))
    row_protrusion = np.average(profile.protrusion, 1, np.abs(x - 0.015) < 0.03, keepdims=True)
    protrusion_score = np.maximum(
        smoothstep(0.016, 0.032, row_protrusion),
        smoothstep(0.022, 0.03, profile.compute_mean_near_ear(profile.protrusion, 0.015)) * (row_y > -0.04),
    )
    colour_score = (hair_texel_count + 0.3 * protrusion_score) / (_sum_rows(beside_face_weight) + 0.3)
    row_score = np.where(row_y > 0.035, 1, protrusion_score + colour_score)
    tip_y = row_y[0, 0] - np.minimum.accumulate(smoothstep(0.5, 0.75, row_score)).sum() * SIDE_TEXEL_SIZE
    tip_y += np.interp(tip_y, (-0.032, -0.02, 0.02), (0, 0.035, 0))  # hair that ends on the ear is tucked behind it
    non_face_mask = compute_local_mean(1 - photo.face_mask, photo.confidence + 1e-6, 0.002 / SIDE_TEXEL_SIZE)
    is_above_tip = row_y > tip_y - np.minimum(16 * x**2, 0.01)
    return np.asarray(is_above_tip * np.maximum(smoothstep(0.04, 0.025, x), non_face_mask))


def _sum_rows(values: Array) -> Array:
    """Return the smoothed sum [height, 1] of every row."""
    return blur_gaussian(values.sum(1, keepdims=True), 2.5)


def _compute_colour_features(albedo: Array) -> Array:
    """Return weighted log chroma and log luminance [height, width, 3], in which distance measures dissimilarity."""
    return np.dstack([0.6 * compute_chroma(albedo + 0.01), 0.3 * np.log(compute_luminance(albedo) + 0.03)])
