"""Paint a Fix: open the canvas on which the user corrects the matte."""

import bpy

from ..builders.matte_fix import create_matte_canvas, open_canvas_editor
from ..properties.portrait_settings import get_portrait_settings
from ..utils.steps import Steps
from .renderer import PortraitRenderer
from .target import JobTarget


def begin_matte_painting(context: bpy.types.Context) -> Steps[None]:
    """Return the steps that create the selected portrait's canvas, if it has none, and open it in an Image Editor."""
    target = JobTarget(context)

    def generate_steps() -> Steps[None]:
        portrait = target.find_portrait()
        if portrait is None or get_portrait_settings(portrait).matte_fix is None:
            renderer = PortraitRenderer(target.subject)
            yield from renderer.lift_subject()
            response = yield from renderer.request_asset("matte_sheet", "Drawing the matte")
            portrait = target.ensure_portrait()
            create_matte_canvas(portrait, response.arrays["pixels"])
        open_canvas_editor(portrait)

    return generate_steps()
