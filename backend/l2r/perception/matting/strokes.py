"""Conversion of the user's corrections and painted pixels to strokes in an upright photo."""

import cv2
import numpy as np

from ...core.types import Array
from ...imaging.filters import blur_gaussian, resize_image
from ..selection import Correction
from .object_picker import Stroke

_SAMPLE_SPACING = 0.004  # of the photo's sides
_MAX_PAINTED_STROKE_COUNT = 16  # of each colour; the smaller ones change only their own pixels
_RIDGE_FRACTION = 0.6  # of a painted stroke's inradius: the distance from its edge at which its centre line starts
_ANTIALIASING_SIGMA_PIXELS = 0.7


def trace_correction(correction: Correction, quarter_turns: int, shape: tuple[int, ...]) -> Stroke:
    """Return `correction` in the photo of `shape`, which was rotated anticlockwise by `quarter_turns`."""
    uvs = np.array(correction.points, float)
    for _ in range(quarter_turns):
        uvs = np.column_stack([uvs[:, 1], 1 - uvs[:, 0]])
    lengths = np.append(0, np.linalg.norm(np.diff(uvs, axis=0), axis=1).cumsum())
    samples = np.linspace(0, lengths[-1], int(lengths[-1] / _SAMPLE_SPACING) + 1)
    points = np.column_stack([np.interp(samples, lengths, values) for values in uvs.T])
    return Stroke(points * [shape[1], shape[0]], correction.is_removal)


def trace_paint(paint: Array, shape: tuple[int, ...]) -> list[Stroke]:
    """Return the centre line of each connected area of `paint` (1 keeps, -1 removes) in a photo of `shape`."""
    strokes, scale = [], np.divide(shape[:2], paint.shape)[::-1]
    for is_removal in (False, True):
        painted = (paint < 0 if is_removal else paint > 0).astype(np.uint8)
        depth = cv2.distanceTransform(np.pad(painted, 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
        is_ridge = depth >= cv2.dilate(depth, np.ones((3, 3), np.uint8)) - 0.5
        _, labels, stats, _ = cv2.connectedComponentsWithStats(painted)
        largest_labels = 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")[:_MAX_PAINTED_STROKE_COUNT]
        for label in sorted(largest_labels):
            component = labels == label
            rows, columns = np.nonzero(component & is_ridge & (depth >= _RIDGE_FRACTION * depth[component].max()))
            strokes.append(Stroke((np.column_stack([columns, rows]) + 0.5) * scale, is_removal, is_painted=True))
    return strokes


def apply_paint(alpha: Array, paint: Array) -> Array:
    """Return `alpha` with antialiased `paint`, of any resolution, over it: 1 keeps and -1 removes."""
    smooth_paint = blur_gaussian(resize_image(paint, alpha.shape), _ANTIALIASING_SIGMA_PIXELS)
    return np.asarray((alpha + np.abs(smooth_paint) * ((smooth_paint > 0) - alpha)).clip(0, 1))
