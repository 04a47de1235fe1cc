"""A scanline triangle rasteriser with a depth buffer, in plain PyTorch. Its cost is linear in the covered pixels."""

from dataclasses import dataclass

import torch
from torch import Tensor

PROXIMITY_OFFSET_METRES = 8  # added to a z coordinate, it gives the positive proximity that the depth test needs

_EMPTY = -1  # the buffer value of an uncovered pixel
_MIN_DOUBLE_AREA = 1e-9  # square pixels; smaller and back-facing triangles are culled


@dataclass(frozen=True)
class Fragments:
    """The nearest triangle at every covered pixel."""

    pixel_indices: Tensor  # [fragment_count], row-major
    vertex_indices: Tensor  # [3, fragment_count]
    barycentric_weights: Tensor  # [3, fragment_count]

    def interpolate_attributes(self, attributes: Tensor) -> Tensor:
        """Interpolate attributes [vertex_count, channels] linearly in screen space to [fragment_count, channels]."""
        first, second, third = (attributes.index_select(0, indices) for indices in self.vertex_indices)
        weights = self.barycentric_weights[..., None]
        return first.mul_(weights[0]).addcmul_(second, weights[1]).addcmul_(third, weights[2])


def rasterise_triangles(
    x: Tensor, y: Tensor, proximity: Tensor, triangles: Tensor, height: int, width: int
) -> Fragments:
    """Rasterise those `triangles` [3, triangle_count] that wind anticlockwise on screen.

    `x` and `y` [vertex_count] are in pixels, with y down and the first pixel's centre at (0.5, 0.5). `proximity`
    [vertex_count] is a reversed depth: positive, linear in screen space, and increasing towards the camera.
    """
    xs, ys = _gather_last_axis(x - 0.5, triangles), _gather_last_axis(y - 0.5, triangles)
    double_area = (xs[2] - xs[0]) * (ys[1] - ys[0]) - (xs[1] - xs[0]) * (ys[2] - ys[0])
    top, bottom = ys.amin(0).ceil().clamp(0, height), ys.amax(0).ceil().clamp(0, height)
    visible_indices = ((double_area > _MIN_DOUBLE_AREA) & (bottom > top)).nonzero()[:, 0]
    xs, ys, triangles, double_area, top, bottom = (
        _gather_last_axis(values, visible_indices) for values in (xs, ys, triangles, double_area, top, bottom)
    )

    # A span is the part of one triangle on one row.
    triangle_indices, rows = _expand_ranges(top, bottom)
    corner_x, corner_y = _gather_last_axis(xs, triangle_indices), _gather_last_axis(ys, triangle_indices) - rows
    left, right = _intersect_scanline(corner_x, corner_y)
    span_indices, columns = _expand_ranges(left.ceil().clamp(0, width), right.ceil().clamp(0, width))

    # Along a span, the barycentric weights of the second and third vertices are linear in the column.
    double_area = _gather_last_axis(double_area, triangle_indices)
    slopes = torch.stack([corner_y[0] - corner_y[2], corner_y[1] - corner_y[0]]) / double_area
    intercepts = torch.stack([corner_x[0] - corner_x[2], corner_x[1] - corner_x[0]]) * (corner_y[0] / double_area)
    last_weights = _gather_last_axis(intercepts, span_indices).addcmul_(
        _gather_last_axis(slopes, span_indices), columns - _gather_last_axis(corner_x[0], span_indices)
    )
    last_weights.clamp_(0, 1)
    weights = torch.cat([1 - last_weights.sum(0, keepdim=True), last_weights])
    vertex_indices = _gather_last_axis(triangles, _gather_last_axis(triangle_indices, span_indices))
    pixel_indices = _gather_last_axis(rows.long() * width, span_indices) + columns.long()

    fragment_proximity = (_gather_last_axis(proximity, vertex_indices) * weights).sum(0)
    covered_indices, nearest_indices = _run_depth_test(pixel_indices, fragment_proximity, height * width)
    return Fragments(
        covered_indices, _gather_last_axis(vertex_indices, nearest_indices), _gather_last_axis(weights, nearest_indices)
    )


def _run_depth_test(pixel_indices: Tensor, proximity: Tensor, pixel_count: int) -> tuple[Tensor, Tensor]:
    """Return the indices of the covered pixels and of their nearest fragments. The last of equal depths is chosen.

    This takes two 32-bit passes, as MPS has no 64-bit scatter_reduce. Positive floats sort as their bit patterns do.
    """
    bits = proximity.view(torch.int32)
    buffer = bits.new_full((pixel_count,), _EMPTY).scatter_reduce_(0, pixel_indices, bits, "amax")
    fragment_indices = torch.arange(len(pixel_indices), dtype=torch.int32, device=bits.device)
    fragment_indices.masked_fill_(bits != _gather_last_axis(buffer, pixel_indices), _EMPTY)
    buffer.fill_(_EMPTY).scatter_reduce_(0, pixel_indices, fragment_indices, "amax")
    covered_indices = (buffer != _EMPTY).nonzero()[:, 0]
    return covered_indices, _gather_last_axis(buffer, covered_indices).long()


def _intersect_scanline(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return the least and greatest x at which triangles [3, count] cross y = 0. Shared edges are watertight."""
    next_x, next_y = x.roll(1, 0), y.roll(1, 0)
    is_above = y <= 0
    crosses = is_above != (next_y <= 0)
    # An edge is evaluated from its upper vertex, so both of its triangles round identically in float32.
    upper_x, upper_y = x.where(is_above, next_x), torch.minimum(y, next_y)
    crossing_x = upper_x - (next_x - x) * upper_y / (next_y - y)
    return crossing_x.where(crosses, torch.inf).amin(0), crossing_x.where(crosses, -torch.inf).amax(0)


def _expand_ranges(start: Tensor, stop: Tensor) -> tuple[Tensor, Tensor]:
    """Return, for every integer in the ranges [start, stop), the index of its range and its value as a float."""
    counts = (stop - start).clamp(min=0).long()
    range_indices = torch.repeat_interleave(counts)
    offsets = _gather_last_axis(start.long() - (counts.cumsum(0) - counts), range_indices)
    return range_indices, (offsets + torch.arange(len(range_indices), device=start.device)).float()


def _gather_last_axis(values: Tensor, indices: Tensor) -> Tensor:
    """Return `values[..., indices]`. On a CPU, `gather` is several times faster than that subscript."""
    leading_shape = values.shape[:-1]
    return values.gather(-1, indices.reshape(-1).expand(*leading_shape, -1)).view(*leading_shape, *indices.shape)
