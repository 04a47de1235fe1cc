"""Creating a group: a root empty, a portrait for every person, and the photo's camera."""

import math
from pathlib import Path
from typing import Any, cast

import bpy
from mathutils import Matrix

from ..datablocks.groups import GROUP_KEY, PHOTO_SIZE_KEY, find_photo_camera
from ..properties.portrait_settings import get_portrait_settings
from ..utils.errors import UserError, require_value
from .orbit import create_framing_camera
from .portrait import create_portrait

_ROOT_DISPLAY_SIZE_METRES = 0.3
_CLIP_END_FACTOR = 2  # of the depth of the farthest person


def create_group(
    view_layer: bpy.types.ViewLayer,
    image: bpy.types.Image,
    group_to_scene: Matrix,
    face_indices: list[int],
    layout: dict[str, Any],
) -> bpy.types.Object:
    """Create and select a group, and return its root, which is the active object.

    `layout` is the result of a "group_layout" request, with a placement for each of `face_indices`. A scene without a
    camera gets the photo's.
    """
    scene: Any = view_layer.id_data
    name = Path(image.name).stem
    root = bpy.data.objects.new(f"{name} group", None)
    root[GROUP_KEY] = True
    root.empty_display_size, root.matrix_world = _ROOT_DISPLAY_SIZE_METRES, group_to_scene

    portraits = []
    for face_index, placement in zip(face_indices, layout["placements"], strict=True):
        portrait_to_group = Matrix.Translation(placement["position"]) @ Matrix.Scale(placement["scale"], 4)
        portrait = create_portrait(view_layer, image, portrait_to_group)
        portrait.name, portrait.parent = f"{name} {face_index}", root
        settings = get_portrait_settings(portrait)
        settings.face, settings.is_group_member, settings.photo_position = face_index, True, placement["photo_position"]
        portraits.append(portrait)

    camera = create_framing_camera(f"{name} camera", layout["window"], layout["distance"])
    max_depth = layout["distance"] + max(portrait.location.y for portrait in portraits)
    camera.data.clip_end = max(camera.data.clip_end, math.ceil(_CLIP_END_FACTOR * max_depth))
    camera[PHOTO_SIZE_KEY], camera.parent = layout["size"], root
    scene.camera = scene.camera or camera
    if cycles := getattr(scene, "cycles", None):  # a ray turns black if it crosses more planes than this
        cycles.transparent_max_bounces = max(cycles.transparent_max_bounces, len(portraits) + 1)

    for new_object in (root, camera):
        require_value(view_layer.active_layer_collection).collection.objects.link(new_object)
    view_layer.update()
    for member in (root, camera, *portraits):
        member.select_set(True, view_layer=view_layer)
    view_layer.objects.active = root
    return root


def use_photo_camera(scene: bpy.types.Scene, root: bpy.types.Object | None) -> None:
    """Make the camera of the group at `root` the scene's, and give the render the photo's resolution."""
    camera = root and find_photo_camera(root)
    if camera is None:
        raise UserError("The selection is not a group that has its photo's camera; select one, or add it again.")
    scene.camera, render = cast(bpy.types.Object, camera), scene.render
    render.resolution_x, render.resolution_y = camera[PHOTO_SIZE_KEY]
    render.pixel_aspect_x = render.pixel_aspect_y = 1
