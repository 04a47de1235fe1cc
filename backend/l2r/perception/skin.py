"""Skin segmentation with a colour model of the subject's face, never with a prior on average skin."""

from dataclasses import dataclass

import cv2
import numpy as np

from l2r_models.interpolation import smoothstep

from ..core.types import Array
from ..imaging.colour import compute_chroma, compute_luminance
from ..imaging.filters import blur_gaussian, compute_signed_distance
from .detection.landmarks import (
    CHEEKS_AND_NOSE,
    LEFT_BROW,
    LEFT_EYE,
    LIPS,
    OUTLINE,
    RIGHT_BROW,
    RIGHT_EYE,
    Face,
    draw_polygon_mask,
)
from .face_visibility import FaceVisibility

_FEATURE_CONTOURS = (LEFT_EYE, RIGHT_EYE, LEFT_BROW, RIGHT_BROW, LIPS)
_MIN_SAMPLE_COUNT = 4

# The Gaussian colour model, in log chroma. A range gives the inputs at which a smoothstep is 0 and 1.
_COLOUR_SIGMA_METRES = 0.0015
_MAX_CHROMA_VARIANCE = 0.05
_MAX_PARTIAL_CHROMA_VARIANCE = 0.01  # for a face that is not fully visible, whose sample may include hair or glasses
_MIN_CHROMA_SIGMA = 0.09
_SATURATION_VARIANCE = 0.012
_SATURATION_COVARIANCE = ((1, -0.6), (-0.6, 0.36))  # the outer product of the direction (1, -0.6)
_MAHALANOBIS_RANGE = (3.5, 1.8)

_LUMINANCE_EPSILON = 1e-5
_RELATIVE_LUMINANCE_RANGE = (0.015, 0.09)
_BLACK_LEVEL = 0.05  # of the skin's luminance
_HIGH_PASS_SIGMA_METRES = 0.002
_TEXTURE_SIGMA_METRES = 0.003
_TEXTURE_RANGE = (0.28, 0.12)  # root mean square of the high-passed log luminance

_FEATURE_DISTANCE_RANGE_METRES = (-0.006, -0.002)
_FACE_EROSION_TEXELS = 2
_LIKELIHOOD_WEIGHT, _FACE_PRIOR_WEIGHT = 0.98, 0.02
_LIKELIHOOD_SIGMA_METRES = 0.002
_WEIGHT_EPSILON = 1e-9


@dataclass(frozen=True)
class SkinMasks:
    """Soft masks [height, width] in 0..1."""

    likelihood: Array  # the similarity to the face's skin, anywhere on the person; includes `features`
    facial_skin: Array  # skin inside the face's outline, without `features`; if no skin is visible, the dominant colour
    features: Array  # eyes, brows and lips
    face: Array  # the interior of the face's outline

    def compute_mean(self, rgb: Array) -> Array:
        """Return the mean [channels] of `rgb` [height, width, channels], weighted by `facial_skin`."""
        mean: Array = np.tensordot(self.facial_skin, rgb, 2) / (self.facial_skin.sum() + _WEIGHT_EPSILON)
        return mean


def segment_skin(
    rgb: Array, alpha: Array, face: Face, texel_size_metres: float, visibility: FaceVisibility | None = None
) -> SkinMasks:
    """Segment the skin in linear `rgb` [height, width, 3] under `alpha`; `face` is in the same texels.

    `visibility`, at any resolution, is for a face that is not fully visible.
    """
    shape = alpha.shape
    visibility = visibility and visibility.resize_masks(shape)
    if visibility and not visibility.is_skin:
        no_texels = np.zeros(shape, np.float32)
        return SkinMasks(no_texels, visibility.sample_mask + _WEIGHT_EPSILON, no_texels, no_texels)
    smooth_rgb = blur_gaussian(rgb, _COLOUR_SIGMA_METRES / texel_size_metres)
    sample_mask = (visibility.sample_mask if visibility else face.draw_mask(CHEEKS_AND_NOSE, shape) * alpha) > 0.5
    sample_mask |= sample_mask.sum() < _MIN_SAMPLE_COUNT  # the face is outside the image, so sample all of it
    max_variance = _MAX_PARTIAL_CHROMA_VARIANCE if visibility else _MAX_CHROMA_VARIANCE
    likelihood = _compute_chroma_likelihood(compute_chroma(smooth_rgb), sample_mask, max_variance)

    # Hair can have the chroma of skin, but it is darker and more textured.
    luminance = compute_luminance(smooth_rgb)
    skin_luminance = np.median(luminance[sample_mask]) + _LUMINANCE_EPSILON
    texture = _measure_texture(np.log(compute_luminance(rgb) + _BLACK_LEVEL * skin_luminance), texel_size_metres)
    luminance_likelihood = smoothstep(*_RELATIVE_LUMINANCE_RANGE, luminance / skin_luminance)
    likelihood *= luminance_likelihood * smoothstep(*_TEXTURE_RANGE, texture) * alpha

    face_mask = face.draw_mask(OUTLINE, shape)
    feature_mask = np.max([face.draw_mask(contour, shape) for contour in _FEATURE_CONTOURS], axis=0) > 0
    features = smoothstep(*_FEATURE_DISTANCE_RANGE_METRES, compute_signed_distance(feature_mask) * texel_size_metres)
    if visibility:
        features = features * (1 - visibility.occlusion)
        # A hull, because a profile's outline is a crescent; what is hidden and not skin is no part of the face.
        hull_mask = draw_polygon_mask(cv2.convexHull(face.landmarks[:, :2].astype(np.float32))[:, 0], shape)
        face_mask = hull_mask * (1 - visibility.occlusion * (1 - likelihood))
    interior = cv2.erode(face_mask, np.ones((3, 3), np.uint8), iterations=_FACE_EROSION_TEXELS) * alpha
    facial_skin = (_LIKELIHOOD_WEIGHT * likelihood + _FACE_PRIOR_WEIGHT * interior) * interior * (1 - features)
    facial_skin += _WEIGHT_EPSILON * sample_mask  # so that it is never empty
    smooth_likelihood = blur_gaussian(np.maximum(likelihood, features), _LIKELIHOOD_SIGMA_METRES / texel_size_metres)
    return SkinMasks(smooth_likelihood, facial_skin, features, face_mask)


def _compute_chroma_likelihood(chroma: Array, sample_mask: Array, max_variance: float) -> Array:
    """Map the Mahalanobis distance of `chroma` [height, width, 2] from the samples under `sample_mask` to 0..1."""
    samples = chroma[sample_mask]
    sample_covariance = np.cov(samples.T)
    covariance = (
        sample_covariance / max(sample_covariance.max() / max_variance, 1)
        + _MIN_CHROMA_SIGMA**2 * np.eye(2)
        + _SATURATION_VARIANCE * np.array(_SATURATION_COVARIANCE)
    )
    offset, precision = chroma - np.median(samples, axis=0), np.linalg.inv(covariance).astype(np.float32)
    distance: Array = np.sqrt(((offset @ precision) * offset).sum(-1))
    return smoothstep(*_MAHALANOBIS_RANGE, distance)


def _measure_texture(log_luminance: Array, texel_size_metres: float) -> Array:
    """Return the local root mean square of the high frequencies of `log_luminance`."""
    high_pass = log_luminance - blur_gaussian(log_luminance, _HIGH_PASS_SIGMA_METRES / texel_size_metres)
    return np.sqrt(blur_gaussian(high_pass**2, _TEXTURE_SIGMA_METRES / texel_size_metres))
