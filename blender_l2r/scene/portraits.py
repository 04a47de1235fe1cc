"""Queries for the portraits of a scene."""

import bpy

from ..datablocks.parts import find_part
from ..datablocks.plane_layers import find_colour_node
from ..properties.portrait_settings import get_portrait_settings, is_portrait


def list_portraits(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    """Return the root objects of the portraits in `scene`."""
    return [candidate for candidate in scene.objects if candidate.type == "EMPTY" and is_portrait(candidate)]


def list_relit_portraits(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    """Return the portraits that are displayed as a relit plane and still have its material."""
    portraits = (portrait for portrait in list_portraits(scene) if get_portrait_settings(portrait).display == "RELIT")
    return [portrait for portrait in portraits if (plane := find_part(portrait, "plane")) and find_colour_node(plane)]


def is_auto_updated(portrait: bpy.types.Object) -> bool:
    """Return whether `portrait` has Keep Up to Date enabled and is not linked from a library."""
    return get_portrait_settings(portrait).keep_up_to_date and not portrait.library
