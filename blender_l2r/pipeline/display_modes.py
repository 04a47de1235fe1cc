"""Show As: switch a portrait between the relit plane, the Principled plane and the bust."""

import bpy

from ..builders.bust import build_bust
from ..builders.display_modes import set_display_mode
from ..builders.principled_plane import build_principled_plane
from ..datablocks.parts import find_part
from ..utils.steps import Steps
from .relight import relight_target
from .renderer import PortraitRenderer
from .target import JobTarget, run_for_each_target


def switch_display_mode(context: bpy.types.Context, mode: str) -> Steps[None]:
    """Return the steps that show the selection as "RELIT", "LIT_PLANE" or "BUST". The last two are always rebuilt."""
    return run_for_each_target(context, lambda target: _switch_target(target, mode))


def _switch_target(target: JobTarget, mode: str) -> Steps[None]:
    existing_portrait = target.find_portrait()
    if mode == "RELIT" and not (existing_portrait and find_part(existing_portrait, "plane")):
        return relight_target(target)

    def generate_steps() -> Steps[None]:
        if mode != "RELIT":
            renderer = PortraitRenderer(target.subject)
            yield from renderer.lift_subject()
            if mode == "BUST":
                response = yield from renderer.request_asset("bust", "Building the bust", textured=True)
                build_bust(target.ensure_portrait(), response.arrays)
            else:
                response = yield from renderer.request_asset("textures", "Making the textures")
                build_principled_plane(target.ensure_portrait(), response.fields["window"], response.arrays)
        set_display_mode(target.ensure_portrait(), mode)

    return generate_steps()
