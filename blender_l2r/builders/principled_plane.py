"""The Principled plane: a rectangle with the person's texture maps, which Blender lights."""

from collections.abc import Sequence

import bpy

from ..datablocks.parts import ensure_part, set_plane_window
from .principled_material import NamedArrays, assign_textures


def build_principled_plane(portrait: bpy.types.Object, window: Sequence[float], texture_files: NamedArrays) -> None:
    """Build or update the plane with the extent `window`: (left, right, bottom, top) in metres."""
    plane = ensure_part(portrait, "lit_plane")
    set_plane_window(plane, window)
    assign_textures(plane, texture_files)
