"""The entry point of perception: select a person in a photo, fit the head, and extract them at full resolution."""

from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np
import torch

from ..core.errors import InputError, NoFaceError
from ..core.types import Array
from ..io.photo import Photo
from .corrector import correct_matte
from .detection.box import Box
from .detection.faces import crop_thumbnails, refine_face
from .detection.landmarks import OUTLINE, Face
from .group import PREVIEW_SIZE, PhotoGroup, count_quarter_turns
from .head_fit import FittedHead, fit_head
from .head_locator import locate_head_in_matte
from .matte_division import divide_matte
from .matting.finishing import finish_matte
from .people import Person, select_prominent_person
from .selection import Selection

_MIN_PHOTO_SIZE = 32  # pixels
_MIN_LANDMARK_FACE_SIZE = 160  # pixels; a smaller face is refined in a crop of the photo
_REFINEMENT_RADIUS = 2  # face lengths
BOX_MARGIN = 0.05  # face lengths
_MIN_FACE_COVERAGE = 0.5
_THUMBNAIL_FACE_SIZE = 0.65  # of what a thumbnail shows
_USER_MATTE_MARGIN = 1  # face lengths round a user's matte, in which objects are picked at a higher resolution


class PersonMatte(NamedTuple):
    """The selected person's matte before any correction, in the pixels of a group's photo."""

    alpha: Array  # of the photo's shape
    region: Box  # contains the matte and its surroundings
    face: Face
    has_face: bool  # if false, `face` is the mean one
    faces: list[Face]  # everyone's, as `get_thumbnail_face` returns them


@dataclass(frozen=True)
class LightFit:
    """The estimate of the source lighting, which all frames of footage have in common."""

    weights: Array  # [3, directions], of the basis lights
    skin_albedo: Array  # linear RGB
    white_balance: Array  # the RGB gain that makes the light white

    @classmethod
    def from_mean(cls, fits: list["LightFit"]) -> "LightFit":
        """Average `fits` field by field."""
        return cls(*(np.mean(values, axis=0) for values in zip(*map(astuple, fits), strict=True)))


@dataclass(frozen=True)
class Cutout:
    """One person, extracted from an upright photo."""

    box: Box  # the extent of `rgb` and `alpha` in the photo
    rgb: Array  # [height, width, 3]: linear foreground colour, without the background's contribution
    alpha: Array  # [height, width]
    face: Face  # in the photo's pixels
    head: FittedHead
    size: tuple[int, int]  # the photo's width and height
    preview: Array  # the full photo, reduced, as 8-bit sRGB
    face_thumbnails: Array  # uint8 [count, size, size, 3], of everyone in the photo
    light_fit: LightFit | None = None  # the photo's lighting, if it is known from other frames
    has_face: bool = True  # if false, `face` and `head` are the mean ones
    quarter_turns: int = 0  # the anticlockwise rotation that made the photo upright

    @property
    def photo_box(self) -> Box:
        """The box that covers the full photo."""
        return Box(0, 0, *self.size)


def extract_cutout(photo: Photo, selection: Selection, device: torch.device, require_face: bool = False) -> Cutout:
    """Rotate `photo` upright and extract the selected person.

    The selection's mask, or else the photo's alpha, replaces the automatic matte. A person without a visible face gets
    the mean one, unless `require_face` is true.
    """
    group = find_group(photo, device)
    photo, preview, scale = group.photo, group.preview, group.preview_scale
    matte, region, face, has_face, faces = find_matte(group, selection)
    if require_face and not has_face:
        raise NoFaceError("Found no face in the photo; choose one where the face is clear, or the mesh engine.")
    if photo.strokes is not None or selection.corrections:
        matte = correct_matte(group, matte, face, region, selection.corrections, device)
        if has_face and not is_face_visible(face, matte):
            raise InputError("The painted fix removes the face; paint it green, or choose another face.")
    face_thumbnails = crop_thumbnails(preview, [face.scale_landmarks(1 / scale) for face in faces])

    if own_turns := count_quarter_turns(face) if has_face else 0:
        face = face.rotate_landmarks(own_turns, photo.rgb.shape)
        photo, matte = photo.rotate_quarter_turns(own_turns), np.rot90(matte, own_turns).copy()
        preview = photo.create_preview(PREVIEW_SIZE)
    if has_face:
        face = _refine_in_photo(photo, preview, face.scale_landmarks(1 / scale), scale)
    photo_box = Box.from_image(photo.rgb)
    box, rgb, alpha = finish_matte(photo, matte, selection, BOX_MARGIN * face.size)
    return Cutout(
        box=box,
        rgb=rgb,
        alpha=alpha,
        face=face,
        head=fit_head(face, max(photo_box.shape)),
        size=photo_box.shape[::-1],
        preview=preview,
        face_thumbnails=face_thumbnails,
        has_face=has_face,
        quarter_turns=(group.quarter_turns + own_turns) % 4,
    )


def find_group(photo: Photo, device: torch.device) -> PhotoGroup:
    """Return the people in `photo`, after checking its size."""
    if min(photo.rgb.shape[:2]) < _MIN_PHOTO_SIZE:
        raise NoFaceError(
            f"The photo is too small to show a face; choose one of at least {_MIN_PHOTO_SIZE} pixels a side."
        )
    return PhotoGroup(photo, device)


def find_matte(group: PhotoGroup, selection: Selection) -> PersonMatte:
    """Return the selection's mask, or else the photo's alpha, or else the selected person's automatic matte."""
    photo_box = Box.from_image(group.photo.rgb)
    if (matte := get_user_matte(group, selection.mask)) is not None:
        face, has_face, faces = _select_in_matte(group, matte, selection.person_index)
        indices = list_covered_people(group, matte) if selection.is_group_member else []
        if len(indices) > 1 and selection.person_index in indices:
            matte = divide_matte(matte, list(map(group.get_matte, indices)), indices.index(selection.person_index))
        region = photo_box.crop_to_mask(matte > 0, _USER_MATTE_MARGIN * face.size)
        return PersonMatte(matte, region, face, has_face, faces)
    person_index = select_person(group.people, selection.person_index)
    person, faces = group.people[person_index], list(map(get_thumbnail_face, group.people))
    extract_matte = group.compute_exclusive_matte if selection.is_group_member else group.get_matte
    matte = extract_matte(person_index).crop_alpha(photo_box)
    return PersonMatte(matte, group.get_region(person_index), person.face, person.has_face, faces)


def get_user_matte(group: PhotoGroup, mask: Array | None) -> Array | None:
    """Return `mask`, or else the photo's alpha, in the pixels of the group's photo."""
    return group.photo.alpha if mask is None else np.rot90(mask, group.quarter_turns).copy()


def list_covered_people(group: PhotoGroup, matte: Array) -> list[int]:
    """Return the indices of the people whose face `matte` covers."""
    return [index for index, person in enumerate(group.people) if is_face_visible(person.face, matte)]


def get_thumbnail_face(person: Person) -> Face:
    """Return the face to crop a thumbnail round. Without a visible one, it is enlarged to show the whole person."""
    if person.has_face:
        return person.face
    face = person.face.scale_landmarks(_THUMBNAIL_FACE_SIZE * max(person.box.shape) / person.face.size)
    return Face(face.landmarks + np.append(np.reshape(person.box, (2, 2)).mean(0) - face.centre, 0))


def select_person(people: list[Person], person_index: int | None) -> int:
    """Check `person_index`. None selects the largest face, unless someone without one is far larger."""
    if not people:
        raise NoFaceError("Found no person in the photo; choose a photo of someone, or give a mask.")
    if person_index is None:
        return select_prominent_person(people)
    if person_index in (face_indices := [person.face_index for person in people]):
        return face_indices.index(person_index)  # differs only beyond the list, when false faces were rejected
    if person_index >= len(people):
        count = len(people)
        available = "one person, number 0" if count == 1 else f"{count} people, numbers 0 to {count - 1}"
        raise NoFaceError(f"There is no face {person_index}: the photo has {available}; choose a lower number.")
    return person_index


def _select_in_matte(group: PhotoGroup, matte: Array, person_index: int | None) -> tuple[Face, bool, list[Face]]:
    """Return the face of the selected person in the user's `matte`, whether it is a detected one, and everyone's.

    Without `person_index` that is the largest face that `matte` covers.
    """
    if person_index is None and (face := next((face for face in group.faces if is_face_visible(face, matte)), None)):
        return face, True, group.faces
    people = group.people
    candidates = people if person_index is None else [people[select_person(people, person_index)]]
    if person := next((person for person in candidates if is_face_visible(person.face, matte)), None):
        return person.face, person.has_face, list(map(get_thumbnail_face, people))
    if any(person.has_face for person in candidates):
        raise InputError("The mask or the photo's alpha hides the face; make the person white and opaque.")
    if not (head := locate_head_in_matte(matte)):
        raise NoFaceError("Found no person in the mask; make the person white and opaque.")
    return head, False, [head]


def _refine_in_photo(photo: Photo, preview: Array, face: Face, scale: float) -> Face:
    """Refine `face`, which is in `preview`, and return it in the pixels of `photo`, which is `scale` times larger."""
    if face.size >= _MIN_LANDMARK_FACE_SIZE or scale == 1:
        return refine_face(preview, face).scale_landmarks(scale)
    face = face.scale_landmarks(scale)
    box = Box.from_image(photo.rgb).crop_around_face(face, _REFINEMENT_RADIUS)
    cropped_photo = Photo(photo.rgb[box.slices], None if photo.alpha is None else photo.alpha[box.slices])
    crop = cropped_photo.create_preview(2 * _REFINEMENT_RADIUS * _MIN_LANDMARK_FACE_SIZE)
    refined = refine_face(crop, refine_face(crop, box.transform_face(face, crop.shape)))
    scale_y, scale_x = np.divide(box.shape, crop.shape[:2])
    return Face(refined.landmarks * [scale_x, scale_y, scale_x] + [box.left, box.top, 0])


def is_face_visible(face: Face, matte: Array) -> bool:
    """Return whether `matte` covers most of `face`."""
    box = Box.from_image(matte).crop_around_face(face, 1)
    if min(box.shape) < 1:
        return False
    face_mask = box.transform_face(face, box.shape).draw_mask(OUTLINE, box.shape) > 0
    return bool(matte[box.slices][face_mask].sum() > _MIN_FACE_COVERAGE * face_mask.sum())
