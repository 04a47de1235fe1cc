"""Resolution of the context to the portrait or image that an operator acts on."""

from dataclasses import dataclass
from typing import Any

import bpy

from ..datablocks.groups import find_group_root
from ..datablocks.parts import GENERATED_KEY
from ..properties.portrait_settings import get_portrait_settings, is_portrait
from ..utils.errors import require_value
from .portraits import list_portraits

_MAX_FLAT_MESH_THICKNESS = 0.02  # smallest dimension over largest dimension


@dataclass(frozen=True)
class Selection:
    """A portrait, or an image from which Relight will create one."""

    image: bpy.types.Image | None
    portrait: bpy.types.Object | None = None
    image_object: bpy.types.Object | None = None  # the image empty or textured plane that displays the image


def get_selection(context: bpy.types.Context) -> Selection:
    """Return the first that exists of the following.

    The image in the context's Image Editor; the portrait that the active object belongs to, or the first of its group;
    the image that the active object displays; the scene's only portrait; the image in any Image Editor.
    """
    active_object = require_value(context.view_layer).objects.active
    portraits = list_portraits(require_value(context.scene))

    def select_image(image: bpy.types.Image, image_object: bpy.types.Object | None = None) -> Selection:
        users = [portrait for portrait in portraits if get_portrait_settings(portrait).image == image]
        return Selection(image, active_object if active_object in users else next(iter(users), None), image_object)

    if image := _get_editor_image(context.space_data):
        return select_image(image)
    if portrait := _find_owning_portrait(active_object) or next(iter(list_selected_members(context)), None):
        return Selection(get_portrait_settings(portrait).image, portrait)
    if active_object and (image := _get_object_image(active_object)):
        return select_image(image, active_object)
    if len(portraits) == 1:
        return Selection(get_portrait_settings(portraits[0]).image, portraits[0])
    windows = require_value(context.window_manager).windows
    spaces = (area.spaces.active for window in windows for area in window.screen.areas)
    image = next(filter(None, map(_get_editor_image, spaces)), None)
    return select_image(image) if image else Selection(None)


def list_selected_members(context: bpy.types.Context) -> list[bpy.types.Object]:
    """Return a group's portraits if its root or camera is the active object, and otherwise none.

    An Image Editor that shows another image selects that image instead.
    """
    active_object = require_value(context.view_layer).objects.active
    root = None if _find_owning_portrait(active_object) else find_group_root(active_object)
    members = [member for member in root.children if is_portrait(member)] if root else []
    members.sort(key=lambda member: get_portrait_settings(member).face)
    image = _get_editor_image(context.space_data)
    return members if not image or any(get_portrait_settings(member).image == image for member in members) else []


def _find_owning_portrait(candidate: bpy.types.Object | None) -> bpy.types.Object | None:
    while candidate is not None and not is_portrait(candidate):
        candidate = candidate.parent
    return candidate


def _get_editor_image(space: Any) -> bpy.types.Image | None:
    image = space.image if space and space.type == "IMAGE_EDITOR" else None
    return image if image and image.source != "VIEWER" and GENERATED_KEY not in image else None


def _get_object_image(candidate: Any) -> bpy.types.Image | None:
    if candidate.type == "EMPTY":
        return candidate.data if isinstance(candidate.data, bpy.types.Image) else None
    # Only a flat mesh qualifies, so that selecting a textured prop does not offer its texture as a portrait.
    if candidate.type != "MESH" or min(candidate.dimensions) > _MAX_FLAT_MESH_THICKNESS * max(candidate.dimensions):
        return None
    tree = candidate.active_material and candidate.active_material.node_tree
    images = [node.image for node in tree.nodes if node.type == "TEX_IMAGE" and node.image] if tree else []
    return min(images, key=lambda image: image.colorspace_settings.is_data, default=None)
