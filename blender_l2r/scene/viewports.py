"""Selection of the 3D viewport that the live preview follows."""

from dataclasses import dataclass, field
from typing import Any

import bpy

from ..utils.errors import require_value
from ..utils.state import get_state
from .viewpoint import Viewpoint


@dataclass
class ViewportHistory:
    """The last viewpoint of every viewport by its area's address, ordered so that the most recently moved is last."""

    viewpoints: dict[int, Viewpoint | None] = field(default_factory=dict)


def find_active_viewpoint(scene: bpy.types.Scene) -> Viewpoint | None:
    """Return the viewpoint of the most recently moved viewport that shows materials; None means the scene camera."""
    history = get_state(ViewportHistory)
    windows = (window for window in require_value(bpy.context.window_manager).windows if window.scene == scene)
    areas: Any = (area for window in windows for area in window.screen.areas if area.type == "VIEW_3D")
    current = {
        area.as_pointer(): _read_viewpoint(area) for area in areas if _shows_materials(area.spaces.active.shading)
    }
    unmoved = {
        address: viewpoint
        for address, viewpoint in history.viewpoints.items()
        if address in current and current[address] == viewpoint
    }
    moved = {address: viewpoint for address, viewpoint in current.items() if address not in unmoved}
    history.viewpoints = unmoved | moved
    return next(reversed(history.viewpoints.values()), None)


def _shows_materials(shading: Any) -> bool:
    return shading.type in ("MATERIAL", "RENDERED") or (shading.type == "SOLID" and shading.color_type == "TEXTURE")


def _read_viewpoint(area: Any) -> Viewpoint | None:
    space = area.spaces.active
    view = space.region_3d
    if bpy.app.background or (view.view_perspective == "CAMERA" and not space.use_local_camera):
        return None
    focal_length_pixels = view.window_matrix[0][0] * area.width / 2
    return Viewpoint(view.view_matrix.inverted_safe(), not view.is_perspective, focal_length_pixels)
