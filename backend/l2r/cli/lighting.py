"""The light and look that a command's options specify."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import InputError
from ..engines.common.portrait import Portrait
from ..light_estimation.reference import Reference
from ..scene.camera import Camera
from ..scene.edit import Edit
from ..scene.frame import Frame
from ..scene.light import Light
from ..scene.look import Look


class Lighting:
    """Loads the options of `add_light_options`. In a batch, `source_path` replaces --hdri or --reference."""

    def __init__(self, arguments: Namespace, source_path: Path | None = None) -> None:
        self._look = Look(arguments.exposure, arguments.shadow_softness, arguments.highlights, arguments.photo_light)
        self._backdrop: Reference | None = None
        if arguments.hdri:
            if arguments.composite or arguments.blend or arguments.reference_mask:
                raise InputError("--composite, --blend and --reference-mask need a reference; give --reference.")
            light = Light.from_hdri(source_path or arguments.hdri)
        else:
            reference_path = source_path or arguments.reference
            reference = Reference.read(reference_path, arguments.reference_mask, device=arguments.device)
            light = reference.light
            self._backdrop = reference if arguments.composite else None
        if arguments.blend:
            blend_path, weight = arguments.blend
            light = light.blended(Reference.read(blend_path, device=arguments.device).light, weight)
        self._light = replace(light, strength=arguments.strength).rotated(arguments.rotation)

    def render_frames(self, portrait: Portrait, cameras: list[Camera], edits: Sequence[Edit] = ()) -> Iterator[Frame]:
        """Render one frame per camera, composited over the reference if --composite is given."""
        frames = portrait.render_all(self._light, cameras, edits, self._look)
        return map(self._backdrop.composite, frames) if self._backdrop else frames

    def render_frame(self, portrait: Portrait, camera: Camera, edits: Sequence[Edit] = ()) -> Frame:
        """Render a single frame, as `render_frames` does."""
        return next(self.render_frames(portrait, [camera], edits))
