"""Temporally coherent mattes for footage.

Keyframes are segmented. The frames between them are reached by bisection, as in hierarchical video coding: a frame's
silhouette is interpolated from two references by optical flow if that explains the frame, and is otherwise segmented
too. Alpha is then estimated from every frame's own pixels.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch

from ..core.types import Array
from ..imaging.filters import compute_signed_distance, resize_image, scale_shape
from ..io.photo import Photo
from .detection.box import Box, resample_box
from .frame_segmentation import Silhouette, segment_frame
from .matting.alpha import estimate_alpha
from .matting.masks import dilate_mask, open_mask
from .optical_flow import OpticalFlow, compute_warp_error
from .tracking.track import Track

KEYFRAME_INTERVAL = 8  # frames; a power of two
_SEGMENTATION_CACHE_SIZE, _SILHOUETTE_CACHE_SIZE, _PREVIEW_CACHE_SIZE = 16, 16, 16  # frames
_PREVIEW_SIZE = 1280  # pixels
_BOX_MARGIN = 0.1  # of the long side of a mask's bounds
_ALPHA_MARGIN = 0.06  # likewise: the room for stray hair
_ALPHA_BOX_SPACING = 16  # pixels; a box that moved by less would shift the phase of the network's strides

# Silhouettes are warped and blended as truncated signed distances, at twice the resolution of the flow.
_MASK_PIXELS, _FLOW_SCALE = 672**2, 0.5
_MAX_DISTANCE = 12  # mask pixels
_MAX_WARP_ERROR, _MAX_DISPUTED_WARP_ERROR = 20.0, 12.0  # 8-bit levels
# Radii in flow pixels. The alpha network corrects an outline that is wrong by less.
_TOLERANCE_RADIUS, _OUTLINE_RADIUS = 3, 3


class _Warp(NamedTuple):
    """A reference frame's silhouette, moved to another frame."""

    distance: Array  # in mask pixels, positive inside
    error: Array  # photometric, in 8-bit levels, at the flow's resolution


class TemporalMatte:
    """The mattes of a tracked person. A matte depends only on the footage, not on the order of requests."""

    def __init__(self, read_frame: Callable[[int], Photo], track: Track, device: torch.device) -> None:
        self._read_frame, self._track, self._device = read_frame, track, device
        self._get_segmentation = lru_cache(_SEGMENTATION_CACHE_SIZE)(self._segment_frame)
        self._get_silhouette = lru_cache(_SILHOUETTE_CACHE_SIZE)(self._compute_silhouette)
        self._get_preview = lru_cache(_PREVIEW_CACHE_SIZE)(self._read_preview)

    def compute_alpha(self, frame_index: int, is_isolated: bool = False) -> Array:
        """Return alpha [height, width] at the frame's resolution; if `is_isolated`, without using another frame."""
        silhouette = (self._get_segmentation if is_isolated else self._get_silhouette)(frame_index)
        rgb = self._read_frame(frame_index).rgb
        alpha = np.zeros(rgb.shape[:2], np.float32)
        if silhouette:
            frame_box = Box.from_image(rgb)
            box = frame_box.crop_to_lattice(
                _crop_to_silhouette(silhouette, frame_box, _ALPHA_MARGIN), _ALPHA_BOX_SPACING
            )
            shape = scale_shape(box.shape, len(silhouette.mask) / silhouette.box.shape[0])
            mask = _resample_distance(silhouette, box, shape) > 0
            face = box.transform_face(self._track.get_face(frame_index, rgb.shape[1]), shape)
            alpha[box.slices] = estimate_alpha(rgb[box.slices], mask, self._device, face)
        return alpha

    def _read_preview(self, frame_index: int) -> tuple[Array, Box]:
        """Return the frame as reduced 8-bit sRGB, and its box at full resolution."""
        photo = self._read_frame(frame_index)
        return photo.create_preview(_PREVIEW_SIZE), Box.from_image(photo.rgb)

    def _segment_frame(self, frame_index: int) -> Silhouette | None:
        if not (observation := self._track.get_observation(frame_index, self._get_preview(frame_index)[1].right)):
            return None
        silhouette = segment_frame(self._read_frame(frame_index), observation, self._device)
        return silhouette if silhouette.mask.any() else None

    def _compute_silhouette(self, frame_index: int) -> Silhouette | None:
        if not self._track.is_present[frame_index]:
            return None
        last_index, step = len(self._track) - 1, math.gcd(frame_index, KEYFRAME_INTERVAL)
        before, after = frame_index - step, min(frame_index + step, last_index)
        if before < 0 or after == frame_index:
            return self._get_segmentation(frame_index)
        is_keyframe = step == KEYFRAME_INTERVAL
        get_reference = self._get_segmentation if is_keyframe else self._get_silhouette
        references = {index: silhouette for index in (before, after) if (silhouette := get_reference(index))}
        if len(references) < 2:
            return self._get_segmentation(frame_index)

        if not is_keyframe:
            box = references[before].box.merge_box(references[after].box)
            first, second = self._warp_references(references, frame_index, box)
            if _verify_warps(first, second):
                distance = first.distance + step / (after - before) * (second.distance - first.distance)
                return self._create_silhouette(frame_index, box, distance)
        if not (own := self._get_segmentation(frame_index)):
            return None
        warps = self._warp_references(references, frame_index, own.box)
        distance = _vote_distances(_resample_distance(own, own.box, warps[0].distance.shape), warps)
        return self._create_silhouette(frame_index, own.box, distance) or own

    def _warp_references(self, references: dict[int, Silhouette], frame_index: int, box: Box) -> list[_Warp]:
        """Warp `references`, by frame index, to `box` of the frame `frame_index`."""
        mask_shape = scale_shape(box.shape, math.sqrt(_MASK_PIXELS / box.area))
        flow_shape = scale_shape(mask_shape, _FLOW_SCALE)

        def crop_preview(index: int) -> Array:
            preview, frame_box = self._get_preview(index)
            return resize_image(resample_box(preview, frame_box, box, mask_shape), flow_shape)

        target, warps = crop_preview(frame_index), []
        for index, silhouette in references.items():
            source = crop_preview(index)
            flow = OpticalFlow.from_images(source, target)
            distance = flow.warp_image(_resample_distance(silhouette, box, mask_shape))
            warps.append(_Warp(distance, compute_warp_error(flow, source, target)))
        return warps

    def _create_silhouette(self, frame_index: int, box: Box, distance: Array) -> Silhouette | None:
        """Threshold `distance`, which spans `box`, and fit the box to the result."""
        if not (distance > 0).any():
            return None
        fitted_box = _crop_to_silhouette(Silhouette(box, distance > 0), self._get_preview(frame_index)[1], _BOX_MARGIN)
        shape = scale_shape(fitted_box.shape, math.sqrt(_MASK_PIXELS / fitted_box.area))
        return Silhouette(fitted_box, _resample_field(distance, box, fitted_box, shape) > 0)


def _verify_warps(first: _Warp, second: _Warp) -> bool:
    """Return whether the warps explain the frame: either along the outline, and both where their masks disagree.

    Masks that disagree on unchanged pixels show the segmenter's indecision, which another segmentation only repeats.
    """
    first_mask, second_mask = (resize_image(warp.distance, warp.error.shape) > 0 for warp in (first, second))
    outline = dilate_mask(first_mask, _OUTLINE_RADIUS) & dilate_mask(~first_mask, _OUTLINE_RADIUS)
    is_unexplained = np.minimum(first.error, second.error) > _MAX_WARP_ERROR
    is_disputed = (first_mask ^ second_mask) & (np.maximum(first.error, second.error) > _MAX_DISPUTED_WARP_ERROR)
    return not (
        open_mask(is_disputed, _TOLERANCE_RADIUS) | (open_mask(is_unexplained, _TOLERANCE_RADIUS) & outline)
    ).any()


def _vote_distances(own_distance: Array, warps: list[_Warp]) -> Array:
    """Return the temporal median where both `warps` hold, so that no object is in or out for a single keyframe."""
    is_verified = np.maximum(*(warp.error for warp in warps)) < _MAX_WARP_ERROR
    weight = resize_image((~dilate_mask(~is_verified, _TOLERANCE_RADIUS)).astype(np.float32), own_distance.shape)
    median = np.median([own_distance, *(warp.distance for warp in warps)], axis=0)
    return np.asarray(own_distance + weight * (median - own_distance))


def _resample_distance(silhouette: Silhouette, box: Box, shape: tuple[int, ...]) -> Array:
    """Return the truncated signed distance to the outline of `silhouette`, as an image of `shape` that spans `box`."""
    distance = compute_signed_distance(silhouette.mask).clip(-_MAX_DISTANCE, _MAX_DISTANCE).astype(np.float32)
    return _resample_field(distance, silhouette.box, box, shape)


def _resample_field(distance: Array, source_box: Box, target_box: Box, shape: tuple[int, ...]) -> Array:
    """Resample `distance`, which is outside the silhouette beyond `source_box`, without eroding it at that border."""
    coverage = resample_box(np.ones_like(distance), source_box, target_box, shape, cv2.BORDER_CONSTANT)
    return np.where(coverage > 0, resample_box(distance, source_box, target_box, shape), np.float32(-_MAX_DISTANCE))


def _crop_to_silhouette(silhouette: Silhouette, frame_box: Box, margin: float) -> Box:
    """Return the bounds of `silhouette` plus `margin`, a fraction of their long side, inside `frame_box`."""
    bounds = silhouette.box.crop_to_mask(silhouette.mask, 0)
    return frame_box.crop_around_box(bounds, margin * max(bounds.shape))
