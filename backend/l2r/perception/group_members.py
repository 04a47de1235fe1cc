"""Who in a photo belongs to the group, and where their mattes meet."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from ..core.types import Array
from ..io.photo import Photo
from .cutout import find_group, find_matte, get_thumbnail_face, get_user_matte, list_covered_people
from .detection.faces import crop_thumbnails
from .group import MIN_PEER_HEAD_SCALE
from .people import Person
from .selection import Selection

_MAX_DEFAULT_MEMBER_COUNT = 16  # bounds the time and the memory of a crowd
_MIN_CONTACT_ALPHA = 0.5  # on both sides of a seam


@dataclass(frozen=True)
class Roster:
    """The people of a photo, as indices into `PhotoGroup.people`."""

    indices: list[int]  # everyone, or those whom the user's matte covers
    default_indices: list[int]  # those who are lifted unless the user chooses
    face_thumbnails: Array  # uint8 [count, size, size, 3], of everyone in the photo


def list_members(photo: Photo, mask: Array | None, device: torch.device) -> Roster:
    """Return the people in `photo`, or in `mask` or the photo's alpha if there is one. It computes no matte."""
    group = find_group(photo, device)
    user_matte, people = get_user_matte(group, mask), group.people
    if user_matte is None:
        indices, default_indices = list(range(len(people))), select_default_members(people)
    else:
        indices = list_covered_people(group, user_matte)
        default_indices = indices[:_MAX_DEFAULT_MEMBER_COUNT]
    faces = [get_thumbnail_face(person).scale_landmarks(1 / group.preview_scale) for person in people]
    return Roster(indices, default_indices, crop_thumbnails(group.preview, faces))


def select_default_members(people: list[Person]) -> list[int]:
    """Return the indices of those who are not far behind the first, who has the largest face."""
    min_face_size = MIN_PEER_HEAD_SCALE * people[0].face.size if people else 0
    indices = [index for index, person in enumerate(people) if person.face.size >= min_face_size]
    return indices[:_MAX_DEFAULT_MEMBER_COUNT]


def find_seam_points(photo: Photo, selection: Selection, device: torch.device) -> Array | None:
    """Return the pixels where a group member's matte is cut off by that of a person with a lower index.

    The result is [count, 2]: (x, y) in 0..1 from the top left corner of `photo`. It is None if there can be no seam.
    """
    if not (selection.is_group_member and selection.person_index) or selection.choke or selection.feather:
        return None
    group, person_index = find_group(photo, device), selection.person_index
    alpha = find_matte(group, selection).alpha
    is_neighbour, region = np.zeros(alpha.shape, bool), group.get_region(person_index)
    user_matte = get_user_matte(group, selection.mask)
    for index in range(person_index) if user_matte is None else list_covered_people(group, user_matte):
        if index < person_index and region.intersect_box(group.get_region(index)):
            is_neighbour |= find_matte(group, replace(selection, person_index=index)).alpha > _MIN_CONTACT_ALPHA
    is_adjacent = cv2.dilate(is_neighbour.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    is_seam = np.rot90(is_adjacent & (alpha > _MIN_CONTACT_ALPHA), -group.quarter_turns)
    return np.asarray((np.argwhere(is_seam) + 0.5) / is_seam.shape)[:, ::-1]
