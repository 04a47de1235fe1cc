"""A linear morphable model of the head and neck, baked from Anny (Apache-2.0) and MakeHuman's mesh (CC0).

Coordinates are metres from the centre of the head: x to the right of a frontal image, y up, z out of the face.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

SHAPE_COUNT, EXPRESSION_COUNT = 56, 24  # components of the basis, in this order


@dataclass(frozen=True)
class HeadModel:
    """The tensors of head.safetensors; the field names are its keys."""

    mean: Tensor  # [vertex_count, 3]
    basis: Tensor  # [component_count, vertex_count, 3], scaled so that coefficients are standard normal
    triangles: Tensor  # [3, triangle_count]
    landmark_corners: Tensor  # [468, 3]: the vertex indices of the triangle under each MediaPipe landmark
    landmark_weights: Tensor  # [468, 3]: barycentric weights in that triangle
    landmark_bias: Tensor  # [468, 3]: the landmark network's mean offset from that surface point
    landmark_spread: Tensor  # [468]: the standard deviation of that offset, in metres
    core: Tensor  # [vertex_count]: 1 on the face and throat, falling to 0 where hair or clothes may cover the head
    skull: Tensor  # [vertex_count]: 1 on the head, 0 on the neck
    ears: Tensor  # [vertex_count]: 1 on the ears
    temples: Tensor  # [vertex_count]: 1 on the ears and the head around them

    def compute_vertices(self, coefficients: Tensor) -> Tensor:
        """Return the vertices [vertex_count, 3] for `coefficients` [component_count]."""
        return self.mean + torch.einsum("c,cvx->vx", coefficients, self.basis)

    def interpolate_landmarks(self, vertices: Tensor) -> Tensor:
        """Interpolate `vertices` [..., vertex_count, 3] at the landmarks, giving [..., 468, 3]."""
        return (vertices[..., self.landmark_corners, :] * self.landmark_weights[..., None]).sum(-2)


def compute_vertex_normals(vertices: Tensor, triangles: Tensor) -> Tensor:
    """Return area-weighted unit normals [vertex_count, 3] for counter-clockwise `triangles` [3, triangle_count]."""
    first, second, third = vertices[triangles]
    face_normals = torch.linalg.cross(second - first, third - first)
    normal_sums = torch.zeros_like(vertices).index_add_(0, triangles.reshape(-1), face_normals.repeat(3, 1))
    return torch.nn.functional.normalize(normal_sums, dim=-1)
