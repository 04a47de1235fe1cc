"""The interface that every engine implements."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from torch import Tensor

from ...core.devices import copy_to_host
from ...core.errors import InputError
from ...core.types import Array
from ...rendering.photo_texture import compute_native_size
from ...rendering.surface_renderer import RenderOutput
from ...scene.bust import Bust, Textures
from ...scene.camera import Camera, Window
from ...scene.edit import Edit
from ...scene.frame import Frame
from ...scene.light import Light
from ...scene.look import Look
from ...scene.render_request import RenderRequest

_ROTATION_TOLERANCE = 1e-4  # on the elements of a rotation matrix


class Portrait(ABC):
    """A person lifted from a photo. Portrait space has the head's centre at the origin and the photo's camera on -Y."""

    engine: str
    max_yaw: float  # degrees to either side of the photo's view
    max_pitch: float

    device: str
    size: tuple[int, int]  # the photo's width and height in pixels
    window: Window  # the photo's extent
    distance: float  # metres from the photo's camera to the head's centre
    eye_positions: Array  # [2, 3]: the eye on the photo's left, then the other
    preview: Array  # the downsampled photo, as uint8 sRGB
    face_thumbnails: Array  # uint8 [face_count, size, size, 3], by face index
    face_index: int | None = None  # the `face` that it was lifted with

    @property
    @abstractmethod
    def bounds(self) -> Window:
        """A window that contains the person from every view in range, and ends where the photo crops them."""

    @abstractmethod
    def textures(self) -> Textures:
        """Return the photo's view as maps that another renderer can light."""

    @abstractmethod
    def bust(self, textured: bool = True) -> Bust:
        """Return the person as a closed mesh. Unless `textured`, it is a coarser one for casting shadows."""

    @abstractmethod
    def draw_frames(self, requests: list[RenderRequest], edits: list[Edit]) -> Iterator[RenderOutput]:
        """Yield one output on the device for every request. `edits` all have a non-zero strength."""

    @abstractmethod
    def draw_material(self, request: RenderRequest) -> Tensor:
        """Return [height, width, 7]: albedo, specular radiance and roughness."""

    def cropped(self) -> "Portrait":
        """Return the portrait as the engine's network renders it, without compositing it with the photo."""
        raise InputError(f"The {self.engine} engine has no crop; use the lite2relight engine.")

    def render(
        self, light: Light, camera: Camera | None = None, edits: Sequence[Edit] = (), look: Look | None = None
    ) -> Frame:
        """Render one frame. Without `camera`, it is aligned with the photo pixel for pixel."""
        return next(self.render_all(light, [camera or Camera()], edits, look))

    def render_all(
        self, light: Light, cameras: Iterable[Camera], edits: Sequence[Edit] = (), look: Look | None = None
    ) -> Iterator[Frame]:
        """Yield a frame for every camera. On a GPU this is faster than repeated calls to `render`."""
        requests = [self.build_request(light, camera, look or Look()) for camera in cameras]
        outputs = self.draw_frames(requests, [edit for edit in edits if edit.strength])
        for request, (rgba, draw_geometry) in zip(requests, copy_to_host(outputs), strict=True):
            yield Frame(rgba, self.engine, request.is_clamped, draw_geometry, partial(self.draw_material, request))

    def build_request(self, light: Light, camera: Camera, look: Look) -> RenderRequest:
        """Return the request that `render` draws for `camera`, which is clamped to the engine's range."""
        clamped_camera = camera.clamp_to_range(self.max_yaw, self.max_pitch)
        # Past the limit the person rotates with the camera, so the light rotates the other way in portrait space.
        rotation = camera.axes @ clamped_camera.axes.T
        is_rotated = not np.allclose(rotation, np.eye(3), atol=_ROTATION_TOLERANCE)
        is_clamped = is_rotated or clamped_camera.distance != camera.distance
        portrait_light = light.transform_to_frame(rotation) if is_rotated else light
        return RenderRequest(portrait_light, clamped_camera, is_clamped, look)

    def compute_native_size(self, window: Window) -> tuple[int, int]:
        """Return the width and height in pixels at which `window` has the photo's pixel density."""
        return compute_native_size(window, self.window, self.size[0])

    def get_camera_distance(self, camera: Camera) -> float:
        """Return the value, in metres, that the head's centre has in the depth pass of `camera`."""
        return camera.distance if camera.distance and math.isfinite(camera.distance) else self.distance

    def reject_edits(self, edits: Sequence[Edit]) -> None:
        """Raise InputError if there are `edits`. An engine without a latent space calls this."""
        if edits:
            raise InputError(
                f"The {self.engine} engine has no semantic edits; use the lite2relight engine, or set them to 0."
            )
