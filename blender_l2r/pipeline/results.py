"""Applying the backend's results to a portrait."""

from typing import Any, NamedTuple

import bpy

from ..builders import plane
from ..builders.bust import build_shadow_caster, has_shadow_caster
from ..builders.display_modes import set_display_mode
from ..builders.principled_material import NamedArrays
from ..properties.portrait_settings import get_portrait_settings
from ..utils.state import get_state
from ..utils.steps import Steps
from .icon_cache import IconCache
from .renderer import LayerFiles, PortraitRenderer, RenderResult


class ShadowMesh(NamedTuple):
    """The untextured bust of the subject with that key."""

    arrays: NamedArrays
    subject_key: str


def request_shadow_mesh(renderer: PortraitRenderer, portrait: bpy.types.Object | None) -> Steps[ShadowMesh | None]:
    """Return the mesh for the shadow caster, or None if `portrait` already has that of the renderer's subject."""
    if has_shadow_caster(portrait, renderer.subject.key):
        return None
    response = yield from renderer.request_asset("bust", "Building the shadow", textured=False)
    return ShadowMesh(response.arrays, renderer.subject.key)


def store_result(
    portrait: bpy.types.Object,
    images: dict[str, Any],
    result: RenderResult,
    shadow_mesh: ShadowMesh | None,
    description: str,
) -> None:
    """Store `images` (by layer) on the portrait's plane, and show the plane. The panel displays `description`."""
    if shadow_mesh:
        build_shadow_caster(portrait, *shadow_mesh)
    plane.store_images(portrait, images, result.layout)
    set_display_mode(portrait, "RELIT")
    settings = get_portrait_settings(portrait)
    settings.made_with, settings.notice, settings.shows = result.made_with, " ".join(result.notices), description
    settings.device_reason = result.device_reason
    get_state(IconCache).store_icons(portrait, result.icons)


def store_still(
    portrait: bpy.types.Object, files: LayerFiles, result: RenderResult, shadow_mesh: ShadowMesh | None
) -> None:
    """Store one frame as packed images."""
    description = f"Still of frame {result.layout.poses[0].frame}"
    store_result(portrait, plane.create_still_images(portrait.name, files), result, shadow_mesh, description)


def preview_result(
    portrait: bpy.types.Object, files: LayerFiles, result: RenderResult, shadow_mesh: ShadowMesh | None = None
) -> None:
    """Show one frame instead of the stored images, until `plane.end_preview`."""
    if shadow_mesh:
        build_shadow_caster(portrait, *shadow_mesh)
    plane.show_preview(portrait, files, result.layout)
    get_state(IconCache).store_icons(portrait, result.icons)
