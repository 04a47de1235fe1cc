"""Rasterising the meshes, running a fragment shader on them, and antialiasing the result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor
from torch.nn import functional

from ..imaging.tensor_maps import compute_linear_ramp
from ..scene.camera import Window
from .mesh import Mesh
from .rasteriser import rasterise_triangles
from .view import View, compute_texture_stretch

_BAND_PIXEL_COUNT = 1_500_000  # rasterised at once, which bounds memory

_INFILL_STRETCH_START, _INFILL_STRETCH_RANGE = 2.2, 2.5  # texture stretch over which infill replaces the texture
_MIRROR_STRETCH_START = 1.5  # texture stretch from which the mirrored texture replaces it
_FULL_BACK_INFILL_RADIANS = 0.1  # from the photo's view, at which the back is all infill
_FULL_OPACITY_RADIANS = 0.15  # from the photo's view, at which the solid is opaque whatever its matte
_OVERLAY_DEPTH_METRES = 0.07, 0.05  # behind the solid, between which an overlay fades in

_DEPTH_EDGE_METRES = 0.012  # the Laplacian of depth that marks an occlusion edge
_MIN_EDGE_STRENGTH = 0.05
_EDGE_FILTER = 1, 2, 1, 2, 4, 2, 1, 2, 1  # binomial, 3 x 3
_OVERLAY_EPSILON, _MIN_EDGE_ALPHA = 1e-9, 1e-6


@dataclass(frozen=True)
class RenderTarget:
    """The extent and format of an image."""

    window: Window
    size: tuple[int, int]  # width and height in pixels
    channel_count: int


@dataclass(frozen=True)
class ShaderInputs:
    """The interpolated vertex attributes of a batch of fragments. `Mesh` describes those of the same names."""

    points: Tensor  # [count, 3]
    proximity: Tensor  # [count], approximately in metres
    uvs: Tensor  # [count, 2]
    detail_uvs: Tensor  # [count, 2]
    mirror_uvs: Tensor  # [count, 2]
    mirror_weight: Tensor  # [count]
    back_weight: Tensor  # [count]
    infill_weight: Tensor  # [count]: 1 where the photo samples the surface too sparsely to texture this view
    opacity: Tensor  # [count]: 1 where the view ray enters the solid, which overrides the matte


FragmentShader = Callable[[ShaderInputs], Tensor]
"""Returns [channel_count, count], with alpha last."""


@dataclass(frozen=True)
class Overlay:
    """A mesh that is drawn over the solid, even where it lies slightly inside it."""

    vertices: Tensor  # [vertex_count, 3]
    triangles: Tensor  # [3, triangle_count]
    shader: Callable[[Tensor], Tensor]  # from points [count, 3] to [channel_count, count], with alpha last


def draw_meshes(
    meshes: tuple[Mesh, Mesh],
    view: View,
    photo_view: View,
    target: RenderTarget,
    shader: FragmentShader,
    overlays: Sequence[Overlay] = (),
) -> Tensor:
    """Draw the solid and the fringe, and return [height, width, channel_count] with straight alpha last.

    The fringe is drawn first, so it lies behind the solid from every view.
    """
    solid, fringe = meshes
    zeros = torch.zeros_like(fringe.back_weight)
    batches = chain(
        _generate_shader_inputs(fringe, view, target, zeros, zeros, zeros),
        _generate_shader_inputs(solid, view, target, *_compute_view_weights(solid, view, photo_view)),
    )
    width, height = target.size
    image, opacity = zeros.new_zeros(height * width, target.channel_count), zeros.new_zeros(height * width)
    proximity = torch.zeros_like(opacity)
    for pixel_indices, inputs in batches:
        image.index_copy_(0, pixel_indices, shader(inputs).T)
        opacity.index_copy_(0, pixel_indices, inputs.opacity)
        proximity.index_copy_(0, pixel_indices, inputs.proximity)
    for overlay in overlays:
        _composite_overlay(overlay, view, target, image, opacity, proximity)
    return _antialias_edges(image.view(height, width, -1), opacity.view(height, width), proximity.view(height, width))


def _compute_view_weights(solid: Mesh, view: View, photo_view: View) -> tuple[Tensor, Tensor, Tensor]:
    """Return per vertex, in 0..1: the infill weight, the factor on the mirror weight, and the opacity."""
    directions, photo_directions = (
        functional.normalize(camera.axes[:, 2] - solid.vertices * camera.inverse_distance, dim=1)
        for camera in (view, photo_view)
    )
    deviation_radians = (directions - photo_directions).norm(dim=1)
    stretch = compute_texture_stretch((directions * solid.normals).sum(1), (photo_directions * solid.normals).sum(1))
    stretch_infill = (stretch - _INFILL_STRETCH_START) / _INFILL_STRETCH_RANGE
    back_infill = 2 * solid.back_weight * (deviation_radians / _FULL_BACK_INFILL_RADIANS).clamp(max=1)
    infill_weight = torch.maximum(stretch_infill, back_infill).clamp(0, 1)
    mirror_factor = torch.maximum(infill_weight, (stretch - _MIRROR_STRETCH_START).clamp(0, 1))
    return infill_weight, mirror_factor, (deviation_radians / _FULL_OPACITY_RADIANS).clamp(max=1)


def _generate_shader_inputs(
    mesh: Mesh, view: View, target: RenderTarget, infill_weight: Tensor, mirror_factor: Tensor, opacity: Tensor
) -> Iterator[tuple[Tensor, ShaderInputs]]:
    """Yield the pixel indices and the shader inputs of every band of rows."""
    weights = mesh.mirror_weight * mirror_factor, mesh.back_weight, infill_weight, opacity
    attributes = torch.column_stack([mesh.uvs, mesh.detail_uvs, mesh.mirror_uvs, *weights])
    for pixel_indices, values in _rasterise_in_bands(mesh.vertices, mesh.triangles, attributes, view, target):
        uv_sets = values[:, 4:10].split(2, 1)
        yield pixel_indices, ShaderInputs(values[:, :3], values[:, 3], *uv_sets, *values[:, 10:].T.contiguous())


def _rasterise_in_bands(
    vertices: Tensor, triangles: Tensor, attributes: Tensor, view: View, target: RenderTarget
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield pixel indices [count] and values [count, 4 + channels]: the point, its proximity, then `attributes`."""
    (width, height), window = target.size, target.window
    x, y, proximity = view.project_points(vertices)
    columns, rows = (x - window.left) * (width / window.width), (window.top - y) * (height / window.height)
    attributes = torch.column_stack([vertices, proximity, attributes])
    band_height = max(_BAND_PIXEL_COUNT // width, 1)
    for top in range(0, height, band_height):
        fragments = rasterise_triangles(
            columns, rows - top, proximity, triangles, min(band_height, height - top), width
        )
        if len(fragments.pixel_indices):
            yield fragments.pixel_indices + top * width, fragments.interpolate_attributes(attributes)


def _composite_overlay(
    overlay: Overlay, view: View, target: RenderTarget, image: Tensor, opacity: Tensor, proximity: Tensor
) -> None:
    """Composite `overlay` over `image` [pixel_count, channel_count] and `opacity` [pixel_count], in place."""
    no_attributes = overlay.vertices[:, :0]
    for pixel_indices, values in _rasterise_in_bands(overlay.vertices, overlay.triangles, no_attributes, view, target):
        foreground, background = overlay.shader(values[:, :3]).T, image[pixel_indices]
        depth_behind_solid = proximity[pixel_indices, None] - values[:, 3:]
        coverage = foreground[:, -1:] * compute_linear_ramp(_OVERLAY_DEPTH_METRES, depth_behind_solid)
        alpha = background[:, -1:] + coverage * (1 - background[:, -1:])
        colour = background[:, :-1].lerp_(foreground[:, :-1], coverage / (alpha + _OVERLAY_EPSILON))
        image[pixel_indices] = torch.cat([colour, alpha], 1)
        opacity[pixel_indices] = opacity[pixel_indices].lerp_(alpha[:, 0], coverage[:, 0])


def _antialias_edges(image: Tensor, opacity: Tensor, proximity: Tensor) -> Tensor:
    """Blur, in place, only the pixels of `image` that lie on the solid's silhouette or on an occlusion edge."""
    _, width, channel_count = image.shape
    vertical_step, horizontal_step = opacity[2:, 1:-1] - opacity[:-2, 1:-1], opacity[1:-1, 2:] - opacity[1:-1, :-2]
    neighbour_sum = (proximity[2:, 1:-1] + proximity[:-2, 1:-1]).add_(proximity[1:-1, 2:]).add_(proximity[1:-1, :-2])
    laplacian = neighbour_sum.sub_(proximity[1:-1, 1:-1], alpha=4)
    occlusion_edges = (laplacian.abs_() > _DEPTH_EDGE_METRES) * opacity[1:-1, 1:-1]
    edge_strength = torch.zeros_like(opacity)
    edge_strength[1:-1, 1:-1] = torch.maximum(vertical_step.abs_(), horizontal_step.abs_()).maximum(occlusion_edges)
    edge_indices = (edge_strength.view(-1) > _MIN_EDGE_STRENGTH).nonzero()[:, 0]

    offsets = edge_indices.new_tensor([row * width + column for row in (-1, 0, 1) for column in (-1, 0, 1)])
    pixels = image.view(-1, channel_count)
    neighbours = pixels[edge_indices[:, None] + offsets]
    weights = image.new_tensor(_EDGE_FILTER)[:, None] / sum(_EDGE_FILTER) * neighbours[..., -1:]
    alpha = weights.sum(1)
    blurred = torch.cat([(neighbours[..., :-1] * weights).sum(1) / alpha.clamp(min=_MIN_EDGE_ALPHA), alpha], 1)
    pixels[edge_indices] = pixels[edge_indices].lerp(blurred, edge_strength.view(-1)[edge_indices, None])
    return image
