"""Cameras in portrait space: Z up, metres, the head's centre at the origin, and the photo's camera on -Y.

A view is rendered on the image plane that passes through the head's centre and faces the camera. Any real camera at
the same position, whatever its focal length, roll or shift, sees that plane exactly as it would see the person.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.types import Array

MIN_DISTANCE_METRES = 0.3  # keeps the camera outside the person
MAX_PIXELS = 160_000_000
PHOTO_FOCAL_LENGTH = 85 / 36  # assumed: an 85 mm lens on a 36 mm sensor, in units of the photo's long side


class Window(NamedTuple):
    """A rectangle on the image plane, in metres from the head's centre, with X right and Y up."""

    left: float
    right: float
    bottom: float
    top: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def snap_to_pixels(self, image_window: "Window", image_width: int) -> "Window":
        """Round every edge to the pixel grid of an image that covers `image_window` with `image_width` columns."""
        pixel_size = image_window.width / image_width
        origins = np.repeat([image_window.left, image_window.bottom], 2)
        return Window(*(np.rint((self - origins) / pixel_size) * pixel_size + origins).tolist())


@dataclass(frozen=True)
class Camera:
    """A camera that looks at the head's centre. A field that is None takes the photo's value."""

    yaw: float = 0.0  # degrees; positive moves the camera towards +X
    pitch: float = 0.0  # degrees; positive moves it towards +Z
    distance: float | None = None  # metres; infinite for an orthographic projection
    window: Window | None = None
    size: tuple[int, int] | None = None  # width and height in pixels

    def __post_init__(self) -> None:
        if not (math.isfinite(self.yaw) and math.isfinite(self.pitch)):
            raise InputError("The camera's yaw or pitch is not a number; give both in degrees.")
        if self.distance is not None and not self.distance >= 0:
            raise InputError(f"The camera's distance is {self.distance}; give a positive length in metres.")
        if self.window and not (0 < self.window.width < math.inf and 0 < self.window.height < math.inf):
            raise InputError("The camera's window is empty; make left less than right, and bottom less than top.")
        if self.size and not (min(self.size) >= 1 and math.prod(self.size) <= MAX_PIXELS):
            width, height = self.size
            raise InputError(
                f"A frame cannot be {width} x {height}; ask for 1 pixel to {MAX_PIXELS // 10**6} megapixels."
            )

    @classmethod
    def orbit(cls, yaw: float = 0.0, pitch: float = 0.0) -> "Camera":
        """Return the photo's camera, rotated about the head's centre by `yaw` and `pitch` degrees."""
        return cls(yaw, pitch)

    @classmethod
    def at(cls, position: Sequence[float], orthographic: bool = False) -> "Camera":
        """Return a camera at `position` (portrait space), or if `orthographic` at infinity in that direction."""
        x, y, z = position
        yaw_radians = math.atan2(x, 0.0 - y)  # -y would be -0.0 on the Z axis, which gives a yaw of 180 degrees
        pitch_radians = math.atan2(z, math.hypot(x, y))
        distance = math.inf if orthographic else math.hypot(x, y, z)
        return cls(math.degrees(yaw_radians), math.degrees(pitch_radians), distance)

    @property
    def axes(self) -> Array:
        """The rotation [3, 3] from camera to portrait space. Its columns are right, up, and towards the camera."""
        yaw, pitch = math.radians(self.yaw), math.radians(self.pitch)
        right = np.array([math.cos(yaw), math.sin(yaw), 0])
        backward = np.array([math.sin(yaw) * math.cos(pitch), -math.cos(yaw) * math.cos(pitch), math.sin(pitch)])
        return np.column_stack([right, np.cross(backward, right), backward])

    def relative_to_photo(self, photo_position: Sequence[float], photo_distance: float) -> "Camera":
        """Return the camera that differs from the portrait's own as this one differs from one at `photo_position`.

        A portrait is lifted for a camera on -Y at `photo_distance` metres, but a group's camera is beside that axis.
        Parallax is linear in the inverse distance, so that is what is offset. `distance` must be set.
        """
        photo_camera = Camera.at(photo_position)
        assert self.distance is not None
        assert photo_camera.distance is not None
        inverse_distance = 1 / max(self.distance, MIN_DISTANCE_METRES) + 1 / photo_distance
        inverse_distance -= 1 / max(photo_camera.distance, MIN_DISTANCE_METRES)
        return replace(
            self,
            yaw=math.remainder(self.yaw - photo_camera.yaw, 360),
            pitch=self.pitch - photo_camera.pitch,
            distance=1 / inverse_distance if inverse_distance > 0 else math.inf,
        )

    def clamp_to_range(self, max_yaw: float, max_pitch: float) -> "Camera":
        """Return the nearest camera within `max_yaw` and `max_pitch` degrees and beyond MIN_DISTANCE_METRES."""
        return replace(
            self,
            yaw=min(max(math.remainder(self.yaw, 360), -max_yaw), max_yaw),
            pitch=min(max(self.pitch, -max_pitch), max_pitch),
            distance=None if self.distance is None else max(self.distance, MIN_DISTANCE_METRES),
        )


def generate_orbit_cameras(frame_count: int, yaw_degrees: float, pitch_degrees: float) -> Iterator[Camera]:
    """Yield one loop of a figure of eight with these amplitudes, starting at the photo's camera."""
    for index in range(frame_count):
        phase = math.tau * index / frame_count
        yield Camera.orbit(yaw_degrees * math.sin(phase), pitch_degrees * math.sin(2 * phase))
