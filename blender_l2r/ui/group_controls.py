"""The panel's controls for a photo of several people."""

from typing import Any

import bpy

from ..datablocks.groups import find_group_root, find_photo_camera
from ..jobs.state import JobState
from ..pipeline.groups import GroupOffer
from ..pipeline.icon_cache import IconCache
from ..properties.portrait_settings import get_portrait_settings
from ..scene.selection import list_selected_members
from ..utils.state import get_state
from .widgets import draw_job_status, draw_paragraph

# Relative to a standard row.
_FACE_ICON_SCALE = 3
_ADD_BUTTON_HEIGHT = 1.6
_FACE_COLUMN_COUNT = 3


def draw_offer(layout: Any, context: bpy.types.Context, portrait: bpy.types.Object, offer: GroupOffer) -> None:
    """Draw the button that adds the checked people, and a thumbnail and a checkbox for everyone."""
    count, is_idle = len(offer.checked_indices), not get_state(JobState).current_job
    draw_paragraph(layout, context, f"The photo shows {len(offer.face_indices)} people.", "COMMUNITY")
    if is_idle:
        row = layout.row()
        row.scale_y, row.enabled = _ADD_BUTTON_HEIGHT, count > 0
        row.operator("l2r.add_people", text=f"Add {count} Portrait{'' if count == 1 else 's'}", icon="ADD")
    draw_job_status(layout, context)
    box, icon_ids = layout.box(), get_state(IconCache).get_icon_ids(portrait, "faces")
    box.enabled = is_idle
    _draw_checkbox(box, "Everyone", -1, count == len(offer.face_indices))
    grid = box.grid_flow(row_major=True, columns=_FACE_COLUMN_COUNT, even_columns=True)
    for index in offer.face_indices:
        column = grid.column(align=True)
        column.template_icon(icon_ids[index], scale=_FACE_ICON_SCALE)
        _draw_checkbox(column, f"Face {index}", index, index in offer.checked_indices)


def draw_group_status(layout: Any, context: bpy.types.Context, portrait: bpy.types.Object) -> None:
    """If `portrait` is in a group, draw whom the panel acts on, the group's warnings and its camera's button."""
    if (root := find_group_root(portrait)) is None:
        return
    box = layout.box()
    if members := list_selected_members(context):
        text = f"Relight and Bake act on all {len(members)} portraits. The settings are those of '{portrait.name}'."
    else:
        text = f"Select '{root.name}' to move, relight or bake everyone."
    draw_paragraph(box, context, text, "COMMUNITY")
    if notice := get_portrait_settings(root).notice:
        draw_paragraph(box, context, notice, "ERROR")
    if find_photo_camera(root):
        box.operator("l2r.use_photo_camera", icon="VIEW_CAMERA")


def _draw_checkbox(layout: Any, text: str, face_index: int, is_checked: bool) -> None:
    icon = "CHECKBOX_HLT" if is_checked else "CHECKBOX_DEHLT"
    layout.operator("l2r.check_people", text=text, icon=icon, emboss=False).face = face_index
