"""A keyframed camera that orbits a portrait or a group."""

import math
from collections.abc import Sequence
from typing import Any

import bpy

from ..datablocks.groups import PHOTO_SIZE_KEY, find_photo_camera
from ..datablocks.parts import find_part, get_plane_window

_ORBIT_CAMERA_NAME = "Orbit Camera"
_FOCAL_LENGTH_MILLIMETRES = 60
_SENSOR_HEIGHT_MILLIMETRES = 24
_CLIP_START_METRES = 0.02
_HEAD_AND_SHOULDERS_EXTENT_METRES = -0.22, 0.2  # bottom and top, for a portrait that has no plane yet
_BOTTOM_CROP_METRES = 0.01
_HEADROOM_METRES = 0.03
_CAMERA_DISPLAY_SIZE_METRES = 0.2
_PIVOT_DISPLAY_SIZE_METRES = 0.01


def add_orbit_camera(scene: bpy.types.Scene, centre: bpy.types.Object, swing_degrees: float) -> None:
    """Add a scene camera whose yaw goes from -`swing_degrees` to +`swing_degrees` over the frame range.

    `centre` is a portrait, which is framed with the photo's bottom edge just outside the view, or the root of a
    group, which is framed as in the photo.
    """
    if photo_camera := find_photo_camera(centre):
        camera = photo_camera.copy()
        camera.data = photo_camera.data.copy()
        camera.name = camera.data.name = _ORBIT_CAMERA_NAME
        del camera[PHOTO_SIZE_KEY]
    else:
        plane = find_part(centre, "plane") or find_part(centre, "lit_plane")
        vertical_extent = get_plane_window(plane)[2:] if plane else _HEAD_AND_SHOULDERS_EXTENT_METRES
        bottom, top = min(vertical_extent) + _BOTTOM_CROP_METRES, max(vertical_extent) + _HEADROOM_METRES
        distance_metres = (top - bottom) * _FOCAL_LENGTH_MILLIMETRES / _SENSOR_HEIGHT_MILLIMETRES
        camera = create_framing_camera(_ORBIT_CAMERA_NAME, (0, 0, bottom, top), distance_metres)

    pivot: Any = bpy.data.objects.new("Orbit", None)
    pivot.parent, pivot.empty_display_size = centre, _PIVOT_DISPLAY_SIZE_METRES
    camera.parent = pivot
    for frame, yaw_degrees in ((scene.frame_start, -swing_degrees), (scene.frame_end, swing_degrees)):
        pivot.rotation_euler.z = math.radians(yaw_degrees)
        pivot.keyframe_insert("rotation_euler", index=2, frame=frame)
    for collection in centre.users_collection:
        collection.objects.link(pivot)
        collection.objects.link(camera)
    scene.camera = camera
    scene.frame_set(scene.frame_current)


def create_framing_camera(name: str, window: Sequence[float], distance_metres: float) -> Any:
    """Return an unlinked camera on -Y whose view has the centre and the height of `window` on the XZ plane.

    `window` is (left, right, bottom, top) in metres.
    """
    left, right, bottom, top = window
    camera_data, height = bpy.data.cameras.new(name), top - bottom
    camera_data.sensor_fit, camera_data.sensor_height = "VERTICAL", _SENSOR_HEIGHT_MILLIMETRES
    camera_data.lens = _SENSOR_HEIGHT_MILLIMETRES * distance_metres / height
    camera_data.shift_x, camera_data.shift_y = (left + right) / 2 / height, (bottom + top) / 2 / height
    camera_data.clip_start, camera_data.display_size = _CLIP_START_METRES, _CAMERA_DISPLAY_SIZE_METRES
    camera = bpy.data.objects.new(name, camera_data)
    camera.location, camera.rotation_euler = (0, -distance_metres, 0), (math.pi / 2, 0, 0)
    return camera
