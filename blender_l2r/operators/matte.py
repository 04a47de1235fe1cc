"""Operators for painting corrections to the matte."""

from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import EnumProperty

from ..builders.matte_fix import MATTE_TOOL_ITEMS, apply_matte_tool
from ..pipeline.matte_painting import begin_matte_painting
from ..pipeline.target import ensure_selected_portrait
from ..utils.steps import Steps
from .base import JobOperator, OperatorResult, ReportingOperator, poll_idle, poll_still_photo


class L2R_OT_paint_matte(JobOperator):
    """Open the photo beside the viewport, to paint green on what to keep and red on what to remove"""

    bl_idname, bl_label, bl_options = "l2r.paint_matte", "Paint a Fix", {"UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return poll_still_photo(cls, context) and poll_idle(cls)

    def create_steps(self, context: bpy.types.Context) -> Steps[None]:
        return begin_matte_painting(context)


class L2R_OT_matte_tool(ReportingOperator):
    """Work on the painted fix"""

    bl_idname, bl_label, bl_options = "l2r.matte_tool", "Matte Fix", {"UNDO", "INTERNAL"}

    if TYPE_CHECKING:
        tool: str
    else:
        tool: EnumProperty(items=MATTE_TOOL_ITEMS)

    @classmethod
    def description(cls, context: Any, properties: Any) -> str:
        return next(tooltip for tool, _, tooltip in MATTE_TOOL_ITEMS if tool == properties.tool)

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        return self.run_action(lambda: apply_matte_tool(self.tool, ensure_selected_portrait(context)))


register, unregister = bpy.utils.register_classes_factory((L2R_OT_paint_matte, L2R_OT_matte_tool))
