"""Detecting strokes on a matte fix canvas, and saving them with the .blend file."""

from typing import Any

import bpy

from ..datablocks.parts import GENERATED_KEY
from ..properties.portrait_settings import get_portrait_settings, list_all_portraits
from ..scene.change_tracker import ChangeTracker
from ..scene.matte_strokes import MatteStrokes
from ..utils.errors import require_value
from ..utils.registration import create_registration
from ..utils.state import get_state

_POLL_INTERVAL_SECONDS = 0.15


def detect_paint_strokes() -> float:
    """Poll the canvases as a timer: Blender does not always report a stroke on an image that no material uses."""
    tracker = get_state(ChangeTracker)
    areas = (area for window in require_value(bpy.context.window_manager).windows for area in window.screen.areas)
    spaces: Any = (area.spaces.active for area in areas if area.type == "IMAGE_EDITOR")
    for canvas in {space.image for space in spaces if space.ui_mode == "PAINT" and space.image}:
        is_modified = canvas.get(GENERATED_KEY) and canvas.is_dirty
        if is_modified and MatteStrokes(canvas).key != tracker.fingerprints.read_cached(canvas, MatteStrokes).key:
            tracker.invalidate_fingerprints()
    return _POLL_INTERVAL_SECONDS


def _pack_modified_canvases(*_: object) -> None:
    for portrait in list_all_portraits():
        if (canvas := get_portrait_settings(portrait).matte_fix) and canvas.is_dirty:
            canvas.pack()


register, unregister = create_registration(detect_paint_strokes, save_pre=_pack_modified_canvases)
