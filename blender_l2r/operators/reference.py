"""Operators that take the light from a reference portrait."""

from typing import TYPE_CHECKING

import bpy
from bpy.props import BoolProperty

from ..pipeline.reference_light import add_backdrop, create_world_from_reference, match_lighting
from ..properties.portrait_settings import get_portrait_settings
from ..scene.selection import get_selection
from ..utils.steps import Steps
from .base import ImageBrowserMixin, JobOperator, poll_idle


class L2R_OT_match_lighting(ImageBrowserMixin, JobOperator):
    """Light this person as someone in another photo is lit, instead of with the world and the scene"""

    bl_idname, bl_label, bl_options = "l2r.match_lighting", "Match Lighting", {"UNDO"}

    if TYPE_CHECKING:
        second: bool
    else:
        second: BoolProperty(description="Makes it the reference to blend towards", options={"SKIP_SAVE", "HIDDEN"})

    def create_steps(self, context: bpy.types.Context) -> Steps[None]:
        return match_lighting(context, self.filepath, self.second)


class _ReferenceJobOperator(JobOperator):
    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        portrait = get_selection(context).portrait
        if not (portrait and get_portrait_settings(portrait).reference):
            cls.poll_message_set("The portrait has no reference; click Match Lighting first")
            return False
        return poll_idle(cls)


class L2R_OT_reference_to_world(_ReferenceJobOperator):
    """Make the reference's light a new world, so that 3D objects match the photo too. The old world is kept"""

    bl_idname, bl_label, bl_options = "l2r.reference_to_world", "Use as World", {"UNDO"}

    def create_steps(self, context: bpy.types.Context) -> Steps[None]:
        return create_world_from_reference(context)


class L2R_OT_add_backdrop(_ReferenceJobOperator):
    """Fill the camera's view behind this person with the reference's background, its own person painted out"""

    bl_idname, bl_label, bl_options = "l2r.add_backdrop", "Add Backdrop", {"UNDO"}

    def create_steps(self, context: bpy.types.Context) -> Steps[None]:
        return add_backdrop(context)


register, unregister = bpy.utils.register_classes_factory(
    (L2R_OT_match_lighting, L2R_OT_reference_to_world, L2R_OT_add_backdrop)
)
