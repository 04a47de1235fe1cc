"""Widgets that both the panel and the preferences draw."""

import textwrap
from typing import Any

import bpy

from ..client.installer import estimate_gigabytes
from ..jobs.state import JobState
from ..properties.locations import get_installation
from ..utils.errors import require_value
from ..utils.state import get_state

# At an interface scale of 1.
_CHARACTER_WIDTH_PIXELS = 6.4
_TOTAL_MARGIN_PIXELS = 85
_MIN_LINE_LENGTH = 16  # characters
# Relative to a standard row.
_TEXT_LINE_HEIGHT = 0.85
_SET_UP_BUTTON_HEIGHT = 1.4


def draw_paragraph(
    layout: bpy.types.UILayout, context: bpy.types.Context, text: str, icon: Any, alert: bool = False
) -> None:
    """Draw `text` wrapped to the region's width, with `icon` on the first line, and in red if `alert`."""
    ui_scale = require_value(context.preferences).system.ui_scale or 1
    text_width_pixels = require_value(context.region).width / ui_scale - _TOTAL_MARGIN_PIXELS
    line_length = max(int(text_width_pixels / _CHARACTER_WIDTH_PIXELS), _MIN_LINE_LENGTH)
    column = layout.column(align=True)
    column.alert, column.scale_y = alert, _TEXT_LINE_HEIGHT
    for index, line in enumerate(textwrap.wrap(text, line_length)):
        column.label(text=line, icon="BLANK1" if index else icon)


def draw_job_status(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    """Draw the running job's progress bar and Cancel button, or the last error."""
    state = get_state(JobState)
    if job := state.current_job:
        column = layout.column(align=True)
        column.progress(text=job.step.text, factor=job.step.fraction)
        column.operator("l2r.cancel", icon="CANCEL")
    elif state.last_error:
        draw_paragraph(layout.box(), context, state.last_error, "ERROR", alert=True)


def draw_set_up(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    """Draw the Set Up or Update Backend button, with the download size and the online access switch."""
    download_gigabytes, disk_gigabytes = estimate_gigabytes()
    if get_installation().is_outdated():
        text = f"The backend belongs to another version of L2R. Updating can download about {download_gigabytes:g} GB."
        label = "Update Backend"
    else:
        text = f"Set-up downloads about {download_gigabytes:g} GB and uses {disk_gigabytes:g} GB of disk."
        label = "Set Up"
    draw_paragraph(layout, context, text, "INFO")
    if not bpy.app.online_access:
        layout.prop(require_value(context.preferences).system, "use_online_access", text="Allow Online Access")
    row = layout.row()
    row.scale_y, row.enabled = _SET_UP_BUTTON_HEIGHT, bool(bpy.app.online_access)
    row.operator("l2r.set_up", text=label, icon="IMPORT")
