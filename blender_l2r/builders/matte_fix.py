"""The canvas, Image Editor and brush with which the user paints a matte fix: green keeps and red removes."""

import os
from types import MappingProxyType
from typing import Any

import bpy

from ..datablocks.colour_spaces import assign_srgb_colour_space
from ..datablocks.images import remove_unused_image
from ..datablocks.parts import GENERATED_KEY
from ..properties.portrait_settings import get_portrait_settings, list_all_portraits
from ..utils.errors import require_value
from ..utils.lazy_numpy import np

MATTE_TOOL_ITEMS = (
    ("KEEP", "Keep", "Paint green, on what belongs to the person"),
    ("REMOVE", "Remove", "Paint red, on what does not belong to the person"),
    ("DONE", "Done", "Close the painting view. The fix stays"),
    ("CLEAR", "Clear Fixes", "Discard the picked objects and the painted fix"),
)
_BRUSH_COLOURS = MappingProxyType({"KEEP": (0, 1, 0), "REMOVE": (1, 0, 0)})
_BRUSH_NAME = "L2R Matte Fix"
_AREA_SPLIT_FRACTION = 0.4
_EDITOR_INITIALISATION_DELAY_SECONDS = 0.2  # until a new area has its size and its active tool


def create_matte_canvas(portrait: bpy.types.Object, pixels: Any) -> None:
    """Create the portrait's packed canvas from `pixels`: uint8 [height, width, 3], top row first."""
    height, width, _ = pixels.shape
    canvas: Any = bpy.data.images.new(f"{portrait.name} matte fix", width, height)
    assign_srgb_colour_space(canvas)  # first, as it clears the pixels
    rgba = np.dstack([pixels[::-1] / np.float32(255), np.ones((height, width), np.float32)])
    canvas.pixels.foreach_set(rgba.ravel())
    canvas.pack()
    canvas[GENERATED_KEY] = True
    get_portrait_settings(portrait).matte_fix = canvas


def apply_matte_tool(tool: str, portrait: bpy.types.Object) -> None:
    """Perform the action of `tool`, an identifier in MATTE_TOOL_ITEMS."""
    if tool in _BRUSH_COLOURS:
        _activate_brush(portrait, tool)
        return
    _close_canvas_editors(portrait)
    if tool == "CLEAR":
        settings = get_portrait_settings(portrait)
        canvas, settings.matte_fix = settings.matte_fix, None
        remove_unused_image(canvas)
        settings.matte_corrections.clear()
        portrait.update_tag()


def find_canvas_editors(portrait: bpy.types.Object) -> list[tuple[Any, Any]]:
    """Return the (window, area) of every Image Editor that shows the portrait's canvas."""
    canvas = get_portrait_settings(portrait).matte_fix
    return [(window, area) for window, area in _list_image_editors() if area.spaces.active.image == canvas]


def find_painted_portrait() -> bpy.types.Object | None:
    """Return a portrait whose canvas is open in an Image Editor."""
    if not any(GENERATED_KEY in area.spaces.active.image for _, area in _list_image_editors()):
        return None  # without a search of all objects
    return next(filter(find_canvas_editors, list_all_portraits()), None)


def open_canvas_editor(portrait: bpy.types.Object) -> None:
    """Open the canvas in paint mode by splitting the largest area, so that the result stays visible beside it."""
    context: Any = bpy.context
    if bpy.app.background or find_canvas_editors(portrait):
        return
    window = context.window or context.window_manager.windows[0]
    largest_area = max(window.screen.areas, key=lambda area: area.width * area.height)
    with context.temp_override(window=window, area=largest_area):
        bpy.ops.screen.area_split(direction="VERTICAL", factor=_AREA_SPLIT_FRACTION)
    area = window.screen.areas[-1]
    area.ui_type = "IMAGE_EDITOR"
    area.spaces.active.image, area.spaces.active.ui_mode = get_portrait_settings(portrait).matte_fix, "PAINT"
    bpy.app.timers.register(_initialise_canvas_editors, first_interval=_EDITOR_INITIALISATION_DELAY_SECONDS)


def _list_image_editors() -> list[tuple[Any, Any]]:
    """Return the (window, area) of every Image Editor that shows an image."""
    windows = require_value(bpy.context.window_manager).windows
    editors: Any = ((window, area) for window in windows for area in window.screen.areas if area.type == "IMAGE_EDITOR")
    return [(window, area) for window, area in editors if area.spaces.active.image]


def _close_canvas_editors(portrait: bpy.types.Object) -> None:
    for window, area in find_canvas_editors(portrait):
        with bpy.context.temp_override(window=window, area=area):
            area.spaces.active.image = None
            if bpy.ops.screen.area_close.poll():  # type: ignore[call-arg]
                bpy.ops.screen.area_close()


def _activate_brush(portrait: bpy.types.Object, tool: str) -> None:
    """Activate a dedicated brush, because the user's may smear or erase, and some builds of Blender include none."""
    image_paint: Any = require_value(bpy.context.scene).tool_settings.image_paint
    unified_settings_owner: Any = image_paint if bpy.app.version >= (5, 0) else image_paint.id_data.tool_settings
    brush: Any = bpy.data.brushes.get(_BRUSH_NAME) or bpy.data.brushes.new(_BRUSH_NAME, mode="TEXTURE_PAINT")
    brush.color, brush.strength = _BRUSH_COLOURS[tool], 1
    if unified_settings_owner.unified_paint_settings.use_unified_color:
        unified_settings_owner.unified_paint_settings.color = _BRUSH_COLOURS[tool]
    if bpy.app.version < (4, 3):
        image_paint.brush = brush
        return
    brush.asset_mark()
    asset_identifier = f"Brush{os.sep}{_BRUSH_NAME}"
    for window, area in find_canvas_editors(portrait)[:1]:
        with bpy.context.temp_override(window=window, area=area):
            bpy.ops.brush.asset_activate(asset_library_type="LOCAL", relative_asset_identifier=asset_identifier)


def _initialise_canvas_editors() -> None:
    """Fit every canvas to its editor and activate the Remove brush."""
    for portrait in list_all_portraits():
        for window, area in find_canvas_editors(portrait):
            region = next(region for region in area.regions if region.type == "WINDOW")
            with bpy.context.temp_override(window=window, area=area, region=region):
                bpy.ops.image.view_all(fit_view=True)
            _activate_brush(portrait, "REMOVE")
