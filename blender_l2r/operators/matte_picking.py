"""Operators that add whole objects to the matte or remove them: by mouse in a viewport, or by photo coordinates."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import BoolProperty, FloatVectorProperty
from bpy_extras.view3d_utils import region_2d_to_origin_3d, region_2d_to_vector_3d

from ..handlers.matte_updates import redraw_matte_editors
from ..pipeline.matte_preview import MattePreview
from ..pipeline.target import JobTarget
from ..properties.matte_corrections import add_correction
from ..scene.photo_plane import compute_photo_to_scene, intersect_photo
from ..utils.errors import UserError, require_value
from ..utils.state import get_state
from .base import OperatorResult, ReportingOperator, poll_still_photo

_MIN_DRAG_PIXELS = 6  # on the screen, between the points of a stroke
_EXIT_EVENT_TYPES = "ESC", "RET", "NUMPAD_ENTER", "RIGHTMOUSE"
_STATUS_TEXT = "Click or drag: add an object    Ctrl: remove it    Ctrl Z: undo    Esc, Enter: done"


class L2R_OT_correct_matte(ReportingOperator):
    """Add the object at a point of the photo to the matte, or remove it"""

    bl_idname, bl_label, bl_options = "l2r.correct_matte", "Correct Matte", {"UNDO", "INTERNAL"}

    if TYPE_CHECKING:
        position: Sequence[float]
        remove: bool
    else:
        position: FloatVectorProperty(size=2, description="X and Y, from 0 at the photo's top left corner to 1")
        remove: BoolProperty(description="Removes the object instead of adding it", options={"SKIP_SAVE"})

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return poll_still_photo(cls, context)

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        def correct_matte() -> None:
            x, y = self.position
            if not (0 <= x <= 1 and 0 <= y <= 1):
                raise UserError(f"position is ({x:g}, {y:g}); give fractions of the photo's width and height, in 0..1.")
            add_correction(JobTarget(context).ensure_portrait(), [(x, y)], self.remove)

        return self.run_action(correct_matte)


class L2R_OT_pick_objects(ReportingOperator):
    """Show the photo on the portrait. Click an object to add it to the matte, or Ctrl-click to remove it"""

    bl_idname, bl_label = "l2r.pick_objects", "Pick Objects"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return poll_still_photo(cls, context)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        if get_state(MattePreview).is_picking:
            self.cancel(context)
            return {"CANCELLED"}
        return self.run_action(lambda: self._start_picking(context), "RUNNING_MODAL")

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        preview = get_state(MattePreview)
        try:
            if preview.is_picking and not (event.type in _EXIT_EVENT_TYPES and event.value == "PRESS"):
                portrait = require_value(preview.portrait).get_datablock()
                return {"RUNNING_MODAL" if self._handle_mouse(context, event, portrait) else "PASS_THROUGH"}
        except UserError:  # the portrait was deleted
            pass
        self.cancel(context)
        return {"FINISHED"}

    def cancel(self, context: bpy.types.Context) -> None:
        get_state(MattePreview).set_portrait(None)
        if context.workspace:
            context.workspace.status_text_set(None)
        redraw_matte_editors()

    def _start_picking(self, context: bpy.types.Context) -> None:
        get_state(MattePreview).set_portrait(JobTarget(context).ensure_portrait(), is_picking=True)
        require_value(context.window_manager).modal_handler_add(self)
        require_value(context.workspace).status_text_set(_STATUS_TEXT)

    def _handle_mouse(self, context: bpy.types.Context, event: Any, portrait: bpy.types.Object) -> bool:
        """Start, extend or store a stroke, and return whether `event` was part of one."""
        preview, mouse = get_state(MattePreview), (event.mouse_x, event.mouse_y)
        if not preview.stroke_points:
            is_press = event.type == "LEFTMOUSE" and event.value == "PRESS" and not event.alt  # Alt may navigate
            if is_press and (point := _find_photo_point(context, portrait, mouse)):
                preview.stroke_points, self._last_mouse, self._is_removal = [point], mouse, event.ctrl
            return bool(preview.stroke_points)
        if event.type == "LEFTMOUSE" and event.value == "RELEASE":
            add_correction(portrait, preview.stroke_points, self._is_removal)
            bpy.ops.ed.undo_push(message=L2R_OT_correct_matte.bl_label)
            preview.stroke_points = []
        elif math.dist(mouse, self._last_mouse) >= _MIN_DRAG_PIXELS:
            preview.stroke_points += filter(None, [_find_photo_point(context, portrait, mouse)])
            self._last_mouse = mouse
            redraw_matte_editors()
        return True


def _find_photo_point(context: Any, portrait: bpy.types.Object, mouse: Sequence[int]) -> tuple[float, float] | None:
    """Return the point of the photo under `mouse` (window pixels), unless a sidebar or a toolbar covers it."""
    preview, areas = get_state(MattePreview), context.window.screen.areas
    regions = [region for area in areas if area.type == "VIEW_3D" for region in area.regions]
    hits = [r for r in regions if 0 <= mouse[0] - r.x < r.width and 0 <= mouse[1] - r.y < r.height]
    if [region.type for region in hits] != ["WINDOW"] or preview.photo_window is None or preview.pixels is None:
        return None
    arguments = hits[0], hits[0].data, (mouse[0] - hits[0].x, mouse[1] - hits[0].y)
    photo_to_scene = compute_photo_to_scene(portrait, preview.photo_window)
    return intersect_photo(photo_to_scene, region_2d_to_origin_3d(*arguments), region_2d_to_vector_3d(*arguments))


register, unregister = bpy.utils.register_classes_factory((L2R_OT_correct_matte, L2R_OT_pick_objects))
