"""Adding what a person wears and holds to the mask of their body, as whole objects.

Masks and maps have the segmenter's `mask_shape`. `evidence` is the logit that a pixel belongs to the person.
"""

import math
from functools import cached_property

import numpy as np

from ...core.types import Array
from ..detection.box import Box
from ..detection.pose import HANDS, estimate_pose
from ..people import Person
from .masks import close_mask, compute_contact, dilate_mask, find_innermost_point, list_components, open_mask
from .segmenter import Prompt, Segmenter
from .semantic import CONFIDENT_PROBABILITY

_MAX_LIMB_COUNT, _MAX_DETECTED_COUNT, _MAX_PROMPT_COUNT = 6, 5, 5
_LIMB_SEED_RADIUS = 7  # pixels; the semantic map spills this far over the body's outline
_MIN_LIMB_PROBABILITY = 0.55
_SEED_RADIUS = 3  # pixels; thinner evidence is the uncertainty of the body's outline
_SEAM_RADIUS = 4  # pixels between an object's mask and the body's
_MIN_PREDICTED_IOU = 0.5
_MAX_HAND_DISTANCE = 0.2  # face lengths from a hand's joint to what it holds
# Areas, as fractions of the body's.
_MIN_SEED_AREA, _MAX_OBJECT_AREA, _MAX_HOLE_AREA = 0.001, 0.7, 0.25
# Fractions of an object's outline that touch the person.
_MIN_CONTACT, _MIN_ENCLOSED_CONTACT = 0.15, 0.6
# Logits that are added to an object's evidence.
_PROTRUSION_LOGIT = -2.2  # if it barely touches the person, falling to 0 if they surround it
_AREA_LOGIT = -6.0  # times its area: the larger it is, the more likely it is furniture or machinery
_DETECTION_LOGIT = 2.0  # if the detector names it
_HAND_LOGIT = 1.8  # if a hand is on it
_HOLE_LOGIT = 1.5  # if it is enclosed


class AttachmentSearch:
    """Grows `mask`, which starts as the `body` of `person`, inside the pixels that are `is_available`."""

    def __init__(self, segmenter: Segmenter, person: Person, body: Array, evidence: Array, is_available: Array) -> None:
        self._segmenter, self._person, self._body = segmenter, person, body
        self._evidence, self._is_available = evidence, is_available
        self._body_area = max(int(body.sum()), 1)
        self.mask = body.copy()

    def add_limbs(self, probability: Array) -> None:
        """Add the objects beside the mask that are a person or their clothes, by their mean semantic `probability`."""
        candidates = (probability > CONFIDENT_PROBABILITY) & self._is_available
        for _ in range(_MAX_LIMB_COUNT):
            seeds = self._list_seeds(open_mask(candidates & ~self.mask, _LIMB_SEED_RADIUS))
            seed = next((seed for seed in seeds if compute_contact(dilate_mask(seed, _SEAM_RADIUS), self.mask)), None)
            if seed is None:
                return
            parts = (part for part in self._list_parts(seed) if probability[part].mean() > _MIN_LIMB_PROBABILITY)
            if (part := next(parts, None)) is None:
                candidates &= ~seed
            else:
                self._attach_part(part)

    def add_detected_objects(self, boxes: list[Box]) -> None:
        """Add those of the portable objects in `boxes` that the person wears or holds."""
        for box in boxes[:_MAX_DETECTED_COUNT]:
            part = self._select_unassigned(self._segmenter.predict_masks(Prompt(box)).logits[0])
            if 0 < self._measure_area(part) < _MAX_OBJECT_AREA and (
                self._compute_logit(part) + _DETECTION_LOGIT > 0 or self._is_held(part)
            ):
                self._attach_part(part)

    def add_evident_objects(self) -> None:
        """Prompt where there is evidence beside the mask, and add the objects found there that have enough of it."""
        seeds = open_mask((self._evidence > 0) & ~self.mask & self._is_available, _SEED_RADIUS)
        regions = [region for region in self._list_seeds(seeds) if compute_contact(region, self.mask)]
        prompt_count = 0
        for region in regions:
            area_logit = _AREA_LOGIT * self._measure_area(region)  # an object may be one of many in its region
            seed: Array | None = region
            while seed is not None and prompt_count < _MAX_PROMPT_COUNT and self._add_seeded_object(seed, area_logit):
                prompt_count += 1
                seed = next(iter(self._list_seeds(open_mask(seed & ~self.mask, _SEED_RADIUS))), None)
            prompt_count += seed is not None

    def fill_holes(self) -> None:
        """Fill every enclosed region that has evidence. A real gap, such as the one under an arm, has none."""
        for hole in list_components(~self.mask):
            is_enclosed = not (hole[0].any() or hole[:, 0].any() or hole[:, -1].any())  # the bottom edge cuts a torso
            area = self._measure_area(hole)
            if is_enclosed and area < _MAX_HOLE_AREA:
                logit = np.median(self._evidence[hole]) + _HOLE_LOGIT + _AREA_LOGIT * area
                self.mask |= hole & self._is_available & (logit > 0)

    def _add_seeded_object(self, seed: Array, prior_logit: float) -> bool:
        """Add the largest object in the middle of `seed` that belongs to the person; return whether there is one."""
        parts = self._list_parts(seed)
        if compute_contact(seed, self.mask) > _MIN_ENCLOSED_CONTACT:
            parts.append(seed)
        for part in parts:
            if np.median(self._evidence[part]) > 0:
                logit = self._compute_logit(part) + min(prior_logit, _AREA_LOGIT * self._measure_area(part))
                if logit > 0 or (logit + _HAND_LOGIT > 0 and self._is_held(part)):
                    self._attach_part(part)
                    return True
        return False

    def _list_parts(self, seed: Array) -> list[Array]:
        """Return what is outside the mask of the objects in the middle of `seed`, largest first."""
        point = find_innermost_point(seed)
        column, row = point.astype(int)
        prediction = self._segmenter.predict_masks(Prompt(foreground_points=[self._segmenter.to_photo_pixels(point)]))
        candidates = prediction.logits[1:][prediction.predicted_ious[1:] > _MIN_PREDICTED_IOU]
        parts = (part for part in map(self._select_unassigned, candidates) if part[row, column])
        return sorted(parts, key=np.count_nonzero, reverse=True)

    def _select_unassigned(self, logits: Array) -> Array:
        return open_mask((self._segmenter.upsample_logits(logits) > 0) & ~self.mask & self._is_available, 1)

    def _list_seeds(self, mask: Array) -> list[Array]:
        return list_components(mask, _MIN_SEED_AREA * self._body_area)

    def _measure_area(self, part: Array) -> float:
        return int(np.count_nonzero(part)) / self._body_area

    def _compute_logit(self, part: Array) -> float:
        contact = compute_contact(part, self.mask)
        if contact < _MIN_CONTACT:
            return -math.inf
        return float(np.median(self._evidence[part])) + _PROTRUSION_LOGIT * (1 - contact)

    def _is_held(self, part: Array) -> bool:
        return bool((dilate_mask(part, _SEAM_RADIUS) & self._hand_mask).any())

    def _attach_part(self, part: Array) -> None:
        closed = close_mask(self.mask | part, _SEAM_RADIUS) & dilate_mask(part, 2 * _SEAM_RADIUS)
        self.mask |= closed & self._is_available

    @cached_property
    def _hand_mask(self) -> Array:
        """The body near the visible joints of the hands."""
        image, shape = self._segmenter.image, self._segmenter.mask_shape
        face = self._segmenter.region.transform_face(self._person.face, image.shape)
        scale = max(shape) / max(image.shape)
        rows, columns = np.ogrid[: shape[0], : shape[1]]
        pose, is_near_joint = estimate_pose(image, face), np.zeros(shape, bool)
        for x, y in pose.joints[HANDS][pose.visibility_logits[HANDS] > 0] * scale:
            is_near_joint |= (columns - x) ** 2 + (rows - y) ** 2 < (_MAX_HAND_DISTANCE * face.size * scale) ** 2
        return np.asarray(is_near_joint & dilate_mask(self._body, _SEAM_RADIUS))
