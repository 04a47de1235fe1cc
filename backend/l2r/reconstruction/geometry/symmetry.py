"""Bilateral symmetry: the mirror image of a point is a cue to its albedo, and a texture for it if it is occluded."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ...imaging.tensor_maps import compute_dot, compute_linear_ramp, normalise_vectors, sample_map
from ...perception.head_fit import FittedHead
from ...rendering.height_field import HeightField
from ...rendering.mesh import Mesh
from ...rendering.texel_grid import TexelGrid

# The edges of linear ramps, from a weight of 0 to a weight of 1.
_LATERAL_METRES = 0.035, 0.055  # from the plane of symmetry; the middle of the face is never mirrored
_JAW_HEIGHT_METRES, _NECK_HEIGHT_METRES = (-0.12, -0.09), (-0.18, -0.11)
_OCCLUSION_METRES = 0.045, 0.025  # from the front surface, within which a mirrored point is visible


def compute_mirror_offsets(points: Tensor, head: FittedHead) -> Tensor:
    """Return the offsets [2, height, width] in the photo from `points` [3, height, width] to their mirror images.

    The offsets are in metres, right and up. The body is assumed to face the camera.
    """
    head_weight = compute_linear_ramp(_NECK_HEIGHT_METRES, points[1:2])
    head_weight *= compute_linear_ramp((0.2, 0.14), points[:1].abs())
    body_normal, head_normal = points.new_tensor(np.array([[1, 0, 0], head.rotation[:, 0]]))[..., None, None]
    plane_normals = normalise_vectors(body_normal + head_weight * (head_normal - body_normal))
    mirrored = points - 2 * compute_dot(points, plane_normals) * plane_normals
    return mirrored[:2] / (1 - mirrored[2:] / head.distance) - points[:2] / (1 - points[2:] / head.distance)


def add_mirror_uvs(mesh: Mesh, head: FittedHead, grid: TexelGrid, front: HeightField, interior_mask: Tensor) -> Mesh:
    """Return `mesh` with its `mirror_uvs`, and a `mirror_weight` of 1 where the photo shows the mirror image better.

    `interior_mask` [1, height, width] is 1 on the texels of the photo that lie well inside the matte.
    """
    vertices, normals = mesh.vertices, mesh.normals
    lateral_axis, up_axis, _ = vertices.new_tensor(head.rotation.T)
    lateral_offsets = vertices @ lateral_axis
    mirrored_vertices = vertices - 2 * lateral_offsets[:, None] * lateral_axis
    mirrored_normals = normals - 2 * (normals @ lateral_axis)[:, None] * lateral_axis
    window, plane_points = grid.window, mirrored_vertices[:, :2] / (1 - mirrored_vertices[:, 2:] / head.distance)
    origin, size = vertices.new_tensor([[window.left, window.top], [window.width, -window.height]])
    uvs = (plane_points - origin) / size * 2 - 1
    front_depth, interior_weight = sample_map(torch.cat([front.points[2:], interior_mask]), uvs, "zeros")

    facing_weight = compute_linear_ramp((0.15, 0.4), mirrored_normals[:, 2] - normals[:, 2])
    facing_weight *= compute_linear_ramp((0.05, 0.25), mirrored_normals[:, 2])
    head_weight = compute_linear_ramp(_LATERAL_METRES, lateral_offsets.abs())
    head_weight *= compute_linear_ramp(_JAW_HEIGHT_METRES, vertices @ up_axis)
    head_weight *= compute_linear_ramp((0.17, 0.14), vertices.norm(dim=1))
    visibility = compute_linear_ramp(_OCCLUSION_METRES, (front_depth - mirrored_vertices[:, 2]).abs())
    return replace(mesh, mirror_uvs=uvs, mirror_weight=facing_weight * head_weight * interior_weight * visibility)
