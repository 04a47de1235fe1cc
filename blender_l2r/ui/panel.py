"""The sidebar panel, in the 3D viewport and the Image Editor."""

from typing import Any

import bpy

from ..client.backend_process import BackendProcess
from ..handlers.live_preview import LivePreview
from ..jobs.state import JobState
from ..pipeline.groups import find_offer
from ..pipeline.preview import PortraitPreview
from ..properties.backend_settings import build_backend_command
from ..properties.portrait_settings import get_portrait_settings
from ..scene.selection import get_selection
from ..utils.state import get_state
from .group_controls import draw_group_status, draw_offer
from .sections import draw_sections
from .widgets import draw_job_status, draw_paragraph, draw_set_up

# Relative to a standard row.
_MAIN_BUTTON_HEIGHT = 1.6
_IMAGE_ICON_SCALE = 6


class _PortraitPanel(bpy.types.Panel):
    bl_label, bl_category, bl_region_type = "Relit Portrait", "L2R", "UI"

    def draw(self, context: bpy.types.Context) -> None:
        layout: Any = self.layout
        if build_backend_command() is None:
            draw_set_up(layout, context)
            draw_job_status(layout, context)
            return
        selection = get_selection(context)
        if selection.image is None and selection.portrait is None:
            _draw_main_button(layout, "l2r.add_portrait", "ADD")
            draw_paragraph(layout, context, "Add a photo or footage of a person, or select an image.", "INFO")
            draw_job_status(layout, context)
            return
        if selection.portrait and (offer := find_offer(selection.portrait)):
            draw_offer(layout, context, selection.portrait, offer)
            return
        if not get_state(JobState).current_job:  # the progress bar replaces these buttons
            _draw_main_button(layout, "l2r.relight", "LIGHT_SUN")
            row = layout.row(align=True)
            row.operator("l2r.add_orbit", icon="CAMERA_DATA")
            row.operator("l2r.bake", icon="RENDER_ANIMATION")
        draw_job_status(layout, context)
        if selection.portrait is None:
            layout.template_icon(layout.icon(selection.image), scale=_IMAGE_ICON_SCALE)
            layout.label(text=selection.image and selection.image.name, icon="IMAGE_DATA", translate=False)
        else:
            draw_group_status(layout, context, selection.portrait)
            _draw_portrait_status(layout, context, selection.portrait)
            draw_sections(layout, context, selection.portrait)
        layout.operator("l2r.add_portrait", text="Add Another Portrait", icon="ADD")
        if get_state(BackendProcess).holds_gpu:
            layout.operator("l2r.free_gpu", icon="TRASH")


class L2R_PT_viewport(_PortraitPanel):
    bl_space_type = "VIEW_3D"


class L2R_PT_image_editor(_PortraitPanel):
    bl_space_type = "IMAGE_EDITOR"


def _draw_main_button(layout: Any, operator_id: str, icon: str) -> None:
    row = layout.row()
    row.scale_y = _MAIN_BUTTON_HEIGHT
    row.operator(operator_id, icon=icon)


def _draw_portrait_status(layout: Any, context: bpy.types.Context, portrait: bpy.types.Object) -> None:
    """Draw what the plane shows, its engine and device, and any warnings."""
    settings = get_portrait_settings(portrait)
    if not settings.shows or settings.display != "RELIT":
        return
    preview = get_state(LivePreview).previews.get(portrait.session_uid, PortraitPreview())
    box = layout.box()
    draw_paragraph(box, context, f"{settings.shows}, {settings.made_with}", "IMAGE_PLANE")
    if settings.device_reason:
        draw_paragraph(box, context, settings.device_reason, "SYSTEM")
    if preview.error:
        draw_paragraph(box, context, f"No preview: {preview.error}", "ERROR", alert=True)
    if preview.is_bake_outdated:
        draw_paragraph(box, context, "The bake is out of date here. Bake again before you hand the file on.", "TIME")
    if notice := " ".join(preview.notices) or settings.notice:
        draw_paragraph(box, context, notice, "INFO")


register, unregister = bpy.utils.register_classes_factory((L2R_PT_viewport, L2R_PT_image_editor))
