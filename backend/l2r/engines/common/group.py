"""The portraits of one photo, rendered as one image."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...core.errors import InputError
from ...rendering.surface_renderer import RenderOutput
from ...scene.bust import Bust, Textures
from ...scene.camera import Camera, Window
from ...scene.edit import Edit
from ...scene.group_layout import GroupLayout, Placement
from ...scene.render_request import RenderRequest
from .portrait import Portrait

_NEAR_PLANE_FRACTION = 0.1  # of the camera's distance; a nearer head is not drawn
_MIN_ALPHA = 1e-12
_MATERIAL_CHANNEL_COUNT = 7

_Slices = tuple[slice, slice]


class _MemberView(NamedTuple):
    """The part of the group's image that one member can cover."""

    member: Portrait
    request: RenderRequest  # in the member's space
    slices: _Slices  # the rows and columns of the group's image that `request` draws
    scale: float
    depth: float  # metres from the group's camera to the head's centre, along its axis


class _Layer(NamedTuple):
    """A member's contribution to the group's image."""

    view: _MemberView
    slices: _Slices  # the bounds of the contribution in the member's image
    coverage: Tensor  # [height, width, 1] over `slices`: the alpha that nearer members leave visible
    draw_geometry: Callable[[], Tensor]

    def select_target(self, group_image: Tensor) -> Tensor:
        return group_image[self.view.slices][self.slices]


class Group(Portrait):
    """The result of `lift_all` as one portrait, whose origin is amid the heads. Members do not shade each other."""

    def __init__(self, portraits: Sequence[Portrait]) -> None:
        if len({portrait.size for portrait in portraits}) != 1:
            raise InputError("portraits is empty or has photos of several sizes; give the result of lift_all.")
        self.portraits, first = list(portraits), portraits[0]
        layout = GroupLayout.from_windows([portrait.window for portrait in portraits])
        self.window, self.distance, self.placements = layout.window, layout.distance, layout.placements
        self.engine, self.device, self.size = first.engine, first.device, first.size
        self.preview, self.face_thumbnails = first.preview, first.face_thumbnails
        self.eye_positions = first.eye_positions * self.placements[0].scale + self.placements[0].position
        self.max_yaw = min(portrait.max_yaw for portrait in portraits)
        self.max_pitch = min(portrait.max_pitch for portrait in portraits)

    @cached_property
    def bounds(self) -> Window:
        corners = []
        for yaw in (-self.max_yaw, 0, self.max_yaw):
            for pitch in (-self.max_pitch, 0, self.max_pitch):
                for member, placement in zip(self.portraits, self.placements, strict=True):
                    if projection := self._project_placement(placement, Camera(yaw, pitch)):
                        centre, magnification, _ = projection
                        corners.append(np.reshape(member.bounds, (2, 2)).T * magnification + centre)
        (left, bottom), (right, top) = np.min(corners, (0, 1)).tolist(), np.max(corners, (0, 1)).tolist()
        return Window(left, right, bottom, top)

    def cropped(self) -> Portrait:
        raise InputError("A crop shows one person, not a group; choose one face.")

    def textures(self) -> Textures:
        raise InputError("A group has no textures of its own; export each of its portraits.")

    def bust(self, textured: bool = True) -> Bust:
        raise InputError("A group has no bust of its own; use its generate_busts.")

    def generate_busts(self) -> Iterator[Bust]:
        """Yield the textured bust of every portrait, in group space."""
        for member, placement in zip(self.portraits, self.placements, strict=True):
            bust = member.bust()
            yield replace(bust, vertices=bust.vertices * placement.scale + placement.position)

    def draw_frames(self, requests: list[RenderRequest], edits: list[Edit]) -> Iterator[RenderOutput]:
        for request in requests:
            rgba, layers = self._composite_members(request, edits)
            yield rgba, partial(_composite_geometry, rgba, layers)

    def draw_material(self, request: RenderRequest) -> Tensor:
        rgba, layers = self._composite_members(request, [])
        material = rgba.new_zeros(*rgba.shape[:2], _MATERIAL_CHANNEL_COUNT)
        for layer in layers:
            member_material = layer.view.member.draw_material(layer.view.request)[layer.slices]
            layer.select_target(material).addcmul_(member_material, layer.coverage)
        return material.div_(rgba[..., 3:].clamp(min=_MIN_ALPHA))

    def _composite_members(self, request: RenderRequest, edits: list[Edit]) -> tuple[Tensor, list[_Layer]]:
        """Composite front to back with the disjoint-over operator, which leaves no seam between adjacent mattes."""
        camera = request.camera
        width, height = size = camera.size or self.compute_native_size(camera.window or self.window)
        members = zip(self.portraits, self.placements, strict=True)
        views = filter(None, (self._create_view(member, placement, request, size) for member, placement in members))
        image, layers = None, []
        for view in sorted(views, key=lambda view: view.depth):
            rgba, draw_geometry = next(view.member.draw_frames([view.request], edits))
            image = rgba.new_zeros(height, width, 4) if image is None else image
            slices = _find_covered_slices(rgba[..., 3])
            rgba, target = rgba[slices], image[view.slices][slices]
            coverage = torch.minimum(rgba[..., 3:], 1 - target[..., 3:]).clamp_(min=0)
            target[..., :3].addcmul_(rgba[..., :3], coverage)
            target[..., 3:] += coverage
            layers.append(_Layer(view, slices, coverage, draw_geometry))
        if image is None:
            return torch.zeros(height, width, 4), []
        image[..., :3] /= image[..., 3:].clamp(min=_MIN_ALPHA)
        return image, layers

    def _create_view(
        self, member: Portrait, placement: Placement, request: RenderRequest, size: tuple[int, int]
    ) -> _MemberView | None:
        """Return the view of `member` in the group's image of `size` (width, height), or None if it is outside."""
        camera = request.camera
        if not (projection := self._project_placement(placement, camera)):
            return None
        centre, magnification, depth = projection
        if camera == Camera():
            return _MemberView(member, request, (slice(None), slice(None)), placement.scale, depth)

        window = camera.window or self.window
        top_left, pixel_size = (window.left, window.top), np.divide((window.width, -window.height), size)
        corners = np.reshape(member.bounds, (2, 2)).T * magnification + centre
        corner_pixels = (corners - top_left) / pixel_size
        start, stop = np.floor(corner_pixels.min(0)).clip(0, size), np.ceil(corner_pixels.max(0)).clip(0, size)
        if (stop <= start).any():
            return None
        member_corners = (np.stack([start, stop]) * pixel_size + top_left - centre) / magnification
        (left, top), (right, bottom) = member_corners.tolist()
        (first_column, first_row), (width, height) = start.astype(int).tolist(), (stop - start).astype(int).tolist()

        backward, distance = camera.axes[:, 2], camera.distance or self.distance
        is_orthographic = math.isinf(distance)
        position = backward if is_orthographic else (backward * distance - placement.position) / placement.scale
        member_camera = Camera.at(position.tolist(), is_orthographic)
        member_camera = member_camera.relative_to_photo(placement.photo_position.tolist(), member.distance)
        member_camera = replace(member_camera, window=Window(left, right, bottom, top), size=(width, height))
        member_request = member.build_request(request.light, member_camera, request.look)
        slices = slice(first_row, first_row + height), slice(first_column, first_column + width)
        return _MemberView(member, member_request, slices, placement.scale, depth)

    def _project_placement(self, placement: Placement, camera: Camera) -> tuple[list[float], float, float] | None:
        """Return the head's (x, y) on the image plane, the metres there per portrait metre, and the head's depth.

        Return None if the head is behind the near plane.
        """
        x, y, z = (placement.position @ camera.axes).tolist()
        relative_depth = 1 - z / (camera.distance or self.distance)
        if relative_depth < _NEAR_PLANE_FRACTION:
            return None
        centre = [x / relative_depth, y / relative_depth]
        return centre, placement.scale / relative_depth, self.get_camera_distance(camera) - z


def _find_covered_slices(alpha: Tensor) -> _Slices:
    rows, columns = ((alpha.amax(axis) > 0).nonzero()[:, 0].tolist() or [0] for axis in (1, 0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _composite_geometry(rgba: Tensor, layers: list[_Layer]) -> Tensor:
    """Return [height, width, 4]: at every pixel, the normal and the depth of the member who covers most of it."""
    geometry, max_coverage = torch.zeros_like(rgba), torch.zeros_like(rgba[..., 3:])
    for layer in layers:
        view, target, target_coverage = layer.view, layer.select_target(geometry), layer.select_target(max_coverage)
        member_geometry = layer.draw_geometry()[layer.slices]
        head_depth = view.member.get_camera_distance(view.request.camera)
        member_geometry[..., 3].sub_(head_depth).mul_(view.scale).add_(view.depth)
        target.copy_(member_geometry.where(layer.coverage > target_coverage, target))
        target_coverage.clamp_(min=layer.coverage)
    return geometry
