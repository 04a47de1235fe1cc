"""Alpha labels for portraits on a plain backdrop: a segmentation mask, then closed-form matting (Levin et al. 2008)."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.filters import blur_gaussian, compute_local_mean, compute_signed_distance, resize_image, scale_shape
from ...imaging.solvers import solve_positive_definite
from ...perception.detection.selfie import predict_person_masks

# Lengths are fractions of the image's longer side.
_INNER_BAND_WIDTH, _OUTER_BAND_WIDTH = 0.014, 0.026
_COLOUR_WINDOW_SIGMA = 0.012
_FIELD_SIDE_PIXELS = 256

_MIN_SEPARABILITY = 0.5
_MIN_SEPARABLE_FRACTION = 0.8  # of the outline
_BLACK_POINT, _WHITE_POINT = 0.06, 0.92


def label_portrait(image: Array) -> Array | None:
    """Return alpha [height, width] for an 8-bit sRGB `image`, or None if its backdrop is not plain and distinct."""
    side = max(image.shape[:2])
    colour = image.astype(np.float32) / 255
    coarse_colour = resize_image(colour, scale_shape(image.shape, _FIELD_SIDE_PIXELS / side))
    probability = resize_image(np.mean(predict_person_masks(image), axis=0), coarse_colour.shape)
    distance = compute_signed_distance(probability > 0.5) / _FIELD_SIDE_PIXELS
    outline = np.abs(distance) < 1 / _FIELD_SIDE_PIXELS
    exterior, sigma = distance < -0.6 * _OUTER_BAND_WIDTH, _COLOUR_WINDOW_SIGMA * _FIELD_SIDE_PIXELS
    if not outline.any():
        return None
    foreground = compute_local_mean(coarse_colour, distance > 0.6 * _INNER_BAND_WIDTH, sigma)
    background = compute_local_mean(coarse_colour, exterior, sigma)
    variance = compute_local_mean(((coarse_colour - background) ** 2).sum(-1), exterior, sigma)
    contrast = ((foreground - background) ** 2).sum(-1)
    separability = contrast / (contrast + 30 * variance + 0.01)
    if np.mean(separability[outline] > _MIN_SEPARABILITY) < _MIN_SEPARABLE_FRACTION:
        return None
    fields = (resize_image(field, image.shape) for field in (distance, foreground, background, separability))
    return _solve_alpha(colour, *fields)


def _solve_alpha(colour: Array, distance: Array, foreground: Array, background: Array, separability: Array) -> Array:
    """Solve for alpha in the band round the outline. The data term follows colour where that is reliable."""
    unknown = (distance < _INNER_BAND_WIDTH) & (distance > -_OUTER_BAND_WIDTH)
    offset, axis = (colour - background)[unknown], (foreground - background)[unknown]
    contrast = (axis**2).sum(-1) + 1e-6
    projection = (offset * axis).sum(-1) / contrast
    residual = ((offset - projection.clip(0, 1.2)[:, None] * axis) ** 2).sum(-1)
    confidence = separability[unknown] * contrast / (contrast + 30 * residual)
    # Inside the mask, a colour between the two is more often a highlight on the person than translucency.
    confidence *= 1 - smoothstep(0, 0.005, distance[unknown]) * smoothstep(0.1, 0.3, projection)
    colour_weight = 0.05 * confidence**2
    mask_weight = 0.001 + 0.05 * (1 - confidence) ** 2 * smoothstep(0.003, 0.015, np.abs(distance[unknown]))
    weighted_target = colour_weight * smoothstep(0.02, 0.9, projection) + mask_weight * (distance[unknown] > 0)

    laplacian_rows = _build_matting_laplacian(colour, unknown)[unknown.ravel()]
    matrix = laplacian_rows[:, unknown.ravel()] + sparse.diags_array(colour_weight + mask_weight)
    alpha = (distance > 0).astype(np.float32)
    alpha[unknown] = solve_positive_definite(matrix, weighted_target - laplacian_rows @ (alpha * ~unknown).ravel())
    return _suppress_halo(alpha, colour)


def _build_matting_laplacian(colour: Array, unknown: Array) -> sparse.csr_array:
    """Return the Laplacian [pixels, pixels], summed over the 3 x 3 windows that contain an `unknown` pixel."""
    has_unknown = cv2.dilate(unknown.astype(np.uint8), np.ones((3, 3), np.uint8))[1:-1, 1:-1] > 0
    windows = sliding_window_view(np.arange(unknown.size, dtype=np.int32).reshape(unknown.shape), (3, 3))
    pixel_indices = windows[has_unknown].reshape(-1, 9)
    centred = colour.reshape(-1, 3)[pixel_indices].astype(np.float64)
    centred -= centred.mean(1, keepdims=True)
    transposed = centred.transpose(0, 2, 1)
    entries = np.eye(9) - 1 / 9 - centred @ np.linalg.inv(transposed @ centred + 2e-4 * np.eye(3)) @ transposed
    coordinates = np.repeat(pixel_indices, 9, axis=1).ravel(), np.tile(pixel_indices, 9).ravel()
    return sparse.csr_array((entries.ravel(), coordinates), shape=(unknown.size, unknown.size))


def _suppress_halo(alpha: Array, colour: Array) -> Array:
    """Steepen wide translucent areas over smooth parts of the image, which are solver ambiguity and not hair."""
    side, grey = max(alpha.shape), colour.mean(-1)
    high_pass = grey - blur_gaussian(grey, 0.002 * side + 0.5)
    texture = np.sqrt(blur_gaussian(high_pass**2, 0.005 * side))
    translucency = blur_gaussian(4 * alpha * (1 - alpha), 0.004 * side)
    halo = smoothstep(0.35, 0.6, translucency) * smoothstep(0.025, 0.01, texture)
    black_point, white_point = _BLACK_POINT + 0.35 * halo, _WHITE_POINT - 0.25 * halo
    return np.asarray(((alpha - black_point) / (white_point - black_point)).clip(0, 1), np.float32)
