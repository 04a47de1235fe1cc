"""The collapsible sections of the panel, which hold a portrait's settings."""

from collections.abc import Callable
from typing import Any, NamedTuple

import bpy

from ..builders.matte_fix import find_canvas_editors
from ..datablocks.parts import find_part
from ..pipeline.icon_cache import IconCache
from ..pipeline.matte_preview import MattePreview
from ..properties.backend_settings import get_preferences
from ..properties.portrait_settings import (
    DISPLAY_MODE_ITEMS,
    EDGE_PROPERTY_NAMES,
    LOOK_PROPERTY_NAMES,
    get_portrait_settings,
)
from ..scene.footage_source import is_footage, is_movie
from ..utils.state import get_state
from .device_selector import draw_device_selector
from .widgets import draw_paragraph

# Relative to a standard row.
_LIGHT_BALL_ICON_SCALE = 3.5
_FACE_ICON_SCALE = 3
_FACE_COLUMN_COUNT = 3


class _Section(NamedTuple):
    identifier: str  # under which a .blend file stores whether the section is open
    title: str
    draw_body: Callable[[Any, bpy.types.Context, bpy.types.Object], None]
    is_closed_by_default: bool = False


def draw_sections(layout: Any, context: bpy.types.Context, portrait: bpy.types.Object) -> None:
    """Draw the header of every section, and the body of those that are open."""
    for section in _SECTIONS:
        header, body = layout.panel(section.identifier, default_closed=section.is_closed_by_default)
        header.label(text=section.title)
        if body:
            body.use_property_split, body.use_property_decorate = True, False
            section.draw_body(body, context, portrait)


def _draw_light_section(layout: Any, context: bpy.types.Context, portrait: bpy.types.Object) -> None:
    settings = get_portrait_settings(portrait)
    if settings.display != "RELIT":
        draw_paragraph(layout, context, "Blender lights the person now. These settings are the Relit Plane's.", "INFO")
    row = layout.row()
    for icon_id in get_state(IconCache).get_icon_ids(portrait, "balls"):
        row.template_icon(icon_id, scale=_LIGHT_BALL_ICON_SCALE)
    column = layout.column(align=True)
    column.use_property_split, column.active = False, settings.display == "RELIT"
    if settings.reference is None:
        column.prop(settings, "scene_light")
    for property_name in ("light_rotation", *LOOK_PROPERTY_NAMES):
        _draw_animatable_property(column, settings, property_name)
    for index, edit in enumerate(settings.edits):
        if edit.content:
            row = column.row(align=True)
            row.prop(edit, "strength", text=edit.name, slider=True, translate=False)
            row.operator("l2r.remove_edit", text="", icon="X").index = index
    if settings.engine == "lite2relight" or "lite2relight" in settings.made_with:
        layout.operator("l2r.add_edit", icon="ADD")


def _draw_reference_section(layout: Any, context: bpy.types.Context, portrait: bpy.types.Object) -> None:
    settings = get_portrait_settings(portrait)
    layout.operator("l2r.match_lighting", icon="IMAGE_REFERENCE")
    if settings.reference is None:
        return
    layout.template_ID(settings, "reference")
    if settings.second_reference:
        layout.template_ID(settings, "second_reference")
        _draw_animatable_property(layout, settings, "reference_blend")
    else:
        layout.operator("l2r.match_lighting", text="Blend With Another", icon="ADD").second = True
    column = layout.column(align=True)
    column.operator("l2r.reference_to_world", icon="WORLD")
    column.operator("l2r.add_backdrop", icon="IMAGE_BACKGROUND")


def _draw_person_section(layout: Any, context: bpy.types.Context, portrait: bpy.types.Object) -> None:
    settings, face_icon_ids = get_portrait_settings(portrait), get_state(IconCache).get_icon_ids(portrait, "faces")
    layout.template_ID(settings, "image", open="image.open")
    if len(face_icon_ids) > 1:
        grid = layout.grid_flow(row_major=True, columns=_FACE_COLUMN_COUNT, even_columns=True)
        for index, icon_id in enumerate(face_icon_ids):
            column = grid.column(align=True)
            column.template_icon(icon_id, scale=_FACE_ICON_SCALE)
            column.operator("l2r.choose_face", text=f"Face {index}", depress=index == settings.face).face = index
    elif not face_icon_ids or settings.face:
        layout.prop(settings, "face")
    if settings.image:
        layout.prop(settings.image, "source")
    if is_footage(settings.image):
        layout.prop(settings, "first_frame")
    if is_movie(settings.image):
        layout.prop(settings, "use_movie_timing")
    layout.prop(settings, "engine")


def _draw_matte_section(layout: Any, context: bpy.types.Context, portrait: bpy.types.Object) -> None:
    settings, preview = get_portrait_settings(portrait), get_state(MattePreview)
    layout.operator("l2r.pick_objects", icon="RESTRICT_SELECT_OFF", depress=preview.is_picking)
    if preview.status_text or preview.is_picking:
        text = preview.status_text or "Click adds an object, Ctrl-click removes it. Esc ends."
        draw_paragraph(layout, context, text, "INFO")
    if find_canvas_editors(portrait):
        draw_paragraph(layout, context, "Yellow is the outline. A dab inside an object takes all of it.", "INFO")
        row = layout.row(align=True)
        for tool, icon in (("KEEP", "ADD"), ("REMOVE", "REMOVE"), ("DONE", "CHECKMARK")):
            row.operator("l2r.matte_tool", text=tool.title(), icon=icon).tool = tool
    else:
        layout.operator("l2r.paint_matte", icon="BRUSH_DATA")
    if settings.matte_fix or settings.matte_corrections:
        layout.operator("l2r.matte_tool", text="Clear Fixes", icon="X").tool = "CLEAR"
    layout.template_ID(settings, "mask", open="image.open", text="Mask")
    if settings.mask and is_footage(settings.image):
        layout.prop(settings.mask, "source")
    column = layout.column(align=True)
    for property_name in EDGE_PROPERTY_NAMES:
        column.prop(settings, property_name)


def _draw_display_section(layout: Any, context: bpy.types.Context, portrait: bpy.types.Object) -> None:
    column, current_mode = layout.column(align=True), get_portrait_settings(portrait).display
    for mode, label, _, icon, _ in DISPLAY_MODE_ITEMS:
        column.operator("l2r.show_as", text=label, icon=icon, depress=mode == current_mode).mode = mode


def _draw_render_section(layout: Any, context: bpy.types.Context, portrait: bpy.types.Object) -> None:
    settings, column = get_portrait_settings(portrait), layout.column(align=True)
    column.use_property_split = False
    column.prop(get_preferences(), "live")
    column.prop(settings, "keep_up_to_date")
    if shadow_caster := find_part(portrait, "shadow"):
        column.prop(shadow_caster, "visible_shadow", text="Cast Shadow")
    column.prop(settings, "passes")
    layout.operator("l2r.set_up_compositor", icon="NODE_COMPOSITING")
    draw_device_selector(layout)


def _draw_animatable_property(layout: Any, owner: Any, property_name: str) -> None:
    row = layout.row(align=True)
    row.use_property_split = False
    row.prop(owner, property_name)
    row.prop_decorator(owner, property_name)


_SECTIONS = (
    _Section("l2r__light", "Light", _draw_light_section),
    _Section("l2r__reference", "Reference", _draw_reference_section),
    _Section("l2r__person", "Person", _draw_person_section),
    _Section("l2r__matte", "Matte", _draw_matte_section, is_closed_by_default=True),
    _Section("l2r__show_as", "Show As", _draw_display_section, is_closed_by_default=True),
    _Section("l2r__output", "Render", _draw_render_section, is_closed_by_default=True),
)
