"""Footage as a sequence of portraits, with one head identity and one estimate of the source lighting."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from ...core.devices import resolve_device
from ...core.errors import InputError
from ...core.types import Array, ProgressCallback, ignore_progress
from ...io.clips import Clip, ClipSource, open_clip
from ...io.mask_clips import MaskClip, MaskSource, open_mask_clip
from ...perception.cutout import Cutout, LightFit
from ...perception.detection.faces import crop_thumbnails, detect_faces
from ...perception.frame_cutout import FrameExtractor
from ...perception.optical_flow import OpticalFlow, estimate_confidence, prepare_flow_image
from ...perception.selection import Selection
from ...perception.temporal_matte import KEYFRAME_INTERVAL
from ...perception.tracking.clip_tracking import track_person
from ...reconstruction.surface import ReconstructedSurface
from ..common.portrait import Portrait
from .footage_portrait import FootagePortrait, Neighbour

_LIGHT_SAMPLE_COUNT = 5  # frames
_TRACKING_PROGRESS = 0.6  # the fraction of the progress range; light estimation has the remainder
_ABSENCE_TIMEOUT = 24  # frames
# The offset of a neighbouring frame, and its weight in the temporal filter on shading.
_TEMPORAL_KERNEL = ((-2, 0.119), (-1, 0.238), (1, 0.238), (2, 0.119))
_FRAME_CACHE_SIZE = 14  # decoded frames; this spans the temporal matte's look-ahead


class Footage:
    """A sequence of portraits in one coordinate frame, whose origin is the head where it is first detected."""

    def __init__(
        self, clip: Clip, selection: Selection, mask: MaskClip | None, device: torch.device, progress: ProgressCallback
    ) -> None:
        self.fps, self._device = clip.fps, device
        self._track = track_person(_read_previews(clip, mask, progress), selection.person_index, device)
        self.frame_durations, self.find_frame_index = clip.frame_durations, clip.find_frame_index
        self._read_frame = lru_cache(maxsize=_FRAME_CACHE_SIZE)(clip.read_frame)
        self._extractor = FrameExtractor(self._read_frame, self._track, selection, mask, device)
        self._light_fit, first_cutout = self._estimate_light(progress)
        self._first_cutout = replace(first_cutout, light_fit=self._light_fit)
        self.first_portrait = FootagePortrait(self._first_cutout, self._first_cutout, device)
        self.first_portrait.face_thumbnails = crop_thumbnails(first_cutout.preview, detect_faces(first_cutout.preview))
        self._get_cached_portrait = lru_cache(maxsize=len(_TEMPORAL_KERNEL) + 1)(self._lift_frame)

    def __len__(self) -> int:
        return len(self._track)

    def __getitem__(self, index: int) -> Portrait:
        """Return a frame's portrait, with temporally filtered shading. It is transparent if the person is absent."""
        index = range(len(self))[index]
        weights = {index + offset: weight for offset, weight in _TEMPORAL_KERNEL if 0 <= index + offset < len(self)}
        portraits = {other: self.get_unfiltered_portrait(other) for other in sorted([index, *weights])}
        target = prepare_flow_image(self._read_frame(index))
        neighbours = []
        for other, weight in weights.items():
            source = prepare_flow_image(self._read_frame(other))
            flow = OpticalFlow.from_images(source, target)
            neighbours.append(Neighbour(portraits[other], flow, weight * estimate_confidence(flow, source, target)))
        return portraits[index].copy_with_neighbours(neighbours)

    def __iter__(self) -> Iterator[Portrait]:
        return (self[index] for index in range(len(self)))

    @property
    def faceless(self) -> list[int]:
        """The indices of the frames in which the face was not detected, or the person is absent."""
        return np.flatnonzero(~self._track.is_detected).tolist()

    def get_unfiltered_portrait(self, frame_index: int) -> FootagePortrait:
        """Return a frame's portrait without the temporal filter on shading, which needs four more lifted frames."""
        return self._get_cached_portrait(frame_index)

    def get_head_transform(self, frame_index: int) -> tuple[float, float, float]:
        """Return the head's X and Z in metres and its scale, relative to the first detection.

        The scale is 0 if no nearby frame has the person.
        """
        width = self.first_portrait.size[0]
        face, first_face = self._track.get_face(frame_index, width), self._first_cutout.face
        x, y = (face.centre - first_face.centre) * self.first_portrait.window.width / width
        nearby_frames = slice(max(frame_index - _ABSENCE_TIMEOUT, 0), frame_index + _ABSENCE_TIMEOUT)
        return x, -y, face.size / first_face.size if self._track.is_present[nearby_frames].any() else 0.0

    def _estimate_light(self, progress: ProgressCallback) -> tuple[LightFit, Cutout]:
        """Return the mean light fit of a sample of keyframes, and the first of their cutouts."""
        light_fits, first_cutout = [], None
        frame_indices = self._track.sample_frames(_LIGHT_SAMPLE_COUNT, KEYFRAME_INTERVAL)
        for sample_index, frame_index in enumerate(frame_indices):
            fraction = _TRACKING_PROGRESS + (1 - _TRACKING_PROGRESS) * sample_index / len(frame_indices)
            progress(fraction, "Estimating the footage's light")
            if cutout := self._extractor.extract_isolated_cutout(frame_index):
                light_fits.append(ReconstructedSurface(cutout, self._device).light_fit)
                first_cutout = first_cutout or cutout
        if not first_cutout:
            raise InputError("The mask or the footage's alpha hides the face; make the person white and opaque.")
        return LightFit.from_mean(light_fits), first_cutout

    def _lift_frame(self, frame_index: int) -> FootagePortrait:
        cutout = self._extractor.extract_cutout(frame_index, self._light_fit)
        return FootagePortrait(cutout, self._first_cutout, self._device)


def lift_footage(
    source: ClipSource | Clip,
    engine: str = "auto",
    face: int | None = None,
    device: str | torch.device | None = None,
    progress: ProgressCallback = ignore_progress,
    *,
    mask: MaskSource | None = None,
    choke: float = 0.0,
    feather: float = 0.0,
    despill: float = 1.0,
) -> Footage:
    """Track a person through a movie, a directory of images or a list of images. `face` counts from 0, the largest.

    `mask` replaces the automatic mattes. It has the same forms as `source`, or is one image for all frames.
    `choke`, `feather` and `despill` are as in `lift`.
    """
    clip = source if isinstance(source, Clip) else open_clip(source)
    mask_clip = None if mask is None else open_mask_clip(mask)
    selection = Selection(face, choke=choke, feather=feather, despill=despill)
    return lift_clip(clip, engine, selection, mask_clip, resolve_device(device), progress)


def lift_clip(
    clip: Clip,
    engine: str,
    selection: Selection,
    mask: MaskClip | None,
    device: torch.device,
    progress: ProgressCallback,
) -> Footage:
    """Lift the selected person from `clip`. `mask`, or else `selection.mask`, replaces the automatic mattes."""
    if engine not in ("auto", "mesh"):
        raise InputError(f"The {engine} engine does not take footage; choose the mesh engine.")
    if mask is None and selection.mask is not None:
        mask = MaskClip.from_still(selection.mask)
    return Footage(clip, selection, mask, device, progress)


def _read_previews(clip: Clip, mask: MaskClip | None, progress: ProgressCallback) -> Iterator[Array]:
    for frame_index, preview in enumerate(mask.apply_to_previews(clip) if mask else clip.read_previews()):
        progress(_TRACKING_PROGRESS * frame_index / max(clip.frame_count, frame_index + 1), "Tracking the person")
        yield preview
