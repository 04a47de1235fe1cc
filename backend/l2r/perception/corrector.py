"""Correction of a matte by clicks and strokes, each of which adds or removes whole objects."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np
import torch
from cachetools import LRUCache

from ..core.types import Array
from ..imaging.filters import blur_gaussian, resize_image
from .caching import cache_result
from .detection.box import Box, resample_box
from .detection.landmarks import Face
from .group import PhotoGroup
from .matting.alpha import estimate_alpha
from .matting.masks import close_mask, dilate_mask, open_mask
from .matting.matte import Matte
from .matting.object_picker import ObjectCutOffError, ObjectPicker, Stroke
from .matting.segmenter import Segmenter
from .matting.strokes import apply_paint, trace_correction, trace_paint
from .selection import Correction

# In pixels of a segmenter's masks.
_SEAM_RADIUS = 3  # a gap or a remnant beside an object is absorbed if a disc of this radius does not fit into it
_REACH_RADIUS = 9  # alpha is estimated again up to this distance from an object
_BLEND_SIGMA = 1.0
_CONTEXT_PIXELS = 16  # around that area, for the alpha network
_MAX_REMNANT_AREA = 0.25  # of a removed object; a smaller part of the matte that it alone held goes with it
_CACHE_SIZE = 64  # network outputs of each kind


class _Edit(NamedTuple):
    """The effect of one stroke."""

    stroke: Stroke
    region: Box
    change: Array  # boolean, over `region`: the pixels that were added or removed
    patch: Matte | None  # the resulting alpha round them, in the pixels of the corrector's `rgb`


class MatteCorrector:
    """Corrects the `alpha` of a person in `region` of a group's photo.

    The result has the resolution of `rgb`, the photo or a reduced copy; which objects change does not depend on that.
    The last edits and network outputs are kept, so that one more stroke costs little more than its own time.
    """

    def __init__(
        self, group: PhotoGroup, alpha: Array, face: Face, region: Box, rgb: Array, device: torch.device
    ) -> None:
        self._group, self._face, self._rgb, self._device = group, face, rgb, device
        self._region, self._photo_box = region, Box.from_image(alpha)
        self._full_alpha, self._alpha = alpha, resize_image(alpha, rgb.shape)
        self._segmenters: dict[Box, tuple[Segmenter, Array]] = {}  # with the uncorrected alpha at its resolution
        self._edits: list[_Edit] = []
        self._paint: Array | None = None
        self._alpha_cache: LRUCache[object, Array] = LRUCache(_CACHE_SIZE)
        self._candidate_cache: LRUCache[object, list[Array]] = LRUCache(_CACHE_SIZE)

    def prepare_segmenters(self) -> None:
        """Compute the embeddings now, instead of when a stroke first needs them."""
        for region in (self._region, self._photo_box):
            self._get_segmenter(region)

    def correct_alpha(self, paint: Array | None, corrections: Sequence[Correction]) -> Array:
        """Apply `corrections`, then the objects under `paint` (upright; 1 keeps, -1 removes), then `paint` itself."""
        shape = self._photo_box.shape
        strokes = [trace_correction(correction, self._group.quarter_turns, shape) for correction in corrections]
        strokes += [] if paint is None else trace_paint(paint, shape)
        is_same_paint = paint is not None and self._paint is not None and np.array_equal(paint, self._paint)
        previous_edits = [edit for edit in self._edits if is_same_paint or not edit.stroke.is_painted]
        self._edits, self._paint, alpha = [], paint, self._alpha.copy()
        for index, stroke in enumerate(strokes):
            if index < len(previous_edits) and _is_same_stroke(previous_edits[index].stroke, stroke):
                edit = previous_edits[index]
            else:
                edit, previous_edits = self._compute_edit(stroke, alpha), []
            self._edits.append(edit)
            if edit.patch:
                alpha[edit.patch.box.slices] = edit.patch.alpha
        return alpha if paint is None else apply_paint(alpha, paint)

    def _get_segmenter(self, region: Box) -> tuple[Segmenter, Array]:
        if region not in self._segmenters:
            segmenter = self._group.create_segmenter(region)
            self._segmenters[region] = segmenter, resize_image(self._full_alpha[region.slices], segmenter.mask_shape)
        return self._segmenters[region]

    def _compute_edit(self, stroke: Stroke, alpha: Array) -> _Edit:
        """Pick objects in the person's region, or in the whole photo if the stroke or an object leaves that."""
        if all(map(self._region.contains_point, stroke.points)):
            with suppress(ObjectCutOffError):
                return self._compute_edit_in_region(stroke, alpha, self._region)
        return self._compute_edit_in_region(stroke, alpha, self._photo_box)

    def _compute_edit_in_region(self, stroke: Stroke, alpha: Array, region: Box) -> _Edit:
        segmenter, coarse_alpha = self._get_segmenter(region)
        for edit in self._edits:
            is_changed = region.paste_image(edit.change.astype(np.uint8), edit.region, coarse_alpha.shape) > 0
            coarse_alpha = np.where(is_changed, np.float32(not edit.stroke.is_removal), coarse_alpha)
        veto = np.zeros(coarse_alpha.shape, bool)
        if self._paint is not None and stroke.is_painted:
            paint = resample_box(self._paint, self._photo_box, region, veto.shape)
            veto = paint > 0.5 if stroke.is_removal else paint < -0.5
        picker = ObjectPicker(segmenter, self._photo_box, stroke, coarse_alpha, veto, self._face)
        change = picker.pick_objects(self._candidate_cache)
        if not change.any():
            return _Edit(stroke, region, change, None)
        body = coarse_alpha > 0.5
        change = self._absorb_remnants(body, change, region) if stroke.is_removal else _absorb_gaps(body, change)
        return _Edit(stroke, region, change, self._estimate_patch(alpha, region, body, change, stroke.is_removal))

    def _absorb_remnants(self, body: Array, removed: Array, region: Box) -> Array:
        """Extend `removed` over the slivers and the small islands of `body` that it leaves behind."""
        remainder, vicinity = body & ~removed, dilate_mask(removed, 2 * _SEAM_RADIUS)
        removed = removed | (vicinity & ~dilate_mask(open_mask(remainder, _SEAM_RADIUS), 1))
        _, labels, stats, _ = cv2.connectedComponentsWithStats((body & ~removed).astype(np.uint8))
        areas = stats[:, cv2.CC_STAT_AREA]
        is_remnant = np.isin(np.arange(len(areas)), labels[dilate_mask(removed, 1)])
        is_remnant &= areas < _MAX_REMNANT_AREA * (removed & body).sum()
        column, row = region.transform_face(self._face, body.shape).centre.astype(int)
        is_remnant[[0, labels[np.clip(row, 0, len(labels) - 1), np.clip(column, 0, labels.shape[1] - 1)]]] = False
        return np.asarray(removed | is_remnant.take(labels.astype(np.intp)))

    def _estimate_patch(self, alpha: Array, region: Box, body: Array, change: Array, is_removal: bool) -> Matte:
        """Return `alpha` round `change`. A removal never raises it, and an addition never lowers it."""
        bounds = Box.from_image(change).crop_to_mask(change, _REACH_RADIUS + _CONTEXT_PIXELS)
        box = Box.from_image(alpha).map_box(region.map_box(bounds, change.shape), self._photo_box.shape)
        mask = (body & ~change if is_removal else body | change)[bounds.slices]
        if (key := (box, mask.shape, np.packbits(mask).tobytes())) not in self._alpha_cache:
            self._alpha_cache[key] = estimate_alpha(self._rgb[box.slices], mask, self._device)
        old_alpha, new_alpha = alpha[box.slices], self._alpha_cache[key]
        new_alpha = np.minimum(old_alpha, new_alpha) if is_removal else np.maximum(old_alpha, new_alpha)
        weight = resize_image(blur_gaussian(dilate_mask(change[bounds.slices], _REACH_RADIUS), _BLEND_SIGMA), box.shape)
        return Matte(box, np.where(weight > 0.99, new_alpha, old_alpha + weight * (new_alpha - old_alpha)))


def correct_matte(
    group: PhotoGroup, alpha: Array, face: Face, region: Box, corrections: Sequence[Correction], device: torch.device
) -> Array:
    """Return `alpha` with the photo's painted strokes and `corrections`, at full resolution. It is cached on disk."""
    photo = group.photo

    def compute_arrays() -> dict[str, Array]:
        corrector = MatteCorrector(group, alpha, face, region, photo.rgb, device)
        corrected = corrector.correct_alpha(photo.strokes, corrections)
        box = Box.from_image(alpha).crop_to_mask(corrected != alpha, 1)
        return {"box": np.array(box), "alpha": corrected[box.slices].astype(np.float16)}

    inputs = [photo.rgb, photo.strokes, alpha, face.landmarks, region, corrections, group.quarter_turns, device.type]
    arrays, corrected_alpha = cache_result("corrected matte", inputs, compute_arrays), alpha.copy()
    corrected_alpha[Box(*arrays["box"].tolist()).slices] = arrays["alpha"]
    return corrected_alpha


def _absorb_gaps(body: Array, added: Array) -> Array:
    """Extend `added` over the seam between it and `body`."""
    seam = dilate_mask(added, 2 * _SEAM_RADIUS) & dilate_mask(body, 2 * _SEAM_RADIUS)
    return np.asarray(added | (close_mask(body | added, _SEAM_RADIUS) & seam))


def _is_same_stroke(first: Stroke, second: Stroke) -> bool:
    return first[1:] == second[1:] and np.array_equal(first.points, second.points)
