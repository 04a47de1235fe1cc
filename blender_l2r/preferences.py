"""The add-on's preferences: the backend's set-up and device, and the import of Lite2Relight weights."""

from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, StringProperty

from .handlers.live_preview import end_all_previews
from .pipeline.devices import DEVICE_ITEMS
from .properties.backend_settings import find_backend_interpreter, get_custom_interpreter
from .properties.locations import ADDON_PACKAGE
from .ui.device_selector import draw_device_selector
from .ui.widgets import draw_job_status, draw_paragraph, draw_set_up

_WEIGHTS_URL = "https://github.com/prraoo/lite2relight"
_WEIGHTS_LICENCE_NOTICE = (
    "The authors' weights are for non-commercial use only. Read their licence, download pretrained.zip, and import it."
)


def _make_interpreter_path_absolute(preferences: Any, _: object) -> None:
    """Resolve a path from the file browser, which is relative to the open .blend: that must not select the program."""
    if preferences.python.startswith("//") and bpy.path.abspath(preferences.python) != preferences.python:
        preferences.python = bpy.path.abspath(preferences.python)


class Preferences(bpy.types.AddonPreferences):
    """Lower layers read these through `properties.backend_settings.get_preferences`."""

    bl_idname = ADDON_PACKAGE

    if TYPE_CHECKING:
        weights_report: str
        launch_command: str
    else:
        weights_report: StringProperty(description="The report of the last import of weights")
        live: BoolProperty(
            name="Live Preview",
            description="Updates relit portraits as you move the view, the camera, the light or a slider",
            default=True,
            update=lambda preferences, context: end_all_previews(),
        )
        idle_minutes: IntProperty(
            name="Free GPU After",
            description="Idle minutes until the backend releases the GPU; 0 is never",
            default=5,
            min=0,
        )
        device: EnumProperty(name="Device", description="Where the backend computes", items=DEVICE_ITEMS)
        python: StringProperty(
            name="Backend Python",
            description="An interpreter that has l2r installed. Leave empty to use the one that Set Up creates",
            subtype="FILE_PATH",
            update=_make_interpreter_path_absolute,
        )
        launch_command: StringProperty(
            name="Launch Command",
            description="Starts the backend elsewhere, such as: ssh gpubox l2r serve. Your photos are sent there",
        )

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        self._draw_backend_status(context)
        draw_job_status(layout, context)
        layout.prop(self, "live")
        draw_device_selector(layout)
        layout.prop(self, "python")
        layout.prop(self, "launch_command")
        row = layout.row()
        row.prop(self, "idle_minutes", text="Free GPU After (Minutes)")
        row.operator("l2r.free_gpu")
        self._draw_weights_box(context)

    def _draw_backend_status(self, context: bpy.types.Context) -> None:
        layout = self.layout
        if self.launch_command.strip():
            draw_paragraph(layout, context, "Your launch command starts the backend, and photos go to it.", "URL")
        elif interpreter := get_custom_interpreter():
            draw_paragraph(layout, context, f"The backend runs in {interpreter}.", "CHECKMARK")
        elif find_backend_interpreter():
            row = layout.row()
            row.label(text="The backend is ready.", icon="CHECKMARK")
            row.operator("l2r.set_up", text="Set Up Again")
        else:
            draw_set_up(layout, context)

    def _draw_weights_box(self, context: bpy.types.Context) -> None:
        box = self.layout.box()
        box.label(text="Lite2Relight Engine (Optional)")
        draw_paragraph(box, context, _WEIGHTS_LICENCE_NOTICE, "INFO")
        row = box.row()
        link: Any = row.operator("wm.url_open", text=_WEIGHTS_URL.removeprefix("https://"), icon="URL")
        link.url = _WEIGHTS_URL
        row.operator("l2r.import_weights", icon="IMPORT")
        for line in self.weights_report.splitlines():
            draw_paragraph(box, context, line, "DOT")


def register() -> None:
    """Register the class, and add the add-on's entry to Blender's preferences if it is missing."""
    bpy.utils.register_class(Preferences)
    blender_preferences: Any = bpy.context.preferences
    if ADDON_PACKAGE not in blender_preferences.addons:  # as after `blender --addons`, which stores no preferences
        was_dirty = blender_preferences.is_dirty
        blender_preferences.addons.new().module = ADDON_PACKAGE
        blender_preferences.is_dirty = was_dirty


def unregister() -> None:
    """Unregister the class."""
    bpy.utils.unregister_class(Preferences)
