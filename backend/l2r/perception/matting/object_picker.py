"""Selection of the whole objects under a click or a stroke, by prompting SAM 2.1."""

from collections.abc import MutableMapping
from typing import NamedTuple

import cv2
import numpy as np

from ...core.types import Array
from ..detection.box import Box
from ..detection.landmarks import OUTLINE, Face
from .masks import dilate_mask, open_mask
from .segmenter import Prompt, Segmenter

_ALPHA_TOLERANCE = 0.1  # a pixel that is nearer than this to the requested alpha needs no change
_MAX_PROMPT_COUNT = 5  # for one stroke
# In pixels of the segmenter's masks.
_SLIVER_RADIUS = 2  # a thinner difference between an object and the matte is a disagreement about their outline
_SEED_RADIUS = 6

# SAM predicts a far lower IoU for a whole than for its parts, so candidates are judged by their stability instead.
_STABILITY_LOGIT, _MIN_STABILITY = 1.0, 0.6  # the ratio of a mask's areas at the thresholds of plus and minus this
_MIN_CROSSING_DEPTH = 0.3  # of an object's inradius
_MIN_CROSSING_FRACTION, _MIN_DELIBERATE_FRACTION = 0.5, 0.9  # of a dragged stroke's points
# Scenery runs along this much of the photo's perimeter, or along less of it if it also wraps round the person.
_SCENERY_BORDER_CONTACT, _WRAPPING_BORDER_CONTACT = 0.35, 0.03
_MIN_WRAPPED_AREA = 0.1  # of the object's area: the part of the matte in its convex hull
_MAX_FACE_OVERLAP = 0.3
_MAX_TORSO_AREA = 0.3  # of the matte; a larger object whose convex hull covers the chest is the body
_CHEST_OFFSET = 1.6  # face lengths below the face's centre
_MAX_VETO_OVERLAP = 0.01  # of an object's area


class Stroke(NamedTuple):
    """The centre line of a stroke, or the one point of a click."""

    points: Array  # [count, 2]: (x, y) in the photo's pixels, densely sampled
    is_removal: bool
    is_painted: bool = False  # a brush may only be retouching the outline, so it must reach well into an object


class ObjectCutOffError(Exception):
    """An object reaches a side of the segmenter's region that is not a side of the photo."""


class ObjectPicker:
    """Finds the pixels that one `stroke` changes. All masks and images have the `mask_shape` of `segmenter`.

    `alpha` is the current matte, and `veto` marks pixels that the user has painted with the opposite colour.
    """

    def __init__(
        self, segmenter: Segmenter, photo_box: Box, stroke: Stroke, alpha: Array, veto: Array, face: Face
    ) -> None:
        self._segmenter, self._photo_box, self._stroke, self._veto = segmenter, photo_box, stroke, veto
        self._body = alpha > 0.5
        self._changeable = alpha > _ALPHA_TOLERANCE if stroke.is_removal else alpha < 1 - _ALPHA_TOLERANCE
        self._face = face
        self._face_mask = segmenter.region.transform_face(face, alpha.shape).draw_mask(OUTLINE, alpha.shape) > 0
        self._columns, self._rows = self._locate_points(stroke.points).T

    def pick_objects(self, candidate_cache: MutableMapping[object, list[Array]]) -> Array:
        """Return the boolean mask of the objects' pixels that have to change. It may raise ObjectCutOffError."""
        picked = np.zeros_like(self._changeable)
        pending = self._changeable.copy()
        for _ in range(_MAX_PROMPT_COUNT):
            depths = _compute_depth(pending)[self._rows, self._columns]
            if not depths.any():
                break
            indices = np.flatnonzero(depths >= depths.max() / 2)
            seed_index = int(indices[len(indices) // 2])
            seed = np.zeros_like(picked)
            seed[self._rows[seed_index], self._columns[seed_index]] = True
            seed = dilate_mask(seed, _SEED_RADIUS)
            point = self._stroke.points[seed_index]
            if (key := (self._segmenter.region, *point)) not in candidate_cache:
                candidate_cache[key] = self._list_candidates(point, seed)
            candidates = candidate_cache[key]
            change = self._choose_change(candidates, seed)
            picked |= change
            is_rejected = candidates and not change.any()
            pending &= ~dilate_mask(seed | (candidates[-1] if is_rejected else change), 2 * _SLIVER_RADIUS)
        return picked

    def _list_candidates(self, point: Array, seed: Array) -> list[Array]:
        """Return the plausible objects at `point`, largest first."""
        prediction = self._segmenter.predict_masks(Prompt(foreground_points=[point]))
        best_iou, candidates = prediction.predicted_ious.max(), []
        for logits, iou in zip(prediction.logits, prediction.predicted_ious, strict=True):
            is_stable = (logits > _STABILITY_LOGIT).sum() > _MIN_STABILITY * (logits > -_STABILITY_LOGIT).sum()
            if iou == best_iou or is_stable:
                candidates.append(self._segmenter.upsample_logits(logits) > 0)
        return sorted((mask for mask in candidates if mask[seed].any()), key=np.count_nonzero, reverse=True)

    def _choose_change(self, candidates: list[Array], seed: Array) -> Array:
        """Return the change for the largest acceptable candidate. Scenery is added only as a deliberate last resort."""
        scenery_change = np.zeros_like(seed)
        for candidate in candidates:
            change = self._extract_change(candidate, seed)
            if not change.any() or not self._is_allowed(change):
                continue
            sides = zip(_list_sides(change), self._segmenter.region, self._photo_box, strict=True)
            if any(pixels.any() and side != photo_side for pixels, side, photo_side in sides):
                raise ObjectCutOffError
            is_deliberate = self._compute_dragged_fraction(change | seed) >= _MIN_DELIBERATE_FRACTION
            if not self._stroke.is_removal and self._is_scenery(change, is_deliberate):
                scenery_change = change if is_deliberate else scenery_change
            elif is_deliberate or self._is_crossed(change):
                return change
        return scenery_change

    def _extract_change(self, candidate: Array, seed: Array) -> Array:
        """Return the changeable pixels of `candidate`; only those connected to `seed` if most of it is right."""
        change = candidate & self._changeable
        if change.sum() > candidate.sum() / 2:
            return change
        core = open_mask(change, _SLIVER_RADIUS)
        labels = cv2.connectedComponents(core.astype(np.uint8))[1]
        connected = np.isin(labels, labels[seed & core])
        return np.asarray(change & dilate_mask(connected | seed, 2 * _SLIVER_RADIUS))

    def _is_allowed(self, change: Array) -> bool:
        if (change & self._veto).sum() > _MAX_VETO_OVERLAP * change.sum():
            return False
        if not self._stroke.is_removal:
            return True
        column, row = self._locate_points(self._face.centre + np.array([0, _CHEST_OFFSET * self._face.size]))
        is_torso = _fill_convex_hull(change)[row, column] and change.sum() > _MAX_TORSO_AREA * self._body.sum()
        return not is_torso and change[self._face_mask].sum() <= _MAX_FACE_OVERLAP * self._face_mask.sum()

    def _is_scenery(self, change: Array, is_deliberate: bool) -> bool:
        wrapped_area = (_fill_convex_hull(change) & self._body).sum()
        is_wrapping = not is_deliberate and wrapped_area > _MIN_WRAPPED_AREA * change.sum()
        border_contact = np.concatenate(_list_sides(change)).mean()
        return bool(border_contact > (_WRAPPING_BORDER_CONTACT if is_wrapping else _SCENERY_BORDER_CONTACT))

    def _is_crossed(self, change: Array) -> bool:
        depth = _compute_depth(change)
        is_deep = depth[self._rows, self._columns].max() >= _MIN_CROSSING_DEPTH * depth.max()
        return is_deep or self._compute_dragged_fraction(change) >= _MIN_CROSSING_FRACTION

    def _compute_dragged_fraction(self, mask: Array) -> float:
        """Return the fraction of a click's or a dragged stroke's points that are in `mask`, and 0 for paint."""
        return 0.0 if self._stroke.is_painted else float(mask[self._rows, self._columns].mean())

    def _locate_points(self, points: Array) -> Array:
        """Return the (column, row) of the mask's pixels that are nearest to `points` [..., 2]."""
        height, width = self._body.shape
        return np.asarray(self._segmenter.to_mask_pixels(points).astype(int).clip(0, [width - 1, height - 1]))


def _list_sides(mask: Array) -> list[Array]:
    """Return the outermost pixels in the order of a box's fields: left, top, right, bottom."""
    return [mask[:, 0], mask[0], mask[:, -1], mask[-1]]


def _fill_convex_hull(mask: Array) -> Array:
    pixels = mask.astype(np.uint8)
    return cv2.fillConvexPoly(pixels, cv2.convexHull(cv2.findNonZero(pixels)), (1,)) > 0


def _compute_depth(mask: Array) -> Array:
    """Return each pixel's distance to the outline of `mask` or the image's border, and 0 outside."""
    return cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
