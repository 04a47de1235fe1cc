"""The base class of the engines."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...core.devices import describe_device
from ...perception.cutout import Cutout
from ...perception.detection.landmarks import LEFT_EYE, RIGHT_EYE
from ...rendering.surface_renderer import SurfaceRenderer
from ...scene.bust import Bust, Textures
from ...scene.camera import Camera, Window
from ...scene.render_request import RenderRequest
from .portrait import Portrait


class CutoutPortrait(Portrait):
    """A portrait lifted from a cutout, whose bounds, exports and material passes come from a `SurfaceRenderer`.

    A subclass sets `engine`, `max_yaw` and `max_pitch`, provides `renderer`, and implements `draw_frames`.
    """

    renderer: SurfaceRenderer

    def __init__(self, cutout: Cutout, device: torch.device) -> None:
        head = cutout.head
        self.device, self.distance = describe_device(device), head.distance
        self.size, self.preview, self.face_thumbnails = cutout.size, cutout.preview, cutout.face_thumbnails
        self.quarter_turns = cutout.quarter_turns
        self.window = head.box_to_window(0, 0, *self.size)
        eye_centres = np.stack([head.landmarks[eye].mean(0).numpy() for eye in (LEFT_EYE, RIGHT_EYE)])
        self.eye_positions = eye_centres @ Camera().axes.T

    @cached_property
    def bounds(self) -> Window:
        return self.renderer.compute_bounds(self.max_yaw, self.max_pitch)

    def textures(self) -> Textures:
        return self.renderer.export_textures()

    def bust(self, textured: bool = True) -> Bust:
        return self.renderer.export_bust(textured)

    def compute_lighting(self, request: RenderRequest) -> Tensor:
        """Return the lighting map [6, height, width] of the front. A subclass may override this to alter it."""
        return self.renderer.compute_lighting(request)

    def draw_material(self, request: RenderRequest) -> Tensor:
        return self.renderer.draw_material(request, self.compute_lighting(request))
