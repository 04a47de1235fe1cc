"""Finding the people in a photo, offering them to the user, and adding the chosen ones as a group."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import bpy
from mathutils import Matrix

from ..builders.group import create_group
from ..builders.portrait import create_portrait, get_initial_transform, load_photo
from ..client.requests import wait_for_response
from ..datablocks.handles import DatablockHandle
from ..properties.backend_settings import get_preferences
from ..properties.portrait_settings import choose_face, get_portrait_settings
from ..protocol import Message
from ..scene.fingerprints import FingerprintCache
from ..scene.footage_source import is_footage
from ..scene.subject import MatteOptions, Subject
from ..utils.errors import UserError, require_value
from ..utils.state import get_state
from ..utils.steps import Steps, scale_progress
from .backend_session import connect_backend
from .icon_cache import IconCache
from .renderer import PortraitRenderer


@dataclass
class GroupOffer:
    """The people in a new portrait's photo, by face index."""

    image: DatablockHandle[bpy.types.Image]
    face_indices: list[int]
    checked_indices: set[int]


@dataclass
class GroupOffers:
    """The offers that the user has not answered, by the portrait's session UID. They are not saved."""

    offers: dict[int, GroupOffer] = field(default_factory=dict)


def find_offer(portrait: bpy.types.Object | None) -> GroupOffer | None:
    """Return the pending offer of `portrait`, unless it has another photo by now."""
    if portrait is None or (offer := get_state(GroupOffers).offers.get(portrait.session_uid)) is None:
        return None
    image = get_portrait_settings(portrait).image
    return offer if image and image.session_uid == offer.image.session_uid else None


def offer_people(portrait: bpy.types.Object) -> Steps[None]:
    """Return the steps that create an offer for `portrait` if its photo shows several people. They change no data."""
    image = require_value(get_portrait_settings(portrait).image)
    subject, image_handle = Subject.from_image(image, FingerprintCache()), DatablockHandle(image, "images")
    portrait_handle = DatablockHandle(portrait, "objects")

    def generate_steps() -> Steps[None]:
        people = yield from _request_people(subject)
        if len(people.fields["faces"]) > 1:
            get_state(IconCache).store_icons(portrait_handle.get_datablock(), {"faces": people.arrays["faces"]})
            offer = GroupOffer(image_handle, people.fields["faces"], set(people.fields["default_faces"]))
            get_state(GroupOffers).offers[portrait_handle.session_uid] = offer

    return generate_steps()


def accept_offer(context: bpy.types.Context, portrait: bpy.types.Object | None) -> Steps[None]:
    """Return the steps that replace `portrait` by a group of the checked people, or keep it if only one is checked."""
    offer = find_offer(portrait)
    if portrait is None or offer is None or not offer.checked_indices:
        raise UserError("No person of a group photo is checked; click Add Portrait, and check at least one.")
    destination = _Destination.from_context(context, offer.image, portrait.matrix_world.copy())
    handle, face_indices = DatablockHandle(portrait, "objects"), sorted(offer.checked_indices)

    def generate_steps() -> Steps[None]:
        if len(face_indices) == 1:
            choose_face(handle.get_datablock(), face_indices[0])
            del get_state(GroupOffers).offers[handle.session_uid]
            return
        members = yield from _lift_members(offer.image, face_indices)
        replaced_portrait = handle.get_datablock()
        destination.add_group(members, omitted_count=0)
        bpy.data.objects.remove(replaced_portrait)  # its offer stays, for an undo

    return generate_steps()


def add_everyone(context: bpy.types.Context, filepath: str, is_sequence: bool) -> Steps[None]:
    """Add a group of the people whom an offer would check, or one portrait if there are fewer than two."""
    image = DatablockHandle(load_photo(filepath, is_sequence), "images")
    destination = _Destination.from_context(context, image, get_initial_transform(require_value(context.scene), None))
    try:
        if is_footage(image.get_datablock()):
            raise UserError(f"everyone=True needs a still photo, and '{image.name}' is footage; add each face instead.")
        people = (yield from _request_people(Subject.from_image(image.get_datablock(), FingerprintCache()))).fields
        if len(face_indices := people["default_faces"]) > 1:
            members = yield from _lift_members(image, face_indices)
            destination.add_group(members, omitted_count=len(people["faces"]) - len(face_indices))
        else:
            portrait = create_portrait(destination.view_layer, image.get_datablock(), destination.transform)
            if face_indices:
                choose_face(portrait, face_indices[0])
    finally:
        if not image.get_datablock().users:
            bpy.data.images.remove(image.get_datablock())


@dataclass(frozen=True)
class _LiftedMembers:
    face_indices: list[int]
    layout: dict[str, Any]  # the result of a "group_layout" request
    failure_messages: list[str]  # of the people who could not be lifted


@dataclass(frozen=True)
class _Destination:
    """Where a group is created once its members are lifted."""

    scene: DatablockHandle[bpy.types.Scene]
    view_layer_name: str
    image: DatablockHandle[bpy.types.Image]
    transform: Matrix

    @classmethod
    def from_context(
        cls, context: bpy.types.Context, image: DatablockHandle[bpy.types.Image], transform: Matrix
    ) -> "_Destination":
        scene = DatablockHandle(require_value(context.scene), "scenes")
        return cls(scene, require_value(context.view_layer).name, image, transform)

    @property
    def view_layer(self) -> bpy.types.ViewLayer:
        view_layers = self.scene.get_datablock().view_layers
        return view_layers.get(self.view_layer_name) or view_layers[0]

    def add_group(self, members: _LiftedMembers, omitted_count: int) -> None:
        image = self.image.get_datablock()
        root = create_group(self.view_layer, image, self.transform, members.face_indices, members.layout)
        omission = [f"Left out {omitted_count} as distant or as part of a crowd."] if omitted_count else []
        get_portrait_settings(root).notice = " ".join([*members.failure_messages, *omission])


def _request_people(subject: Subject) -> Steps[Message]:
    connection = connect_backend()
    fields, arrays = yield from subject.load_payload()
    request_id = connection.send_request("people", fields | {"device": get_preferences().device}, arrays)
    return (yield from wait_for_response(connection, request_id, "Looking for other people", 0, 1))


def _lift_members(image: DatablockHandle[bpy.types.Image], face_indices: Iterable[int]) -> Steps[_LiftedMembers]:
    """Lift every person, because the position of a head in the photo is a result of its fit."""
    subject = Subject.from_image(image.get_datablock(), FingerprintCache())
    face_indices, windows, errors = list(face_indices), {}, {}
    for rank, face_index in enumerate(face_indices):
        renderer = PortraitRenderer(replace(subject, face_index=face_index, options=MatteOptions(is_group_member=True)))
        try:
            yield from scale_progress(renderer.lift_subject(1), rank, len(face_indices))
        except UserError as error:
            errors[face_index] = error
            continue
        extent = (
            yield from scale_progress(renderer.request_asset("extent", "Placing"), rank, len(face_indices))
        ).fields
        windows[face_index] = extent["window"]
    if not windows:
        raise errors[face_indices[0]]
    connection = connect_backend()
    request_id = connection.send_request("group_layout", {"windows": list(windows.values())})
    response = yield from wait_for_response(connection, request_id, "Placing", 1, 1)
    messages = [f"Face {face_index} is left out: {error}" for face_index, error in errors.items()]
    return _LiftedMembers(list(windows), response.fields | {"size": extent["size"]}, messages)
