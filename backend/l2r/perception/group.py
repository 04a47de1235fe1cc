"""Everyone in one photo, and their automatic mattes."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from ..core.types import Array
from ..imaging.colour import compute_luminance, linear_to_srgb_bytes
from ..imaging.filters import resize_image, scale_shape
from ..io.photo import Photo
from .caching import cache_result
from .detection.box import Box
from .detection.faces import detect_faces, is_face_reliable
from .detection.landmarks import LANDMARK_COUNT, Face
from .matting.alpha import estimate_alpha
from .matting.instance import segment_person
from .matting.matte import Matte, partition_mattes
from .matting.segmenter import Segmenter
from .matting.semantic import extend_box, predict_person_probability
from .people import Person, Survey, survey_image
from .small_faces import recover_small_faces

PREVIEW_SIZE = 1600  # pixels; people are detected at this resolution
MIN_PEER_HEAD_SCALE = 0.3  # of someone's face; a smaller head is that of a passer-by far behind them
_MAX_UPRIGHT_ROLL_RADIANS = math.radians(60)
# Fractions of the long side of a person's box.
_REGION_MARGIN = 0.12
_BORDER_MARGIN = 0.02  # a limb that ends nearer to the border of the region continues beyond it
_WIDE_MARGIN = 1.0  # within which such a limb is followed
_MATTE_MARGIN = 0.06  # of the long side of a mask's bounds: the room for stray hair
_REGION_IMAGE_SIZE = 1024  # pixels
_EXPOSURE_PERCENTILE, _EXPOSURE_TARGET, _MAX_EXPOSURE_GAIN = 99, 0.5, 32
_EXPOSURE_SAMPLE_COUNT = 100_000


class PhotoGroup:
    """The people in a photo. Results are computed on first use, and cached on disk by the photo's content.

    `photo` is the given one, rotated anticlockwise by `quarter_turns` so that its largest reliable face is
    upright. All coordinates are in its pixels.
    """

    def __init__(self, photo: Photo, device: torch.device) -> None:
        self._device = device
        preview = photo.create_preview(PREVIEW_SIZE)
        faces = _detect_faces_cached(preview)
        largest_face = next((face for face in faces if is_face_reliable(preview, face)), None)
        self.quarter_turns = count_quarter_turns(largest_face) if largest_face else 0
        self.photo = photo.rotate_quarter_turns(self.quarter_turns)
        if self.quarter_turns:
            rotated_faces = [face.rotate_landmarks(self.quarter_turns, preview.shape) for face in faces]
            preview = self.photo.create_preview(PREVIEW_SIZE)
            faces = _detect_faces_cached(preview) or rotated_faces  # landmarks are more accurate in the upright image
        self.preview, self._preview_faces = preview, faces
        self.preview_scale = max(self.photo.rgb.shape) / max(preview.shape)  # photo pixels per preview pixel
        self._mattes: dict[int, Matte] = {}

    @property
    def faces(self) -> list[Face]:
        """The reliable faces that a search of the whole photo finds, largest first. They need no body detector."""
        faces = [face for face in self._preview_faces if is_face_reliable(self.preview, face)]
        return [face.scale_landmarks(self.preview_scale) for face in faces]

    @property
    def people(self) -> list[Person]:
        """Everyone, in the order of `Survey.people`."""
        return self.survey.people

    def get_matte(self, person_index: int) -> Matte:
        """Return the matte of one person, with soft edges also where they touch another."""
        if person_index not in self._mattes:
            self._mattes[person_index] = self._compute_matte(person_index)
        return self._mattes[person_index]

    def compute_exclusive_matte(self, person_index: int) -> Matte:
        """Return a matte that shares no pixel with those of the others, and leaves no gap where they touch."""
        region, face_size = self.get_region(person_index), self.people[person_index].face.size
        peer_indices: list[int] = []
        foreground_indices: list[int] = []  # a distant passer-by gives way to them, and is not segmented for them
        for index, other in enumerate(self.people):
            if region.intersect_box(self.get_region(index)) and other.face.size >= MIN_PEER_HEAD_SCALE * face_size:
                is_peer = face_size >= MIN_PEER_HEAD_SCALE * other.face.size
                (peer_indices if is_peer else foreground_indices).append(index)
        box, alpha = partition_mattes(
            [self.get_matte(index) for index in peer_indices], peer_indices.index(person_index)
        )
        for index in foreground_indices:
            alpha = alpha * (self.get_matte(index).crop_alpha(box) == 0)
        return Matte(box, alpha)

    def get_region(self, person_index: int) -> Box:
        """Return the detector's box of a person with a margin. Their matte rarely extends beyond it."""
        return self._add_margin(self.people[person_index].box, _REGION_MARGIN)

    def create_segmenter(self, region: Box) -> Segmenter:
        """Return the segmenter of `region`, whose embedding is cached."""
        return Segmenter.from_image(self._crop_image(region), region, self._device)

    def compute_mask(self, person: Person, survey: Survey) -> tuple[Box, Array]:
        """Return a region that contains all of `person`, who is in `survey`, and their boolean mask over it."""
        region = self._add_margin(person.box, _REGION_MARGIN)
        probability = predict_person_probability(self._crop_image(region), self._device)
        box = extend_box(probability, region, person, survey)
        if self._add_margin(box, _BORDER_MARGIN).compute_overlap(region) < 1:
            wide_region = self._add_margin(box, _WIDE_MARGIN)
            wide_probability = predict_person_probability(self._crop_image(wide_region), self._device)
            box = box.merge_box(extend_box(wide_probability, wide_region, person, survey))
            region = self._add_margin(box, _REGION_MARGIN)
            probability = predict_person_probability(self._crop_image(region), self._device)
        others, person = [other for other in survey.people if other is not person], replace(person, box=box)
        surroundings = replace(survey, people=others).select_surroundings(person)
        return region, segment_person(self.create_segmenter(region), person, surroundings, probability)

    @cached_property
    def survey(self) -> Survey:
        """The people and the objects in the photo."""
        image = _encode_exposed(self.photo.limit_size(PREVIEW_SIZE).rgb) if self.photo.alpha is None else self.preview
        survey = survey_image(image, self._preview_faces, self._device)
        survey = survey.map_boxes(Box.from_image(self.photo.rgb), image.shape)
        return recover_small_faces(survey, self.photo, self.preview_scale)

    def _add_margin(self, box: Box, margin: float) -> Box:
        return Box.from_image(self.photo.rgb).crop_around_box(box, margin * max(box.shape))

    def _crop_image(self, region: Box) -> Array:
        shape = scale_shape(region.shape, min(_REGION_IMAGE_SIZE / max(region.shape), 1))
        return _encode_exposed(resize_image(self.photo.rgb[region.slices], shape))

    def _compute_matte(self, person_index: int) -> Matte:
        def compute_arrays() -> dict[str, Array]:
            region, mask = self.compute_mask(self.people[person_index], self.survey)
            mask_box = Box.from_image(mask)
            bounds = mask_box.crop_to_mask(mask, _MATTE_MARGIN * max(mask_box.crop_to_mask(mask, 0).shape))
            box = region.map_box(bounds, mask.shape)
            face = box.transform_face(self.people[person_index].face, bounds.shape)
            alpha = estimate_alpha(self.photo.rgb[box.slices], mask[bounds.slices], self._device, face)
            return {"box": np.array(box), "alpha": alpha.astype(np.float16)}

        alpha_inputs = [] if self.photo.alpha is None else [self.photo.alpha]
        arrays = cache_result("matte", [self.photo.rgb, *alpha_inputs, person_index, self._device.type], compute_arrays)
        return Matte(Box(*arrays["box"].tolist()), arrays["alpha"].astype(np.float32))


def count_quarter_turns(face: Face) -> int:
    """Return the number of anticlockwise quarter turns, from 0 to 3, that make `face` upright."""
    if abs(face.roll_radians) > _MAX_UPRIGHT_ROLL_RADIANS:
        return round(face.roll_radians / (math.pi / 2)) % 4
    return 0


def _detect_faces_cached(image: Array) -> list[Face]:
    def compute_arrays() -> dict[str, Array]:
        return {"landmarks": np.array([face.landmarks for face in detect_faces(image)]).reshape(-1, LANDMARK_COUNT, 3)}

    return [Face(landmarks) for landmarks in cache_result("faces", [image], compute_arrays)["landmarks"]]


def _encode_exposed(rgb: Array) -> Array:
    """Return linear `rgb` as 8-bit sRGB, brightened if it is under-exposed."""
    step = math.ceil(math.sqrt(rgb[..., 0].size / _EXPOSURE_SAMPLE_COUNT))
    highlight = float(np.percentile(compute_luminance(rgb[::step, ::step]), _EXPOSURE_PERCENTILE))
    gain = _EXPOSURE_TARGET / max(highlight, _EXPOSURE_TARGET / _MAX_EXPOSURE_GAIN)
    return linear_to_srgb_bytes(rgb * gain if gain > 1 else rgb)
