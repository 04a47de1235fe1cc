"""Morphology and connected components of boolean masks [height, width]."""

import cv2
import numpy as np

from ...core.types import Array

_CONTACT_PIXELS = 4  # one pixel of SAM's logits


def dilate_mask(mask: Array, radius: int) -> Array:
    """Return `mask` grown by `radius` pixels."""
    return cv2.dilate(mask.astype(np.uint8), _create_disc(radius)) > 0


def close_mask(mask: Array, radius: int) -> Array:
    """Return `mask` with the gaps filled that a disc of `radius` pixels does not fit into."""
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, _create_disc(radius)) > 0


def open_mask(mask: Array, radius: int) -> Array:
    """Return `mask` without the parts that a disc of `radius` pixels does not fit into."""
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, _create_disc(radius)) > 0


def list_components(mask: Array, min_area: float = 0) -> list[Array]:
    """Return the connected components of `mask` that have more than `min_area` pixels, largest first."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
    areas = stats[:, cv2.CC_STAT_AREA]
    return [labels == label for label in np.argsort(-areas) if label and areas[label] > min_area]


def compute_contact(part: Array, whole: Array) -> float:
    """Return the fraction of the outline of `part`, inside the image, that touches `whole`."""
    outline = dilate_mask(part, _CONTACT_PIXELS) & ~part
    return float(dilate_mask(whole, _CONTACT_PIXELS)[outline].sum() / max(outline.sum(), 1))


def find_innermost_point(mask: Array) -> Array:
    """Return the point (x, y) of `mask` that is farthest from its outline and from the image's border."""
    distance = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    row, column = np.unravel_index(distance.argmax(), distance.shape)
    return np.array([column + 0.5, row + 0.5])


def _create_disc(radius: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
