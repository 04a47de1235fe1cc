"""A group's objects: a root empty, whose children are the portraits of one photo and that photo's camera."""

from typing import Any

import bpy

GROUP_KEY = "l2r_group"  # the custom property that marks the root
PHOTO_SIZE_KEY = "l2r_photo_size"  # on the camera: the photo's width and height in pixels


def find_group_root(member: bpy.types.Object | None) -> bpy.types.Object | None:
    """Return the root of the group that `member` is or belongs to, or None."""
    while member is not None and not member.get(GROUP_KEY):
        member = member.parent
    return member


def find_photo_camera(root: bpy.types.Object) -> Any:
    """Return the camera from which the group's portraits reassemble the photo, or None if it was deleted."""
    return next((child for child in root.children if child.type == "CAMERA" and child.get(PHOTO_SIZE_KEY)), None)
