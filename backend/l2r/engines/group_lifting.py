"""`lift_all`, which lifts everyone in a photo."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import torch

from ..core.devices import resolve_device
from ..core.errors import InputError
from ..core.types import ProgressCallback, ignore_progress
from ..io.photo import ImageSource, Photo, read_mask, read_photo
from ..perception.group_members import Roster, list_members
from ..perception.selection import Selection, check_person_index
from .common.portrait import Portrait
from .registry import check_engine_name, lift_selection

logger = logging.getLogger(__name__)


def lift_all(
    photo: ImageSource | Photo,
    engine: str = "auto",
    mask: ImageSource | None = None,
    faces: Iterable[int] | None = None,
    device: str | torch.device | None = None,
    progress: ProgressCallback = ignore_progress,
    *,
    choke: float = 0.0,
    feather: float = 0.0,
    despill: float = 1.0,
) -> list[Portrait]:
    """Return a portrait of every person, by ascending `face_index`. Their mattes share no pixel and leave no gap.

    `faces` are the indices to lift; by default all but distant passers-by, and at most 16. `mask` or the photo's alpha
    is divided between the people whom it covers. A person who cannot be lifted is left out with a warning, unless
    nobody can be. The other parameters are as in `lift`.
    """
    check_engine_name(engine)
    resolved_device = resolve_device(device)
    selection = Selection(is_group_member=True, choke=choke, feather=feather, despill=despill)
    decoded_photo = read_photo(photo)
    if mask is not None:
        selection = replace(selection, mask=read_mask(mask, *decoded_photo.rgb.shape[:2]))
    progress(0, "Finding the people")
    roster = list_members(decoded_photo, selection.mask, resolved_device)
    face_indices = _select_default_faces(roster) if faces is None else _check_faces(roster, faces)
    if not face_indices:  # this locates a head in the user's matte, or raises the reason why there is nobody
        return [lift_selection(decoded_photo, engine, selection, resolved_device, progress)]

    def report_progress(rank: int, fraction: float, step: str) -> None:
        progress((rank + fraction) / len(face_indices), f"{step} ({rank + 1} of {len(face_indices)})")

    portraits, errors = [], {}
    for rank, face_index in enumerate(face_indices):
        member, member_progress = replace(selection, person_index=face_index), partial(report_progress, rank)
        try:
            portraits.append(lift_selection(decoded_photo, engine, member, resolved_device, member_progress))
        except InputError as error:
            errors[face_index] = error
    if not portraits:
        raise errors[face_indices[0]]
    for face_index, failure in errors.items():
        logger.warning("Face %d is left out: %s", face_index, failure)
    return portraits


def _select_default_faces(roster: Roster) -> list[int]:
    if omitted_indices := sorted({*roster.indices} - {*roster.default_indices}):
        logger.warning(
            "Left out %d of %d people, as distant or as part of a crowd; to include them, list the faces: %s.",
            len(omitted_indices),
            len(roster.indices),
            _format_indices(roster.indices),
        )
    return roster.default_indices


def _check_faces(roster: Roster, faces: Iterable[int]) -> list[int]:
    if not (face_indices := sorted(set(faces))):
        raise InputError("faces is empty; give at least one index, or None for everyone.")
    check_person_index(face_indices[0])
    if missing_indices := [index for index in face_indices if index not in roster.indices]:
        available = f"choose from {_format_indices(roster.indices)}" if roster.indices else "found no person"
        raise InputError(f"There is no face {missing_indices[0]} in the photo or its mask; {available}.")
    return face_indices


def _format_indices(indices: list[int]) -> str:
    return ",".join(map(str, indices))
