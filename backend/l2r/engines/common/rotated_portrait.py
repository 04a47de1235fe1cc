"""The portrait of a person who is horizontal or upside down in the photo."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ...core.types import Array
from ...imaging.tensor_maps import sample_map
from ...rendering.surface_renderer import RenderOutput
from ...scene.bust import Bust, Textures
from ...scene.camera import Camera, Window
from ...scene.edit import Edit
from ...scene.render_request import RenderRequest
from .portrait import Portrait

_MIN_RESIDUAL_ROLL_RADIANS = 1e-4  # a smaller roll is not resampled


class RotatedPortrait(Portrait):
    """Wraps a portrait that was lifted upright, and rotates its results back to the photo's orientation."""

    def __init__(self, upright: Portrait, quarter_turns: int) -> None:
        """Wrap `upright`, which was lifted from the photo rotated anticlockwise by `quarter_turns`."""
        self._upright, self._quarter_turns = upright, quarter_turns
        cosine, sine = round(math.cos(quarter_turns * math.pi / 2)), round(math.sin(quarter_turns * math.pi / 2))
        self._to_upright = np.array([[cosine, 0, -sine], [0, 1, 0], [sine, 0, cosine]], np.float32)
        self.engine, self.device, self.distance = upright.engine, upright.device, upright.distance
        self.max_yaw, self.max_pitch = self._rotate_extents((upright.max_yaw, upright.max_pitch))
        self.size, self.window = self._rotate_extents(upright.size), _rotate_window(upright.window, -quarter_turns)
        self.eye_positions, self.face_thumbnails = upright.eye_positions @ self._to_upright, upright.face_thumbnails
        self.preview = np.rot90(upright.preview, -quarter_turns).copy()

    @property
    def bounds(self) -> Window:
        return _rotate_window(self._upright.bounds, -self._quarter_turns)

    def cropped(self) -> Portrait:
        return self._upright.cropped()

    def textures(self) -> Textures:
        maps = vars(self._upright.textures()).copy()
        window = _rotate_window(maps.pop("window"), -self._quarter_turns)
        maps["normals"] = maps["normals"] @ self._to_upright[np.ix_([0, 2, 1], [0, 2, 1])]
        return Textures(window, **{name: np.rot90(image, -self._quarter_turns).copy() for name, image in maps.items()})

    def bust(self, textured: bool = True) -> Bust:
        bust = self._upright.bust(textured)
        return replace(bust, vertices=bust.vertices @ self._to_upright, normals=bust.normals @ self._to_upright)

    def draw_frames(self, requests: list[RenderRequest], edits: list[Edit]) -> Iterator[RenderOutput]:
        outputs = self._upright.draw_frames([self._to_upright_request(request) for request in requests], edits)
        for request, (rgba, draw_geometry) in zip(requests, outputs, strict=True):
            yield self._rotate_image(rgba, request), partial(self._draw_rotated_geometry, draw_geometry, request)

    def draw_material(self, request: RenderRequest) -> Tensor:
        return self._rotate_image(self._upright.draw_material(self._to_upright_request(request)), request)

    def _draw_rotated_geometry(self, draw_upright_geometry: Callable[[], Tensor], request: RenderRequest) -> Tensor:
        geometry = self._rotate_image(draw_upright_geometry(), request)
        geometry[..., :2] = geometry[..., :2] @ geometry.new_tensor(self._compute_roll_matrix(request))
        return geometry

    def _rotate_extents[T](self, extents: tuple[T, T]) -> tuple[T, T]:
        """Swap a horizontal and a vertical extent if the number of quarter turns is odd."""
        horizontal, vertical = extents
        return (vertical, horizontal) if self._quarter_turns % 2 else extents

    def _to_upright_request(self, request: RenderRequest) -> RenderRequest:
        camera = request.camera
        direction = Camera.at((self._to_upright @ camera.axes[:, 2]).tolist())
        window = camera.window and _rotate_window(camera.window, self._quarter_turns)
        size = camera.size and self._rotate_extents(camera.size)
        upright_camera = Camera(direction.yaw, direction.pitch, camera.distance, window, size)
        return replace(request, light=request.light.transform_to_frame(self._to_upright.T), camera=upright_camera)

    def _compute_roll_matrix(self, request: RenderRequest) -> Array:
        """Return the rotation [2, 2] from the right and up axes of the requested image to those of the upright one."""
        upright_axes = self._to_upright_request(request).camera.axes
        return np.asarray((upright_axes.T @ self._to_upright @ request.camera.axes)[:2, :2])

    def _rotate_image(self, upright_image: Tensor, request: RenderRequest) -> Tensor:
        """Rotate an image [height, width, channels] back. With both yaw and pitch, a residual roll is resampled."""
        image, window = upright_image.rot90(-self._quarter_turns), request.camera.window or self.window
        residual_roll = self._to_upright[::2, ::2].T @ self._compute_roll_matrix(request)
        if abs(residual_roll[0, 1]) < _MIN_RESIDUAL_ROLL_RADIANS:
            return image.contiguous()
        centre = image.new_tensor([window.left + window.right, window.bottom + window.top]) / 2
        half_size = image.new_tensor([window.width, -window.height]) / 2
        v, u = ((torch.arange(length, device=image.device) + 0.5) * 2 / length - 1 for length in image.shape[:2])
        points = torch.stack(torch.meshgrid(u, v, indexing="xy"), -1) * half_size + centre
        uvs = (points @ image.new_tensor(residual_roll.T) - centre) / half_size
        return sample_map(image.permute(2, 0, 1), uvs, "zeros").permute(1, 2, 0).contiguous()


def _rotate_window(window: Window, quarter_turns: int) -> Window:
    """Rotate `window` anticlockwise about the origin."""
    for _ in range(quarter_turns % 4):
        window = Window(-window.top, -window.bottom, window.left, window.right)
    return window
