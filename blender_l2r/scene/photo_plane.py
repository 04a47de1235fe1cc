"""The placement of a portrait's photo in the scene, and the point of it that a ray hits."""

from collections.abc import Sequence

import bpy
from mathutils import Matrix, Vector

from ..datablocks.parts import find_part
from ..properties.portrait_settings import get_portrait_settings

_MIN_RAY_SLOPE = 1e-6


def compute_photo_to_scene(portrait: bpy.types.Object, photo_window: Sequence[float]) -> Matrix:
    """Return the transform of (x, y, 0), in 0..1 from the photo's top left corner, onto the portrait's plane."""
    left, right, bottom, top = photo_window
    plane = find_part(portrait, "plane") if get_portrait_settings(portrait).display == "RELIT" else None
    photo_to_plane = Matrix(((right - left, 0, 0, left), (0, 0, 1, 0), (0, bottom - top, 0, top), (0, 0, 0, 1)))
    photo_to_scene: Matrix = (plane or portrait).matrix_world @ photo_to_plane
    return photo_to_scene


def intersect_photo(photo_to_scene: Matrix, origin: Vector, direction: Vector) -> tuple[float, float] | None:
    """Return the (x, y) at which a line in the scene meets the photo, or None if it misses."""
    scene_to_photo = photo_to_scene.inverted_safe()
    origin, direction = scene_to_photo @ origin, scene_to_photo.to_3x3() @ direction
    if abs(direction.z) < _MIN_RAY_SLOPE:
        return None
    point = origin - direction * (origin.z / direction.z)
    return (point.x, point.y) if 0 <= point.x <= 1 and 0 <= point.y <= 1 else None
