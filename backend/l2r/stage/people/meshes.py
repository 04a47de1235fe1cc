"""Triangle meshes with per-vertex materials, and the mesh operations that build people."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy import sparse

from l2r_models import head

from ...core.types import Array

_ALBEDO_LIMITS = 0.003, 0.9
_NOISE_WAVE_COUNT = 24
_NOISE_MAX_PHASE_RADIANS = 7
_LENGTH_EPSILON = 1e-12


@dataclass(frozen=True)
class ColouredMesh:
    """A triangle mesh with a base colour and a roughness at every vertex."""

    vertices: Array  # [vertex_count, 3]
    triangles: Array  # [triangle_count, 3]
    material: Array  # [vertex_count, 4]: linear RGB, then roughness

    @classmethod
    def from_parts(cls, parts: list["ColouredMesh"]) -> "ColouredMesh":
        """Concatenate `parts` without merging vertices."""
        offsets = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])])
        return cls(
            np.vstack([part.vertices for part in parts]),
            np.vstack([part.triangles + offset for part, offset in zip(parts, offsets, strict=True)]),
            np.vstack([part.material for part in parts]),
        )

    def save_npz(self, path: Path) -> None:
        """Write the file that `in_blender.people.build_person` reads."""
        np.savez(path, vertices=self.vertices, triangles=self.triangles, material=self.material.astype(np.float32))


def triangulate_grids(points: Array, colour: Array, roughness: float) -> ColouredMesh:
    """Return the mesh of point grids [grid_count, rows, columns, 3]. `colour` is broadcast to that shape."""
    indices = np.arange(points[..., 0].size).reshape(points.shape[:3])
    top_left, top_right = indices[:, :-1, :-1], indices[:, :-1, 1:]
    bottom_left, bottom_right = indices[:, 1:, :-1], indices[:, 1:, 1:]
    triangles = np.stack([top_left, bottom_left, bottom_right, top_left, bottom_right, top_right], -1).reshape(-1, 3)
    vertex_colours = np.broadcast_to(colour, points.shape).reshape(-1, 3)
    return ColouredMesh(points.reshape(-1, 3), triangles, pack_material(vertex_colours, roughness))


def pack_material(colour: Array, roughness: float | Array) -> Array:
    """Return [vertex_count, 4] from linear `colour` [vertex_count, 3], clipped to plausible albedos."""
    return np.column_stack([colour.clip(*_ALBEDO_LIMITS), np.broadcast_to(roughness, len(colour))])


def lerp_vectors(start: Array, end: Array, weight: Array) -> Array:
    """Interpolate linearly between vectors [..., 3] by `weight` [...]."""
    return np.asarray(start + (end - start) * weight[..., None])


def normalise_vectors(vectors: Array) -> Array:
    """Scale `vectors` [..., 3] to unit length; zero vectors stay zero."""
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + _LENGTH_EPSILON))


def compute_vertex_normals(vertices: Array, triangles: Array) -> Array:
    """Return area-weighted unit normals [vertex_count, 3] for `triangles` [triangle_count, 3]."""
    return head.compute_vertex_normals(torch.from_numpy(vertices), torch.from_numpy(triangles.T.copy())).numpy()


def draw_noise(rng: np.random.Generator, points: Array, wavelength: float) -> Array:
    """Sample a new smooth random field (a sum of sinusoids) of about unit variance at `points` [..., 3]."""
    wave_vectors = rng.normal(size=(3, _NOISE_WAVE_COUNT)) * (np.pi / wavelength)
    phases = points @ wave_vectors + rng.uniform(0, _NOISE_MAX_PHASE_RADIANS, _NOISE_WAVE_COUNT)
    return np.asarray(np.sin(phases.astype(np.float32)).sum(-1) / (_NOISE_WAVE_COUNT / 2) ** 0.5)


def build_smoothing_matrix(triangles: Array, vertex_count: int) -> sparse.csr_array:
    """Return the Laplacian smoothing operator that maps a vertex to the mean of its triangles' centroids."""
    triangle_indices = np.repeat(np.arange(len(triangles)), 3)
    incidence = sparse.csr_array(
        (np.ones(triangles.size), (triangles.ravel(), triangle_indices)), shape=(vertex_count, len(triangles))
    )
    return sparse.csr_array(sparse.diags_array(1 / np.maximum(3 * incidence.sum(1), 1)) @ incidence @ incidence.T)


def compute_component_sizes(triangles: Array, vertex_count: int) -> Array:
    """Return [vertex_count]: the number of vertices in the connected component of each vertex."""
    labels = sparse.csgraph.connected_components(build_smoothing_matrix(triangles, vertex_count))[1]
    return np.asarray(np.bincount(labels)[labels])


def subdivide_mesh(attributes: Array, triangles: Array) -> tuple[Array, Array]:
    """Split every triangle in four at its edge midpoints, and smooth `attributes` [vertex_count, channels] once."""
    vertex_count = len(attributes)
    endpoints = np.sort(np.stack([triangles, np.roll(triangles, -1, 1)], -1).reshape(-1, 2), 1)
    edge_keys, edge_indices = np.unique(endpoints[:, 0] * vertex_count + endpoints[:, 1], return_inverse=True)
    a, b, c = triangles.T
    ab, bc, ca = (vertex_count + edge_indices.reshape(-1, 3)).T
    fine_triangles = np.stack([a, ab, ca, b, bc, ab, c, ca, bc, ab, bc, ca], 1).reshape(-1, 3)
    midpoints = (attributes[edge_keys // vertex_count] + attributes[edge_keys % vertex_count]) / 2
    fine_attributes = np.vstack([attributes, midpoints])
    return build_smoothing_matrix(fine_triangles, len(fine_attributes)) @ fine_attributes, fine_triangles


def extract_submesh(attributes: Array, triangles: Array, vertex_mask: Array) -> tuple[Array, Array]:
    """Return the attributes and re-indexed triangles of the triangles that lie wholly in `vertex_mask`."""
    used_vertices, new_indices = np.unique(triangles[vertex_mask[triangles].all(1)], return_inverse=True)
    return attributes[used_vertices], new_indices.reshape(-1, 3)
