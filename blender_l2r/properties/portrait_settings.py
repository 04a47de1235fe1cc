"""The property groups that are stored in a .blend file, as `Object.l2r`.

A portrait is an empty at the centre of the head, whose children display it. Property names are stored keys.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    FloatVectorProperty,
    IntProperty,
    PointerProperty,
    StringProperty,
)

from ..utils.state import get_state

SETTINGS_FORMAT = 3
LOOK_PROPERTY_NAMES = "exposure", "shadow_softness", "highlights", "photo_light"
EDGE_PROPERTY_NAMES = "choke", "feather", "despill"
_MAX_EDGE_PIXELS = 100  # as in the backend
DISPLAY_MODE_ITEMS = (
    ("RELIT", "Relit Plane", "An image that L2R lights, which faces the camera. It looks best", "IMAGE_PLANE", 0),
    (
        "LIT_PLANE",
        "Principled Plane",
        "A plane with albedo, normal and roughness maps that Blender lights",
        "MATERIAL",
        1,
    ),
    ("BUST", "3D Bust", "A textured mesh that Blender lights", "MESH_MONKEY", 2),
)
_ENGINE_ITEMS = (
    ("auto", "Automatic", "The best engine that is installed", 0),
    ("mesh", "Mesh", "The built-in engine: a fitted head and body", 1),
    ("lite2relight", "Lite2Relight", "The paper's networks; import their weights in the preferences", 2),
    ("ot3", "OT3", "A 2D network: it cannot turn the person, but it needs no face, so it takes profiles", 3),
)


@dataclass
class SettingsListeners:
    """Callbacks that higher layers register, called with the portrait whose property was assigned."""

    keep_up_to_date: list[Callable[[bpy.types.Object], None]] = field(default_factory=list)


def _tag_portrait(settings: Any, _: object) -> None:
    """Tag the owner for a depsgraph update, which Blender omits when a script assigns an add-on's property."""
    settings.id_data.update_tag()


def _reset_image_settings(settings: Any, _: object) -> None:
    """Clear the last photo's mask and fixes, and play a movie at its own speed unless the user has chosen otherwise."""
    settings.mask = settings.matte_fix = None
    settings.matte_corrections.clear()
    settings.is_face_chosen = False
    if not settings.is_property_set("use_movie_timing"):
        settings.use_movie_timing = True
    settings.id_data.update_tag()


def _notify_keep_up_to_date_listeners(settings: Any, _: object) -> None:
    for listener in get_state(SettingsListeners).keep_up_to_date:
        listener(settings.id_data)
    settings.id_data.update_tag()


class EditSettings(bpy.types.PropertyGroup):
    """A latent direction for the lite2relight engine. Its file is embedded, so the .blend file is self-contained."""

    if TYPE_CHECKING:
        content: str
        suffix: str
        strength: float
    else:
        content: StringProperty(description="The direction's file, in Base64")
        suffix: StringProperty()
        strength: FloatProperty(
            name="Strength",
            update=_tag_portrait,
            description="The distance along this latent direction",
            soft_min=-3,
            soft_max=3,
        )


class CorrectionPointSettings(bpy.types.PropertyGroup):
    """A point of a correction."""

    if not TYPE_CHECKING:
        position: FloatVectorProperty(
            description="X and Y, from 0 at the photo's top left corner to 1", size=2, min=0, max=1
        )


class CorrectionSettings(bpy.types.PropertyGroup):
    """A click or a stroke that adds objects to the matte, or removes them."""

    if not TYPE_CHECKING:
        points: CollectionProperty(type=CorrectionPointSettings)
        is_removal: BoolProperty(description="Whether the objects are removed")


class PortraitSettings(bpy.types.PropertyGroup):
    """The inputs of one portrait, and the status text of its last result."""

    if TYPE_CHECKING:
        format: int
        image: bpy.types.Image | None
        engine: str
        face: int
        is_face_chosen: bool
        edits: Any
        light_rotation: float
        reference: bpy.types.Image | None
        second_reference: bpy.types.Image | None
        reference_blend: float
        scene_light: bool
        keep_up_to_date: bool
        passes: bool
        first_frame: int
        use_movie_timing: bool
        is_group_member: bool
        photo_position: Any
        mask: bpy.types.Image | None
        choke: float
        feather: float
        despill: float
        matte_corrections: Any
        matte_fix: bpy.types.Image | None
        display: str
        made_with: str
        device_reason: str
        shows: str
        notice: str
    else:
        format: IntProperty(description="The version of these settings; 0 on an object that is not a portrait")
        image: PointerProperty(
            name="Photo",
            description="A photo, movie or image sequence of a person",
            type=bpy.types.Image,
            update=_reset_image_settings,
        )
        engine: EnumProperty(
            name="Engine",
            update=_tag_portrait,
            description="The engine that lifts the photo into 3D and relights it",
            items=_ENGINE_ITEMS,
            options=set(),
        )
        face: IntProperty(
            name="Face",
            update=_tag_portrait,
            description="The index of the face in the photo; 0 is the largest",
            min=0,
            options=set(),
        )
        is_face_chosen: BoolProperty(
            description="Whether Face 0 means the first person, and not the most prominent one",
            update=_tag_portrait,
            options=set(),
        )
        exposure: FloatProperty(
            name="Exposure",
            update=_tag_portrait,
            description="Brightens or darkens this person, in stops",
            min=-16,
            max=16,
            soft_min=-4,
            soft_max=4,
        )
        light_rotation: FloatProperty(
            name="Light Rotation",
            update=_tag_portrait,
            description="Rotates the light for this person only",
            subtype="ANGLE",
        )
        reference: PointerProperty(
            name="Reference",
            description="A photo of a person in the target lighting, which replaces the world and the scene's light",
            type=bpy.types.Image,
            update=_tag_portrait,
        )
        second_reference: PointerProperty(
            name="Second Reference",
            description="The light to blend towards",
            type=bpy.types.Image,
            update=_tag_portrait,
        )
        reference_blend: FloatProperty(
            name="Blend",
            update=_tag_portrait,
            description="From the first reference's light to the second's",
            min=0,
            max=1,
            subtype="FACTOR",
        )
        shadow_softness: FloatProperty(
            name="Shadow Softness",
            update=_tag_portrait,
            description="Widens the sun and other small sources",
            min=0,
            max=1,
            subtype="FACTOR",
        )
        highlights: FloatProperty(
            name="Highlights",
            update=_tag_portrait,
            description="The strength of the specular reflection on skin, hair and cloth",
            default=1,
            min=0,
            max=10,
            soft_max=3,
        )
        photo_light: FloatProperty(
            name="Photo's Light",
            update=_tag_portrait,
            description="The fraction of the photo's original lighting to keep",
            min=0,
            max=1,
            subtype="FACTOR",
        )
        # New portraits enable the next two. They default to False so that format 1 portraits keep their images.
        scene_light: BoolProperty(
            name="Scene Light",
            update=_tag_portrait,
            description="Adds the scene's lights, emitters, shadows and bounce light, as measured at the head",
            options=set(),
        )
        keep_up_to_date: BoolProperty(
            name="Keep Up to Date",
            description="Previews changes, and redraws stale frames when rendering. Turn it off to freeze the image",
            options=set(),
            update=_notify_keep_up_to_date_listeners,
        )
        passes: BoolProperty(
            name="Passes",
            update=_tag_portrait,
            description="Also draws albedo, highlights, normals and depth, which the plane renders as AOVs",
            options=set(),
        )
        first_frame: IntProperty(
            name="First Frame",
            update=_tag_portrait,
            description="The scene's frame at which the footage starts",
            default=1,
            options=set(),
        )
        # Assigning `image` enables this. It defaults to False so that format 1 and 2 portraits keep their timing.
        use_movie_timing: BoolProperty(
            name="Movie Timing",
            update=_tag_portrait,
            description="Plays the movie at its own speed. Turn it off to show one of its frames per scene frame",
            options=set(),
        )
        is_group_member: BoolProperty(
            name="Group Member",
            update=_tag_portrait,
            description="Shares no pixel with the portraits of the other people in the photo",
            options=set(),
        )
        photo_position: FloatVectorProperty(
            description="The position of a group's camera in this portrait's space; zero for a portrait on its own",
            update=_tag_portrait,
            options=set(),
        )
        mask: PointerProperty(
            name="Mask",
            description="Replaces the automatic matte: white or opaque on the person, with the photo's proportions",
            type=bpy.types.Image,
            update=_tag_portrait,
        )
        choke: FloatProperty(
            name="Choke",
            update=_tag_portrait,
            description="Moves the outline inwards, in pixels of the photo. A negative value spreads the matte",
            min=-_MAX_EDGE_PIXELS,
            max=_MAX_EDGE_PIXELS,
            soft_min=-10,
            soft_max=10,
            step=10,
            precision=1,
            subtype="PIXEL",
            options=set(),
        )
        feather: FloatProperty(
            name="Feather",
            update=_tag_portrait,
            description="Blurs the outline to either side, in pixels of the photo",
            min=0,
            max=_MAX_EDGE_PIXELS,
            soft_max=20,
            step=10,
            precision=1,
            subtype="PIXEL",
            options=set(),
        )
        despill: FloatProperty(
            name="Despill",
            update=_tag_portrait,
            description="Removes the colour cast that the photo's background leaves near the outline",
            default=1,
            min=0,
            max=1,
            subtype="FACTOR",
            options=set(),
        )
        matte_corrections: CollectionProperty(type=CorrectionSettings)
        matte_fix: PointerProperty(
            name="Matte Fix", description="The image that matte corrections are painted on", type=bpy.types.Image
        )
        display: EnumProperty(
            name="Show As",
            description="How the person is represented in the scene",
            items=DISPLAY_MODE_ITEMS,
            options=set(),
        )
        edits: CollectionProperty(type=EditSettings)
        made_with: StringProperty(description="The engine and device that rendered the image")
        device_reason: StringProperty(description="Why Automatic selected that device")
        shows: StringProperty(description="The frames that the plane stores")
        notice: StringProperty(description="Warnings about the image")


PROPERTY_GROUPS = EditSettings, CorrectionPointSettings, CorrectionSettings, PortraitSettings


def get_portrait_settings(portrait: bpy.types.Object) -> PortraitSettings:
    """Return `portrait.l2r`, with its static type."""
    settings: PortraitSettings = portrait.l2r  # type: ignore[attr-defined]
    return settings


def choose_face(portrait: bpy.types.Object, face_index: int) -> None:
    """Select the person at `face_index`, even if that is 0 and another person is more prominent."""
    settings = get_portrait_settings(portrait)
    settings.face, settings.is_face_chosen = face_index, True


def is_portrait(candidate: bpy.types.Object | None) -> bool:
    """Return whether `candidate` is the root object of a portrait."""
    return candidate is not None and get_portrait_settings(candidate).format > 0


def list_all_portraits() -> list[bpy.types.Object]:
    """Return the portraits of the whole file, including linked ones."""
    return list(filter(is_portrait, bpy.data.objects))


def register() -> None:
    """Register the property groups and add `Object.l2r`."""
    for property_group in PROPERTY_GROUPS:
        bpy.utils.register_class(property_group)
    bpy.types.Object.l2r = PointerProperty(type=PortraitSettings)  # type: ignore[attr-defined]


def unregister() -> None:
    """Remove `Object.l2r` and unregister the property groups."""
    del bpy.types.Object.l2r  # type: ignore[attr-defined]
    for property_group in reversed(PROPERTY_GROUPS):
        bpy.utils.unregister_class(property_group)
