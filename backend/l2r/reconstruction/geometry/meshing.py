"""Triangulating a relief."""

import math
from dataclasses import replace

import cv2
import numpy as np
import torch

from l2r_models.head import compute_vertex_normals
from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.filters import blur_gaussian, compute_signed_distance
from ...rendering.mesh import Mesh
from ...rendering.texel_grid import TexelGrid
from .relief import Relief

_STRIDE_TEXELS, _COARSE_STRIDE_TEXELS = 2, 6  # between vertices
_INTERIOR_INSET_TEXELS = 0.3  # a vertex with a smaller inset is snapped to the silhouette
_MAX_SNAP_STRIDES = 1.5
_MIN_INSET_GRADIENT = 0.5
_FRINGE_MIN_ALPHA = 0.01
_FRINGE_OVERLAP_TEXELS = 4  # with the solid

# Fine detail is mapped from a band of the texture inside the silhouette.
_DETAIL_INSET_METRES, _DETAIL_BAND_METRES = 0.005, 0.025
_INWARD_SIGMA_METRES = 0.01

_GRAZING_SLOPES = math.tan(1.15), math.tan(1.35)
_GRAZING_INSET_METRES = 0.003


class ReliefMesher:
    """Builds meshes on a regular lattice of vertices over a relief."""

    def __init__(
        self, grid: TexelGrid, relief: Relief, distance: float, device: torch.device, stride: int = _STRIDE_TEXELS
    ) -> None:
        """Create the lattice, with `stride` texels between vertices. `distance` is that of the photo's camera."""
        self._grid, self._relief, self._distance, self._device, self._stride = grid, relief, distance, device, stride
        coordinates = (np.linspace(0, length - 1, length // stride + 1, dtype=np.float32) for length in grid.shape)
        self._rows, self._columns = np.meshgrid(*coordinates, indexing="ij")
        self._indices = np.arange(self._rows.size).reshape(self._rows.shape)
        self._inset_texels = self._sample_lattice(relief.inset) / grid.texel_size
        gradients = np.gradient(blur_gaussian(relief.inset / grid.texel_size, _INWARD_SIGMA_METRES / grid.texel_size))
        self._inward_directions = np.stack([self._sample_lattice(axis).ravel() for axis in reversed(gradients)], 1)

    def build_solid(self) -> Mesh:
        """Return the closed mesh of the front and the back."""
        relief, inset = self._relief, self._inset_texels
        # Vertices just outside the solid are snapped to its silhouette, where the front and the back share them.
        is_interior = inset > _INTERIOR_INSET_TEXELS
        row_gradient, column_gradient = map(self._sample_lattice, np.gradient(relief.inset / self._grid.texel_size))
        gradient_length = np.maximum(np.hypot(row_gradient, column_gradient), _MIN_INSET_GRADIENT)
        snap_texels = -inset.clip(-_MAX_SNAP_STRIDES * self._stride, _INTERIOR_INSET_TEXELS)
        step = np.where(is_interior, 0, snap_texels / gradient_length)
        rows, columns = self._rows + step * row_gradient, self._columns + step * column_gradient
        middle, front, back = (
            _sample_bilinear(depth, rows, columns) for depth in (relief.middle, relief.front, relief.back)
        )
        depth = np.stack([np.where(is_interior, front, middle), np.where(is_interior, back, middle)])

        front_triangles = _triangulate_lattice(self._indices, is_interior)
        back_indices = np.where(is_interior, self._indices + self._indices.size, self._indices)
        back_triangles = back_indices.ravel()[front_triangles[::-1]]
        back_weight = np.stack([np.where(is_interior, 0, 0.5), np.ones_like(inset)])
        return self._create_mesh(rows, columns, depth, back_weight, np.hstack([front_triangles, back_triangles]))

    def build_fringe(self, alpha: Array) -> Mesh:
        """Return a mesh on the middle surface that covers the matte `alpha` outside the solid, such as stray hair."""
        dilated_alpha = cv2.dilate(alpha, np.ones((3, 3), np.uint8)) * self._grid.compute_photo_mask()
        in_matte = self._sample_lattice(dilated_alpha) > _FRINGE_MIN_ALPHA
        triangles = _triangulate_lattice(self._indices, in_matte & (self._inset_texels < _FRINGE_OVERLAP_TEXELS))
        depth = self._sample_lattice(self._relief.middle)
        return self._create_mesh(self._rows, self._columns, depth, np.zeros_like(depth), triangles)

    def _sample_lattice(self, values: Array) -> Array:
        return _sample_bilinear(values, self._rows, self._columns)

    def _create_mesh(self, rows: Array, columns: Array, depth: Array, back_weight: Array, triangles: Array) -> Mesh:
        """Create a mesh of the vertices that `triangles` uses. `depth` and `back_weight` hold one or two lattices."""
        (height, width), window = self._grid.shape, self._grid.window
        vertex_indices, triangles = np.unique(triangles, return_inverse=True)
        lattice_indices, depth = vertex_indices % rows.size, depth.ravel()[vertex_indices]
        unit_uvs = np.stack([(columns + 0.5) / width, (rows + 0.5) / height], -1).reshape(-1, 2)[lattice_indices]
        plane_points = np.array([window.left, window.top]) + unit_uvs * [window.width, -window.height]
        positions = np.column_stack([plane_points * (1 - depth[:, None] / self._distance), depth])

        # Depth maps to the distance inside the silhouette by a triangle wave, so detail is unstretched on slopes.
        detail_inset = _DETAIL_INSET_METRES + np.abs(depth % (2 * _DETAIL_BAND_METRES) - _DETAIL_BAND_METRES)
        detail_offsets = self._inward_directions[lattice_indices] * detail_inset[:, None]
        unit_detail_uvs = unit_uvs + detail_offsets / [window.width, window.height]

        vertices, uvs, detail_uvs, vertex_back_weight = (
            torch.tensor(array, dtype=torch.float32, device=self._device)
            for array in (positions, unit_uvs * 2 - 1, unit_detail_uvs * 2 - 1, back_weight.ravel()[vertex_indices])
        )
        triangle_indices = torch.from_numpy(triangles.reshape(3, -1)).to(self._device)
        return Mesh(
            vertices=vertices,
            triangles=triangle_indices,
            normals=compute_vertex_normals(vertices, triangle_indices),
            back_weight=vertex_back_weight,
            uvs=uvs,
            detail_uvs=detail_uvs,
            mirror_uvs=uvs,
            mirror_weight=torch.zeros_like(vertex_back_weight),
        )


def build_capped_solid(grid: TexelGrid, relief: Relief, distance: float, device: torch.device, coarse: bool) -> Mesh:
    """Return the solid without the padding, closed where the photo crops the person."""
    photo_inset = (compute_signed_distance(grid.compute_photo_mask()) - 1) * grid.texel_size
    capped_relief = replace(relief, inset=np.minimum(relief.inset, photo_inset))
    stride = _COARSE_STRIDE_TEXELS if coarse else _STRIDE_TEXELS
    return ReliefMesher(grid, capped_relief, distance, device, stride).build_solid()


def compute_grazing_mask(relief: Relief, texel_size: float) -> Array:
    """Return a mask [height, width] that is 1 on steep slopes of the front and at the silhouette."""
    slope = np.hypot(*np.gradient(blur_gaussian(relief.front, 1), texel_size))
    grazing_mask = np.maximum(smoothstep(*_GRAZING_SLOPES, slope), smoothstep(_GRAZING_INSET_METRES, 0, relief.inset))
    return blur_gaussian(grazing_mask, 1)


def _sample_bilinear(values: Array, rows: Array, columns: Array) -> Array:
    return cv2.remap(values.astype(np.float32), columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _triangulate_lattice(indices: Array, vertex_mask: Array) -> Array:
    """Return the triangles [3, count] of the lattice `indices` that have a vertex in `vertex_mask`."""
    top_left, top_right = indices[:-1, :-1], indices[:-1, 1:]
    bottom_left, bottom_right = indices[1:, :-1], indices[1:, 1:]
    triangles = np.stack([[top_left, bottom_left, top_right], [top_right, bottom_left, bottom_right]], -1)
    triangles = triangles.reshape(3, -1)
    return np.ascontiguousarray(triangles[:, vertex_mask.ravel()[triangles].any(0)])
