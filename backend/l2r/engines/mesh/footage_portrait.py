"""The portrait of one frame of footage, with a motion-compensated temporal filter on its shading."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from ...core.types import Array
from ...imaging.filters import blur_gaussian, resize_image
from ...imaging.tensor_maps import array_to_map
from ...perception.cutout import Cutout
from ...perception.optical_flow import OpticalFlow
from ...rendering.surface_renderer import RenderOutput
from ...scene.camera import Camera, Window
from ...scene.edit import Edit
from ...scene.render_request import RenderRequest
from .portrait import MeshPortrait

_COMPARISON_SIGMA = 0.8  # pixels of the flow image
_MAX_FLICKER = 0.8  # in log luminance; a larger difference is treated as motion
_BLACK_LEVEL = 0.005  # of the frame's mean luminance
_LUMINANCE_EPSILON = 1e-9


class Neighbour(NamedTuple):
    """A nearby frame that contributes to the temporal filter."""

    portrait: "FootagePortrait"
    flow: OpticalFlow  # warps that frame to the filtered frame
    weight: Array  # [height, width] at the flow's resolution; 0 where that frame shows something else


class FootagePortrait(MeshPortrait):
    """One frame's person, in the coordinate frame of `first_cutout`. If `cutout` is None, renders are transparent."""

    def __init__(self, cutout: Cutout | None, first_cutout: Cutout, device: torch.device) -> None:
        super().__init__(cutout or first_cutout, device)
        head, first_head = (cutout or first_cutout).head, first_cutout.head
        x, y = (head.centre - first_head.centre) / first_head.pixels_per_metre
        self._is_present = cutout is not None
        self._head_offset = np.array([x, 0, -y])  # metres
        self._head_scale = head.pixels_per_metre / first_head.pixels_per_metre
        self._distance_scale = head.distance / first_head.distance
        self._neighbours: list[Neighbour] = []
        self.window = first_head.box_to_window(0, 0, *self.size)
        self.eye_positions = self._head_offset + self._head_scale * self.eye_positions

    @property
    def bounds(self) -> Window:
        return self.window

    def copy_with_neighbours(self, neighbours: list[Neighbour]) -> "FootagePortrait":
        """Return a shallow copy whose shading is averaged with that of `neighbours`."""
        filtered = copy.copy(self)
        filtered._neighbours = [neighbour for neighbour in neighbours if neighbour.portrait._is_present]
        return filtered

    def draw_frames(self, requests: list[RenderRequest], edits: list[Edit]) -> Iterator[RenderOutput]:
        for rgba, draw_geometry in super().draw_frames(
            [self._localise_request(request) for request in requests], edits
        ):
            yield (rgba, draw_geometry) if self._is_present else (rgba.zero_(), rgba.clone)

    def draw_material(self, request: RenderRequest) -> Tensor:
        return super().draw_material(self._localise_request(request))

    def compute_lighting(self, request: RenderRequest) -> Tensor:
        lighting = super().compute_lighting(request)
        if not self._neighbours:
            return lighting
        gain = resize_image(self._compute_temporal_gain(request, lighting), self.size[::-1])
        grid_gain = self.surface.grid.resample_image(gain[self.surface.texture.photo_slices])
        return lighting * array_to_map(grid_gain, lighting.device)

    def _compute_temporal_gain(self, request: RenderRequest, lighting: Tensor) -> Array:
        """Return the factor, at the flow's resolution, that moves the relit luminance towards the neighbours'."""
        shape = self._neighbours[0].flow.displacements.shape
        current = self._draw_luminance_and_alpha(lighting, shape)
        black_level = _BLACK_LEVEL * current[..., 0].mean() + _LUMINANCE_EPSILON
        log_gain = np.zeros(shape[:2], np.float32)
        for portrait, flow, weight in self._neighbours:
            warped = flow.warp_image(portrait._draw_luminance_and_alpha(portrait.compute_lighting(request), shape))
            overlap = current[..., 1] * warped[..., 1]
            warped_luminance = blur_gaussian(warped[..., 0] * overlap, _COMPARISON_SIGMA) + black_level
            current_luminance = blur_gaussian(current[..., 0] * overlap, _COMPARISON_SIGMA) + black_level
            log_ratio = np.log(warped_luminance / current_luminance)
            log_gain += weight * log_ratio / (1 + (log_ratio / _MAX_FLICKER) ** 4)
        return np.exp(log_gain)

    def _draw_luminance_and_alpha(self, lighting: Tensor, shape: tuple[int, ...]) -> Array:
        """Return the full frame under `lighting` as [height, width, 2], resized to `shape`."""
        rgba = resize_image(self.renderer.draw_photo_view(lighting).cpu().numpy(), shape)
        return np.dstack([cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY).clip(0), rgba[..., 3]])

    def _localise_request(self, request: RenderRequest) -> RenderRequest:
        """Transform the camera of `request` from the footage's coordinate frame to that of this frame's head."""
        camera = request.camera
        if camera == Camera():
            return request
        x, y, _ = self._head_offset @ camera.axes
        window = camera.window or self.window
        local_camera = replace(
            camera,
            distance=camera.distance and camera.distance * self._distance_scale,
            window=Window(*(np.subtract(window, [x, x, y, y]) / self._head_scale).tolist()),
            size=camera.size or self.compute_native_size(window),
        )
        return replace(request, camera=local_camera)
