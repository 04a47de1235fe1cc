"""Operators for a photo of several people: choosing among them, adding them, and using the photo's camera."""

from typing import TYPE_CHECKING

import bpy
from bpy.props import IntProperty

from ..builders.group import use_photo_camera
from ..datablocks.groups import find_group_root
from ..pipeline.groups import accept_offer, find_offer
from ..scene.selection import get_selection
from ..utils.errors import require_value
from ..utils.steps import Steps
from .base import JobOperator, OperatorResult, ReportingOperator


class L2R_OT_check_people(bpy.types.Operator):
    """Include or leave out this person, or everyone"""

    bl_idname, bl_label, bl_options = "l2r.check_people", "Check People", {"INTERNAL"}

    if TYPE_CHECKING:
        face: int
    else:
        face: IntProperty(description="The face's index, or -1 for everyone", default=-1, options={"SKIP_SAVE"})

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        if (offer := find_offer(get_selection(context).portrait)) is None:
            return {"CANCELLED"}
        indices = {index for index in offer.face_indices if self.face in (index, -1)}
        is_checked = indices <= offer.checked_indices
        offer.checked_indices = offer.checked_indices - indices if is_checked else offer.checked_indices | indices
        return {"FINISHED"}


class L2R_OT_add_people(JobOperator):
    """Add a portrait for every checked person, placed and scaled as in the photo"""

    bl_idname, bl_label, bl_options = "l2r.add_people", "Add Portraits", {"UNDO", "INTERNAL"}

    def create_steps(self, context: bpy.types.Context) -> Steps[None]:
        return accept_offer(context, get_selection(context).portrait)


class L2R_OT_use_photo_camera(ReportingOperator):
    """Render from the camera in which the group looks as in its photo, at the photo's resolution"""

    bl_idname, bl_label, bl_options = "l2r.use_photo_camera", "Use Photo's Camera", {"UNDO"}

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        root = find_group_root(get_selection(context).portrait)
        return self.run_action(lambda: use_photo_camera(require_value(context.scene), root))


register, unregister = bpy.utils.register_classes_factory(
    (L2R_OT_check_people, L2R_OT_add_people, L2R_OT_use_photo_camera)
)
