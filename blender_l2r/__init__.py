"""L2R: relight a portrait photo with the scene's light. The work is done by a separate backend process."""

import atexit

import addon_utils
import bpy

from . import preferences
from .handlers import (
    bake_relocation,
    change_detection,
    colour_space_repair,
    gltf_export,
    live_preview,
    matte_canvas,
    matte_updates,
    part_synchronisation,
    render_guard,
    settings_changes,
)
from .jobs import runner
from .operators import backend, edits, group, matte, matte_picking, portrait, reference, relight
from .pipeline import icon_cache
from .properties import portrait_settings
from .ui import device_selector, matte_overlay, panel
from .utils.state import clear_states

# Handlers run in registration order: on save, `live_preview` must restore the baked images before `bake_relocation`
# changes their paths.
_MODULES = (
    portrait_settings,
    preferences,
    icon_cache,
    runner,
    colour_space_repair,
    change_detection,
    part_synchronisation,
    gltf_export,
    settings_changes,
    live_preview,
    render_guard,
    matte_canvas,
    matte_updates,
    bake_relocation,
    portrait,
    group,
    relight,
    matte,
    matte_picking,
    edits,
    reference,
    backend,
    device_selector,
    matte_overlay,
    panel,
)

# Blender's glTF exporter looks these names up in every enabled add-on.
glTF2ExportUserExtension = gltf_export.GltfExportExtension
glTF2_post_export_callback = gltf_export.restore_parts


def register() -> None:
    """Register the properties, handlers, operators and panels."""
    for module in _MODULES:
        module.register()
    if not bpy.app.binary_path:
        atexit.register(_disable_at_exit)


def unregister() -> None:
    """End all previews, jobs and child processes, and unregister in reverse order."""
    live_preview.end_all_previews()
    for module in reversed(_MODULES):
        module.unregister()
    clear_states()


def _disable_at_exit() -> None:
    """Work around the `bpy` module's exit: it hangs on a registered operator, and 4.2 crashes on property callbacks."""
    addon_utils.disable(__package__)
    for property_owner in (*portrait_settings.PROPERTY_GROUPS, preferences.Preferences):
        property_owner.__annotations__.clear()
