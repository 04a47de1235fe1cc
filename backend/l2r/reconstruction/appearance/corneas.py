"""Locating the corneas, which reflect catchlights."""

import numpy as np
import torch

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.colour import compute_luminance
from ...imaging.filters import blur_gaussian, compute_signed_distance
from ...perception.detection.landmarks import LEFT_EYE, RIGHT_EYE, Face
from ...rendering.material import Corneas

_IRIS_RADIUS_METRES, _CORNEA_RADIUS_METRES = 0.0058, 0.0078  # the second is the radius of curvature
_IRIS_CORE_FRACTION = 0.7  # of its radius, within which the coverage is 1
_EYE_MARGIN_TEXELS = 3
_PUPIL_SIGMA_METRES, _PUPIL_LUMINANCE_OFFSET = 0.002, 0.01

_IRIS_LUMINANCE_QUANTILE = 0.6  # luminance above twice this quantile of the iris is the photo's catchlight
_RETAINED_CATCHLIGHT_FRACTION = 0.35  # so that the eyes have a catchlight under any light

_LID_CENTRES = 4, 12  # indices into an eye's contour
_NARROW_GAP_METRES, _WIDE_GAP_METRES = (0.003, 0.006), (0.008, 0.0095)  # between the lids
_SCLERA_LUMINANCE_QUANTILE = 0.7
_SCLERA_LOG_BLUE_RATIO = 0.1, 0.22  # of blue to red, relative to the skin
_WEIGHT_EPSILON, _COLOUR_EPSILON = 1e-12, 1e-6


def find_corneas(
    albedo: Array, face: Face, occlusion: Array, texel_size: float, device: torch.device
) -> tuple[Corneas, Array]:
    """Return the corneas of the open eyes, and a copy of `albedo` in which the photo's catchlights are attenuated.

    `albedo` [height, width, 3] is relative to the skin's. An eye is hidden where the mask `occlusion` is 1.
    """
    luminance, albedo = compute_luminance(albedo), albedo.copy()
    texel_indices, normals, coverage = [], [], []
    for contour in (LEFT_EYE, RIGHT_EYE):
        start = face.landmarks[contour, :2].min(0).astype(int) - _EYE_MARGIN_TEXELS
        stop = face.landmarks[contour, :2].max(0).astype(int) + _EYE_MARGIN_TEXELS + 1
        if (start < 0).any() or (stop > luminance.shape[::-1]).any():
            continue
        box = slice(start[1], stop[1]), slice(start[0], stop[0])
        eye_mask = Face(face.landmarks - [*start, 0]).draw_mask(contour, luminance[box].shape) > 0
        eye_inset = compute_signed_distance(eye_mask).clip(0)
        x, y = _compute_pupil_offsets(luminance[box], eye_inset, texel_size)
        iris_mask = smoothstep(_IRIS_RADIUS_METRES, _IRIS_CORE_FRACTION * _IRIS_RADIUS_METRES, np.hypot(x, y))
        iris_mask *= eye_inset.clip(0, 1) * (1 - occlusion[box])
        lower_lid, upper_lid = (face.landmarks[contour[index]] for index in _LID_CENTRES)
        iris_mask *= _estimate_eye_openness(albedo[box][eye_mask], np.linalg.norm(lower_lid - upper_lid) * texel_size)
        if not (in_iris := iris_mask > 0).any():
            continue

        iris_luminance = np.quantile(luminance[box][in_iris], _IRIS_LUMINANCE_QUANTILE)
        catchlight_fraction = (1 - 2 * iris_luminance / (luminance[box] + _COLOUR_EPSILON)).clip(0)
        albedo[box] *= (1 - (1 - _RETAINED_CATCHLIGHT_FRACTION) * catchlight_fraction * iris_mask)[..., None]

        normal_x, normal_y = x[in_iris] / _CORNEA_RADIUS_METRES, y[in_iris] / _CORNEA_RADIUS_METRES
        normals.append(np.stack([normal_x, normal_y, np.sqrt(1 - normal_x * normal_x - normal_y * normal_y)]))
        rows, columns = np.nonzero(in_iris)
        texel_indices.append((rows + start[1]) * luminance.shape[1] + columns + start[0])
        coverage.append(iris_mask[in_iris])
    corneas = Corneas(
        torch.tensor(np.concatenate([[], *texel_indices]), dtype=torch.long, device=device),
        torch.tensor(np.hstack([np.zeros((3, 0)), *normals]), dtype=torch.float32, device=device),
        torch.tensor(np.concatenate([[], *coverage]), dtype=torch.float32, device=device),
        blur_radians=texel_size / _CORNEA_RADIUS_METRES,
    )
    return corneas, albedo


def _compute_pupil_offsets(luminance: Array, eye_inset: Array, texel_size: float) -> tuple[Array, Array]:
    """Return every texel's offset right and up, in metres, from the centroid of the dark part of the eye."""
    rows, columns = np.indices(luminance.shape)
    smooth_luminance = blur_gaussian(luminance, _PUPIL_SIGMA_METRES / texel_size)
    darkness = eye_inset / (smooth_luminance + _PUPIL_LUMINANCE_OFFSET) ** 2 + _WEIGHT_EPSILON
    pupil_column, pupil_row = np.average(columns, weights=darkness), np.average(rows, weights=darkness)
    return np.asarray((columns - pupil_column) * texel_size), np.asarray((pupil_row - rows) * texel_size)


def _estimate_eye_openness(eye_colours: Array, gap_metres: Array) -> Array:
    """Return a scalar in 0..1, from the colours [count, 3] and the gap between the lids.

    The landmarks of a closed eye have a narrow gap, so a narrow eye must also show a sclera that is bluer than skin.
    """
    if not len(eye_colours):
        return np.zeros(())
    luminance = compute_luminance(eye_colours)
    is_sclera = luminance >= np.quantile(luminance, _SCLERA_LUMINANCE_QUANTILE)
    red, _, blue = eye_colours[is_sclera].mean(0) + _COLOUR_EPSILON
    sclera_weight = smoothstep(*_SCLERA_LOG_BLUE_RATIO, np.log(blue / red))
    confidence = np.maximum(smoothstep(*_WIDE_GAP_METRES, gap_metres), sclera_weight)
    return np.asarray(smoothstep(*_NARROW_GAP_METRES, gap_metres) * confidence)
