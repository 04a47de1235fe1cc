"""The description of one frame that an engine is asked to draw."""

from dataclasses import dataclass

from .camera import Camera
from .light import Light
from .look import Look


@dataclass(frozen=True)
class RenderRequest:
    """A camera within the engine's range of views, and the light in portrait space."""

    light: Light
    camera: Camera
    is_clamped: bool  # the caller's camera was outside that range
    look: Look
