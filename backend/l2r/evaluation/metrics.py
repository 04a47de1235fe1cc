"""Full-reference image metrics. Images are [height, width, 4], linear, with straight alpha.

Only the person's pixels count. A single photo determines neither the exposure nor the exact pivot of an orbit, so an
image is corrected by one gain and, at a novel view, one translation. Colour is never corrected.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy import ndimage, optimize
from skimage.metrics import structural_similarity

from l2r_models.perceptual import PerceptualDistance

from ..core.types import Array
from ..imaging.colour import linear_to_srgb_bytes
from ..imaging.filters import blur_gaussian
from ..perception.detection.faces import detect_faces
from ..perception.detection.landmarks import LEFT_EYE, RIGHT_EYE
from .cases import OPAQUE_ALPHA

_BACKGROUND_GREY = 0.18  # linear
_ROWS_PER_EROSION_PIXEL = 256
_MSE_EPSILON = 1e-10  # limits the PSNR to 100 dB
_MAX_GAIN_STOPS, _GAIN_TOLERANCE_STOPS = 3, 0.01
# Registration correlates band-pass filtered images. Lengths are fractions of the image's longer side.
_MAX_SHIFT_FRACTION = 0.047
_FINE_SIGMA_FRACTION, _COARSE_SIGMA_FRACTION = 1 / 256, 1 / 64
_REGISTRATION_GAMMA = 0.45


@dataclass(frozen=True)
class Score:
    """The metrics of one image. The field names are keys of scores.json."""

    psnr: float  # dB
    psnr_no_gain: float  # dB
    ssim: float
    perceptual: float
    landmarks: float | None  # mean error in per cent of the interocular distance; None if either image has no face


def composite_over_grey(rgba: Array, gain_stops: float = 0) -> Array:
    """Return 8-bit sRGB [..., 3] of `rgba` [..., 4] over middle grey."""
    return linear_to_srgb_bytes(_BACKGROUND_GREY + (rgba[..., :3] * 2**gain_stops - _BACKGROUND_GREY) * rgba[..., 3:])


def compute_score(
    image: Array, ground_truth: Array, is_new_view: bool, perceptual_distance: PerceptualDistance
) -> Score:
    """Score `image` after fitting its gain and, if `is_new_view`, its translation."""
    image = _register_translation(image, ground_truth) if is_new_view else image
    erosion_pixels = max(len(ground_truth) // _ROWS_PER_EROSION_PIXEL, 1)
    person_mask = ndimage.binary_erosion(ground_truth[..., 3] > OPAQUE_ALPHA, iterations=erosion_pixels, border_value=1)
    expected = composite_over_grey(ground_truth)
    person_pixels, expected_pixels = image[person_mask], expected[person_mask].astype(float)

    def compute_error_decibels(gain_stops: float) -> float:
        errors = (composite_over_grey(person_pixels, gain_stops) - expected_pixels) / 255
        return 10 * math.log10(np.square(errors).mean() + _MSE_EPSILON)

    optimum = optimize.minimize_scalar(
        compute_error_decibels, bounds=(-_MAX_GAIN_STOPS, _MAX_GAIN_STOPS), options={"xatol": _GAIN_TOLERANCE_STOPS}
    )
    gain_stops = min(0, optimum.x, key=compute_error_decibels)  # never worse than no gain
    actual = composite_over_grey(image, gain_stops)
    masked = np.where(person_mask[..., None], actual, expected)
    _, ssim_map = structural_similarity(masked, expected, channel_axis=-1, full=True)  # type: ignore[no-untyped-call]
    device = next(perceptual_distance.parameters()).device
    batches = (torch.from_numpy(srgb).to(device).permute(2, 0, 1)[None] / 127.5 - 1 for srgb in (masked, expected))
    return Score(
        psnr=-compute_error_decibels(gain_stops),
        psnr_no_gain=-compute_error_decibels(0),
        ssim=float(ssim_map[person_mask].mean()),
        perceptual=float(perceptual_distance(*batches)),
        landmarks=_compute_landmark_error(actual, expected),
    )


def _register_translation(image: Array, ground_truth: Array) -> Array:
    """Shift `image` by whole pixels to maximise the cross-correlation of its edges with the ground truth's."""
    side_pixels = max(ground_truth.shape[:2])
    max_shift = math.ceil(_MAX_SHIFT_FRACTION * side_pixels)
    padded_edges = np.pad(_extract_edges(image, side_pixels), max_shift).astype(np.float32)
    expected_edges = _extract_edges(ground_truth, side_pixels).astype(np.float32)
    correlation = cv2.matchTemplate(padded_edges, expected_edges, cv2.TM_CCORR)
    row_shift, column_shift = max_shift - np.array(np.unravel_index(correlation.argmax(), correlation.shape))
    return np.asarray(ndimage.shift(image, (row_shift, column_shift, 0), order=0, mode="nearest"))


def _extract_edges(rgba: Array, side_pixels: int) -> Array:
    """Return the difference of Gaussians [height, width] of the gamma-encoded, premultiplied grey image."""
    grey = rgba[..., :3].clip(0, 1).mean(2) ** _REGISTRATION_GAMMA * rgba[..., 3]
    fine_sigma, coarse_sigma = side_pixels * _FINE_SIGMA_FRACTION, side_pixels * _COARSE_SIGMA_FRACTION
    return np.asarray(blur_gaussian(grey, fine_sigma) - blur_gaussian(grey, coarse_sigma))


def _compute_landmark_error(actual_srgb: Array, expected_srgb: Array) -> float | None:
    detections = [detect_faces(srgb) for srgb in (actual_srgb, expected_srgb)]
    if not all(detections):
        return None
    actual, expected = (faces[0].landmarks[:, :2] for faces in detections)
    interocular_distance = np.linalg.norm(expected[LEFT_EYE].mean(0) - expected[RIGHT_EYE].mean(0))
    return float(100 * np.linalg.norm(actual - expected, axis=1).mean() / interocular_distance)
