"""Operators that create and configure a portrait: Add Portrait, Add Orbit, Show As and Choose Face."""

from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import BoolProperty, CollectionProperty, EnumProperty, FloatProperty, IntProperty

from ..builders.orbit import add_orbit_camera
from ..builders.portrait import create_portrait, get_initial_transform, load_photo
from ..jobs.runner import run_job, start_job
from ..jobs.state import JobState
from ..pipeline.display_modes import switch_display_mode
from ..pipeline.groups import add_everyone, offer_people
from ..pipeline.relight import relight_portrait
from ..pipeline.target import ensure_selected_portrait
from ..properties.backend_settings import build_backend_command
from ..properties.portrait_settings import DISPLAY_MODE_ITEMS, choose_face, get_portrait_settings
from ..scene.footage_source import is_footage
from ..scene.selection import get_selection, list_selected_members
from ..utils.errors import require_value
from ..utils.state import get_state
from ..utils.steps import Steps
from .base import ImageBrowserMixin, JobOperator, OperatorResult, ReportingOperator, poll_idle, poll_still_photo


class L2R_OT_add_portrait(ImageBrowserMixin, ReportingOperator):
    """Add the people in a photo, or the person in footage, at the 3D cursor, life size and facing -Y"""

    bl_idname, bl_label, bl_options = "l2r.add_portrait", "Add Portrait", {"UNDO"}

    if TYPE_CHECKING:
        files: Any
        sequence: bool
        everyone: bool
    else:
        files: CollectionProperty(type=bpy.types.OperatorFileListElement, options={"SKIP_SAVE", "HIDDEN"})
        sequence: BoolProperty(
            name="Image Sequence", description="Use the numbered images beside it as footage", options={"SKIP_SAVE"}
        )
        everyone: BoolProperty(
            description="Add a portrait for every person in the photo, without asking", options={"SKIP_SAVE", "HIDDEN"}
        )
        filter_movie: BoolProperty(default=True, options={"HIDDEN"})

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        is_sequence, is_interactive = self.sequence or len(self.files) > 1, getattr(self, "picked", False)
        if self.everyone:
            return self.run_action(lambda: run_job(add_everyone(context, self.filepath, is_sequence)))

        def add_portrait() -> None:
            image, scene = load_photo(self.filepath, is_sequence), require_value(context.scene)
            portrait = create_portrait(require_value(context.view_layer), image, get_initial_transform(scene, None))
            is_backend_available = build_backend_command() and not get_state(JobState).current_job
            if is_interactive and is_backend_available and not is_footage(image):
                start_job(offer_people(portrait), None)

        return self.run_action(add_portrait)


class L2R_OT_add_orbit(ReportingOperator):
    """Add a camera that swings around the portrait over the scene's frame range, and make it the active camera"""

    bl_idname, bl_label, bl_options = "l2r.add_orbit", "Add Orbit", {"UNDO"}

    if TYPE_CHECKING:
        degrees: float
    else:
        degrees: FloatProperty(name="Swing", description="Degrees to each side", default=25, soft_min=-45, soft_max=45)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        """Add the camera and start a Relight, because the plane still faces the previous camera."""
        result, portrait = self.execute(context), get_selection(context).portrait
        is_relit = portrait and get_portrait_settings(portrait).display == "RELIT"
        if result == {"FINISHED"} and is_relit and not get_state(JobState).current_job and not bpy.app.background:
            self.run_action(lambda: start_job(relight_portrait(context), "Relight"))
        return result

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        scene, members = require_value(context.scene), list_selected_members(context)
        group_root = members[0].parent if members else None
        return self.run_action(
            lambda: add_orbit_camera(scene, group_root or ensure_selected_portrait(context), self.degrees)
        )


class L2R_OT_show_as(JobOperator):
    """Choose the object that represents the person in the scene"""

    bl_idname, bl_label, bl_options = "l2r.show_as", "Show As", {"UNDO"}

    if TYPE_CHECKING:
        mode: str
    else:
        mode: EnumProperty(name="Show As", items=DISPLAY_MODE_ITEMS)

    @classmethod
    def description(cls, context: Any, properties: Any) -> str:
        return next(tooltip for mode, _, tooltip, *_ in DISPLAY_MODE_ITEMS if mode == properties.mode)

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return poll_still_photo(cls, context) and poll_idle(cls)

    def create_steps(self, context: bpy.types.Context) -> Steps[None]:
        return switch_display_mode(context, self.mode)


class L2R_OT_choose_face(ReportingOperator):
    """Use this person of the photo"""

    bl_idname, bl_label, bl_options = "l2r.choose_face", "Choose Face", {"UNDO", "INTERNAL"}

    if TYPE_CHECKING:
        face: int
    else:
        face: IntProperty(min=0)

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        return self.run_action(lambda: choose_face(ensure_selected_portrait(context), self.face))


register, unregister = bpy.utils.register_classes_factory(
    (L2R_OT_add_portrait, L2R_OT_add_orbit, L2R_OT_show_as, L2R_OT_choose_face)
)
