"""Relight: render the current frame at the photo's resolution, and pack it into the .blend file."""

import math

import bpy

from ..utils.steps import Steps
from .renderer import PortraitRenderer
from .results import request_shadow_mesh, store_still
from .target import JobTarget, run_for_each_target


def relight_portrait(context: bpy.types.Context) -> Steps[None]:
    """Return the steps that relight the selected portrait, group or image."""
    return run_for_each_target(context, relight_target)


def relight_target(target: JobTarget) -> Steps[None]:
    """Read the scene immediately, and return the steps that relight `target` in that state."""
    reader = target.create_request_reader()
    request = reader.read_current_frame()
    snapshot = reader.create_scene_snapshot([request], frozen=True)

    def generate_steps() -> Steps[None]:
        renderer = PortraitRenderer(target.subject)
        yield from renderer.lift_subject()
        files, result = yield from renderer.render_still(request, math.inf, snapshot)
        shadow_mesh = yield from request_shadow_mesh(renderer, target.find_portrait())
        store_still(target.ensure_portrait(), files, result, shadow_mesh)

    return generate_steps()
