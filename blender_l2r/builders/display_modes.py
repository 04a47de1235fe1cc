"""Switching a portrait between the relit plane, the Principled plane and the 3D bust."""

import bpy

from ..datablocks.parts import DISPLAY_MODE_PARTS, PART_KINDS, find_part
from ..properties.portrait_settings import get_portrait_settings


def set_display_mode(portrait: bpy.types.Object, mode: str) -> None:
    """Show only the parts of `mode`. An unchanged mode has no effect, so parts that the user hid stay hidden."""
    settings = get_portrait_settings(portrait)
    if settings.display != mode:
        settings.display = mode
        for kind in PART_KINDS:
            if part := find_part(portrait, kind):
                part.hide_viewport = part.hide_render = kind not in DISPLAY_MODE_PARTS[mode]
