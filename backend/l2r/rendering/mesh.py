"""The person as a triangle mesh."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Mesh:
    """A mesh in photo space, in metres. UVs are in -1..1 on the `TexelGrid`, with v down."""

    vertices: Tensor  # [vertex_count, 3]
    triangles: Tensor  # [3, triangle_count]
    normals: Tensor  # [vertex_count, 3]
    back_weight: Tensor  # [vertex_count]: 0 on the front, 0.5 on the silhouette and 1 on the back
    uvs: Tensor  # [vertex_count, 2]
    detail_uvs: Tensor  # [vertex_count, 2]: an unstretched mapping of fine detail, for steep and hidden vertices
    mirror_uvs: Tensor  # [vertex_count, 2]: of the vertex's reflection in the head's plane of symmetry
    mirror_weight: Tensor  # [vertex_count]: 1 where the texture is better at `mirror_uvs` than at `uvs`
