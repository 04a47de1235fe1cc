"""The cutouts of one tracked person in the frames of footage."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from ..core.errors import InputError
from ..core.types import Array
from ..io.mask_clips import MaskClip
from ..io.photo import Photo
from .cutout import BOX_MARGIN, Cutout, LightFit, is_face_visible
from .detection.box import Box, resample_box
from .detection.faces import crop_thumbnails
from .head_fit import fit_head
from .matting.finishing import finish_matte
from .selection import Selection
from .temporal_denoising import TemporalDenoiser
from .temporal_matte import TemporalMatte
from .tracking.track import Track

_PREVIEW_SIZE = 800  # pixels
_IDENTITY_SAMPLE_COUNT = 12  # frames
_BOX_SPACING = 0.4  # face lengths. The texel grid spans the box, so a box that jitters makes its aliasing flicker.
_ALPHA_CACHE_SIZE = 4  # frames
_MIN_PEAK_ALPHA = 0.5  # a matte that stays below this shows nobody


class FrameExtractor:
    """Extracts the person of `track` with one head shape. `mask`, or else a frame's alpha, replaces the matting."""

    def __init__(
        self,
        read_frame: Callable[[int], Photo],
        track: Track,
        selection: Selection,
        mask: MaskClip | None,
        device: torch.device,
    ) -> None:
        self._read_frame, self._track, self._selection, self._mask = read_frame, track, selection, mask
        self._matte = TemporalMatte(read_frame, track, device)
        self._get_alpha = lru_cache(_ALPHA_CACHE_SIZE)(self._matte.compute_alpha)
        frame_indices = track.sample_frames(_IDENTITY_SAMPLE_COUNT)
        height, width = read_frame(frame_indices[0]).rgb.shape[:2]
        heads = [fit_head(track.get_face(index, width), max(height, width)) for index in frame_indices]
        self._identity = np.mean([head.identity for head in heads], axis=0)
        self._box_spacing = math.ceil(_BOX_SPACING * track.get_face(frame_indices[0], width).size)

    def extract_cutout(self, frame_index: int, light_fit: LightFit) -> Cutout | None:
        """Return a frame's person, denoised and with a temporally coherent matte, or None if they are absent."""
        adjacent_indices = [index for index in (frame_index - 1, frame_index + 1) if 0 <= index < len(self._track)]
        denoiser = TemporalDenoiser(self._read_frame(frame_index), [*map(self._read_frame, adjacent_indices)])
        photo = denoiser.photo
        if (matte := self._read_given_matte(frame_index, photo)) is None:
            matte = denoiser.denoise_matte(self._get_alpha(frame_index), [*map(self._get_alpha, adjacent_indices)])
        try:
            return self._build_cutout(frame_index, photo, matte, light_fit)
        except InputError:  # the choke erases the sliver of a person who is leaving the frame
            return None

    def extract_isolated_cutout(self, frame_index: int) -> Cutout | None:
        """Return a frame's person without using another frame, or None if the matte hides a detected face."""
        photo = self._read_frame(frame_index)
        matte = self._read_given_matte(frame_index, photo)
        matte = self._matte.compute_alpha(frame_index, is_isolated=True) if matte is None else matte
        face = self._track.get_face(frame_index, photo.rgb.shape[1])
        if self._track.is_detected[frame_index] and not is_face_visible(face, matte):
            return None
        return self._build_cutout(frame_index, photo, matte, None)

    def _read_given_matte(self, frame_index: int, photo: Photo) -> Array | None:
        return self._mask.read_mask(frame_index, photo.rgb.shape) if self._mask else photo.alpha

    def _build_cutout(self, frame_index: int, photo: Photo, matte: Array, light_fit: LightFit | None) -> Cutout | None:
        if matte.max() < _MIN_PEAK_ALPHA:
            return None
        photo_box, face = Box.from_image(photo.rgb), self._track.get_face(frame_index, photo.rgb.shape[1])
        selection = replace(self._selection, mask=matte if self._mask else None)
        bounds, rgb, alpha = finish_matte(photo, matte, selection, BOX_MARGIN * face.size)
        box = photo_box.crop_to_lattice(bounds, self._box_spacing)
        preview = photo.create_preview(_PREVIEW_SIZE)
        return Cutout(
            box=box,
            rgb=resample_box(rgb, bounds, box, box.shape),
            alpha=box.paste_image(alpha, bounds, box.shape),
            face=face,
            head=fit_head(face, max(photo_box.shape), self._identity),
            size=photo_box.shape[::-1],
            preview=preview,
            face_thumbnails=crop_thumbnails(preview, []),
            light_fit=light_fit,
            has_face=bool(self._track.has_face[frame_index]),
        )
