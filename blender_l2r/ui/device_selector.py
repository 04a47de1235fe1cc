"""The Device menu, in the panel and the preferences."""

from typing import Any

import bpy

from ..pipeline.devices import get_device_choices
from ..properties.backend_settings import get_preferences

_LABEL_WIDTH_FRACTION = 0.24


class L2R_MT_devices(bpy.types.Menu):
    """The backend's devices, by product name."""

    bl_label, bl_description = "Device", "Where the backend computes"

    def draw(self, context: bpy.types.Context | None) -> None:
        layout: Any = self.layout
        for identifier, label in get_device_choices().items():
            layout.prop_enum(get_preferences(), "device", identifier, text=label, translate=False)


def draw_device_selector(layout: bpy.types.UILayout) -> None:
    """Draw the menu, and the button that refreshes it."""
    split = layout.split(factor=_LABEL_WIDTH_FRACTION)
    split.label(text="Device:")
    row = split.row(align=True)
    row.menu(L2R_MT_devices.__name__, text=get_device_choices()[get_preferences().device], translate=False)
    row.operator("l2r.list_devices", text="", icon="FILE_REFRESH")


register, unregister = bpy.utils.register_classes_factory((L2R_MT_devices,))
