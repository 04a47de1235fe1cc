"""Redrawing the parts of Blender's interface that show the add-on's status."""

import bpy

from ..utils.errors import require_value


def redraw_panels() -> None:
    """Tag all sidebars and the preferences for redrawing."""
    for window in require_value(bpy.context.window_manager).windows:
        for area in window.screen.areas:
            for region in area.regions:
                if region.type == "UI" or area.type == "PREFERENCES":
                    region.tag_redraw()
