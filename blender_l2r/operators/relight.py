"""Operators that render a portrait: Relight, Bake, Cancel and Set Up Compositor."""

from typing import TYPE_CHECKING

import bpy
from bpy.props import IntProperty

from ..datablocks.parts import find_part
from ..jobs.runner import cancel_job
from ..pipeline.bake import bake_portrait
from ..pipeline.compositing import enable_compositing
from ..pipeline.relight import relight_portrait
from ..scene.probe_process import ProbeProcess
from ..scene.selection import get_selection
from ..utils.state import get_state
from ..utils.steps import Steps
from .base import JobOperator, OperatorResult, ReportingOperator

_MAX_FRAME = 1 << 20


class L2R_OT_relight(JobOperator):
    """Light the portrait with the world and the scene, as the scene's camera sees it at the current frame"""

    bl_idname, bl_label, bl_options = "l2r.relight", "Relight", {"UNDO"}

    def create_steps(self, context: bpy.types.Context) -> Steps[None]:
        portrait = get_selection(context).portrait
        is_first_relight = not portrait or find_part(portrait, "plane") is None
        steps, space = relight_portrait(context), context.space_data
        if is_first_relight and isinstance(space, bpy.types.SpaceView3D) and space.shading.type == "SOLID":
            space.shading.type = "MATERIAL"  # Solid shading shows the result in grey
            space.shading.use_scene_world = space.shading.use_scene_lights = True
        return steps


class L2R_OT_bake(JobOperator):
    """Relight the portrait at every frame of the scene's range, as an image sequence beside the .blend file"""

    bl_idname, bl_label, bl_options = "l2r.bake", "Bake", {"UNDO"}

    if TYPE_CHECKING:
        first: int
        last: int
    else:
        first: IntProperty(description="With `last`, bakes only this part of the range", options={"SKIP_SAVE"})
        last: IntProperty(default=_MAX_FRAME, options={"SKIP_SAVE"})

    def create_steps(self, context: bpy.types.Context) -> Steps[None]:
        is_full_range = (self.first, self.last) == (0, _MAX_FRAME)
        return bake_portrait(context, None if is_full_range else range(self.first, self.last + 1))


class L2R_OT_cancel(bpy.types.Operator):
    """Stop, and leave the scene as it was"""

    bl_idname, bl_label, bl_options = "l2r.cancel", "Cancel", {"INTERNAL"}

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        cancel_job()
        get_state(ProbeProcess).stop()
        return {"FINISHED"}


class L2R_OT_set_up_compositor(ReportingOperator):
    """Turn on the portraits' passes, and add compositor nodes that grade them and write a multilayer EXR"""

    bl_idname, bl_label, bl_options = "l2r.set_up_compositor", "Set Up Compositor", {"UNDO"}

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        return self.run_action(lambda: enable_compositing(context))


register, unregister = bpy.utils.register_classes_factory(
    (L2R_OT_relight, L2R_OT_bake, L2R_OT_cancel, L2R_OT_set_up_compositor)
)
