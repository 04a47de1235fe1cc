"""A synthesised side of the head, and its blend weights in a view.

In its axes x points out of the face, y up and z out of the ear, in metres from the head's centre.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..imaging.tensor_maps import blur_map, compute_dot, compute_linear_ramp, sample_map
from ..scene.camera import Window
from .mesh import Mesh
from .surface_layer import SurfaceLayer
from .view import View, compute_texture_stretch

SIDE_WINDOW = Window(-0.13, 0.08, -0.16, 0.07)
SIDE_TEXEL_SIZE = 0.00125  # metres

# Pairs are the edges of linear ramps, from a weight of 0 to a weight of 1.
_FADE_IN_RADIANS = 0.08, 0.16  # from the photo's view
_FACING_COSINES = 0.02, 0.2  # between the view and the z axis
_SOLID_STRETCH, _EAR_STRETCH = (1.5, 2.4), (1.3, 1.6)  # of the photo's texture
_LATERAL_METRES = 0.01, 0.03  # from the head's plane of symmetry
_OCCLUSION_METRES = 0.045, 0.03  # behind the solid's side

_HAIR_STRETCH_TOLERANCE = 0.6  # hair keeps the photo's texture up to a stretch that is greater by this fraction
_EAR_NORMAL = 0.42, 0, 0.91
_MAX_FLATTENING_METRES = 0.025
_EAR_INPAINT_SIGMA_METRES = 0.014
_EAR_INPAINT_MAX_WEIGHT = 1.001  # above 1, so that texels on the ear keep a positive weight


def compute_side_view_weight(view: View, photo_view: View) -> float:
    """Return a weight in 0..1, which is 0 if `view` is so close to `photo_view` that it needs no side view."""
    return float(compute_linear_ramp(_FADE_IN_RADIANS, (view.axes[:, 2] - photo_view.axes[:, 2]).norm()))


@dataclass(frozen=True)
class BlendWeights:
    """The weights [1, height, width] of a side view in one view, in 0..1."""

    solid: Tensor  # of its maps on the solid
    ear: Tensor  # of the head model's ear
    flattening: Tensor  # of the displacement that removes the photo's ear


@dataclass(frozen=True)
class SideView(SurfaceLayer):
    """One side of the head, with the head model's ear. Maps are [channels, height, width] over SIDE_WINDOW."""

    solid_normals: Tensor
    solid_depth: Tensor
    earless_depth: Tensor
    earless_albedo: Tensor
    coverage: Tensor  # 1 where the side view may replace the photo's texture
    hair_mask: Tensor
    photo_ear_mask: Tensor  # 1 where the solid's texture may show the photo's ear
    ridge_mask: Tensor  # 1 where the solid may protrude because of that ear
    ear_mask: Tensor  # 1 on the model's ear, and beside it where its shadow falls
    ear_vertices: Tensor  # [vertex_count, 3], in photo space
    ear_triangles: Tensor  # [3, triangle_count]

    def compute_blend_weights(self, view: View, photo_view: View) -> BlendWeights:
        """Return weights that rise where `view` stretches the photo's texture."""
        directions, photo_directions = self.compute_view_directions(view), self.compute_view_directions(photo_view)
        solid_stretch, ear_stretch = (
            compute_texture_stretch(compute_dot(normals, directions), compute_dot(normals, photo_directions))
            for normals in (self.solid_normals, directions.new_tensor(_EAR_NORMAL)[:, None, None])
        )
        facing_weight = compute_linear_ramp(_FACING_COSINES, view.axes[:, 2] @ self.axes[:, 2])
        view_weight = facing_weight * compute_side_view_weight(view, photo_view)
        ear_weight = compute_linear_ramp(_EAR_STRETCH, ear_stretch) * view_weight
        solid_stretch = solid_stretch / (1 + _HAIR_STRETCH_TOLERANCE * self.hair_mask)
        solid_weight = compute_linear_ramp(_SOLID_STRETCH, solid_stretch) * view_weight
        return BlendWeights(
            solid=solid_weight.lerp_(ear_weight, self.photo_ear_mask) * self.coverage,
            ear=ear_weight * self.ear_mask * (1 - self.hair_mask),
            flattening=ear_weight * self.ridge_mask,
        )

    def sample_on_solid(self, maps: Tensor, weights: BlendWeights, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Project `maps` on `points` [count, 3] of the solid.

        Return the indices [n] of the points that they cover, their values [channels, n], and their weights [n].
        """
        uvs, depth = self.project_points(points)
        indices = ((uvs.T.abs().amax(0) < 1) & (depth > _LATERAL_METRES[0])).nonzero()[:, 0]
        samples, depth = sample_map(torch.cat([maps, weights.solid, self.solid_depth]), uvs[indices]), depth[indices]
        visible_weight = samples[-2] * compute_linear_ramp(_OCCLUSION_METRES, samples[-1] - depth)
        return indices, samples[:-2], visible_weight * compute_linear_ramp(_LATERAL_METRES, depth)

    def inpaint_ear(self, maps: Tensor) -> Tensor:
        """Return `maps` with the ear replaced by a normalised convolution of its surroundings."""
        weighted = torch.cat([maps, torch.ones_like(self.ear_mask)]) * (_EAR_INPAINT_MAX_WEIGHT - self.ear_mask)
        blurred = blur_map(weighted, _EAR_INPAINT_SIGMA_METRES / SIDE_TEXEL_SIZE)
        return maps.lerp(blurred[:-1] / blurred[-1:], self.ear_mask)

    def flatten_photo_ear(self, mesh: Mesh, weights: BlendWeights) -> Mesh:
        """Return `mesh` with the photo's ear, and the ridge that it leaves on the back, displaced towards the head."""
        uvs, depth = self.project_points(mesh.vertices)
        earless_depth, weight = sample_map(torch.cat([self.earless_depth, weights.flattening]), uvs)
        displacement = (depth - earless_depth).clamp_(0, _MAX_FLATTENING_METRES) * weight
        return replace(mesh, vertices=mesh.vertices - displacement[:, None] * self.axes[:, 2])

    def project_points(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Project `points` [count, 3] from photo space to UVs [count, 2] in -1..1 and z [count] in metres."""
        window = SIDE_WINDOW
        scale = points.new_tensor([2 / window.width, -2 / window.height, 1])
        offset = points.new_tensor([-window.left - window.right, -window.top - window.bottom, 0]) * scale / 2
        projected = torch.addmm(offset[:, None], (self.axes * scale).T, points.T)
        return projected[:2].T, projected[2]
