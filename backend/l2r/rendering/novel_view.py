"""The fragment shaders for a camera other than the photo's.

They use the photo's texture where it is well sampled, and elsewhere its mirror image, infill or a side view.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from ..imaging.tensor_maps import sample_map
from .mesh_drawing import FragmentShader, Overlay, RenderTarget, ShaderInputs, draw_meshes
from .shading import apply_lighting
from .side_view import SideView, compute_side_view_weight
from .surface_layer import SurfaceLayer
from .textured_surface import TexturedSurface
from .view import View

_BACK_BLEND_OFFSET = 0.6  # the back's material fades in from half this back weight, just before the silhouette
_MISSING_DETAIL_ATTENUATION = 0.7  # the fraction of fine detail that is removed where the texture is missing
_GEOMETRY_CHANNEL_COUNT = 5  # normal, depth and alpha


class NovelView:
    """Draws the passes of one surface from one view."""

    def __init__(self, surface: TexturedSurface, view: View, target: RenderTarget) -> None:
        self._surface, self.view, self.target = surface, view, target
        self._side_view = surface.get_side_view(view) if compute_side_view_weight(view, surface.photo_view) else None

    @property
    def hidden_layers(self) -> list[SurfaceLayer]:
        """The layers that the view needs besides the front: the back, and a side view if it has one."""
        return [self._surface.infill.back_layer, *filter(None, [self._side_view])]

    def draw_colour(self, front_lighting: Tensor, *hidden_lighting: Tensor) -> Tensor:
        """Return RGBA [height, width, 4], given lighting maps for the front and for the `hidden_layers`."""
        surface, infill, target = self._surface, self._surface.infill, self.target
        texture = surface.texture.prefilter_rgba(target.window, target.size[0])
        uv_scale, uv_offset = front_lighting.new_tensor(surface.grid.cutout_uv_transform)
        front_maps = torch.cat([front_lighting, infill.missing_mask])
        back_maps = torch.cat([hidden_lighting[0], infill.back_layer.material.albedo])

        def shade_colour(inputs: ShaderInputs) -> Tensor:
            rgba = sample_map(texture, torch.addcmul(uv_offset, inputs.uvs, uv_scale), "reflection")
            lighting, (is_missing,) = sample_map(front_maps, inputs.uvs).tensor_split([6])
            albedo, infill_weight = rgba[:3], torch.maximum(inputs.infill_weight, is_missing)
            if len(indices := (infill_weight + inputs.mirror_weight).nonzero()[:, 0]):
                uvs = inputs.uvs[indices]
                back_weight = (2 * inputs.back_weight[indices] - _BACK_BLEND_OFFSET).clamp_(0, 1)
                back_weight *= inputs.infill_weight[indices]
                front_values = torch.cat([lighting[:, indices], sample_map(infill.front_albedo, uvs)])
                blended_values = front_values.lerp_(sample_map(back_maps, uvs), back_weight)
                lighting[:, indices], infill_albedo = blended_values.tensor_split([6])

                detail = sample_map(infill.detail, inputs.detail_uvs[indices])
                infill_albedo *= (detail - 1).mul_(1 - _MISSING_DETAIL_ATTENUATION * is_missing[indices]).add_(1)
                mirror_albedo = sample_map(texture[:3], torch.addcmul(uv_offset, inputs.mirror_uvs[indices], uv_scale))
                filled_albedo = albedo[:, indices].lerp_(infill_albedo, infill_weight[indices])
                albedo[:, indices] = filled_albedo.lerp_(mirror_albedo, inputs.mirror_weight[indices])
            # A component stays negative only where the albedo's is, outside the Rec. 709 gamut.
            minimum = albedo.mul_(lighting[:3]).clamp(max=0)
            albedo.add_(lighting[3:]).clamp_(min=minimum)
            rgba[3] += (1 - rgba[3]) * inputs.opacity
            return rgba

        if not (side_view := self._side_view):
            return draw_meshes(surface.meshes, self.view, surface.photo_view, target, shade_colour)
        side_lighting = hidden_lighting[1]
        solid_colour = apply_lighting(side_view.inpaint_ear(side_lighting), side_view.earless_albedo)
        ear_colour = apply_lighting(side_lighting, side_view.material.albedo)
        return self._draw_with_side_view(side_view, solid_colour, ear_colour, target, shade_colour)

    def draw_geometry(self) -> Tensor:
        """Return [height, width, 4]: unit normals in the view's axes, then depth in metres."""
        surface, view = self._surface, self.view
        target = replace(self.target, channel_count=_GEOMETRY_CHANNEL_COUNT)
        front_normals, back_normals, *side_normals = (
            torch.tensordot(view.axes.T @ layer.axes, layer.height_field.normals, 1)
            for layer in (surface.front_layer, *self.hidden_layers)
        )
        camera_distance = 1 / view.inverse_distance if view.inverse_distance else surface.distance

        def shade_geometry(inputs: ShaderInputs) -> Tensor:
            back_weight = (2 * inputs.back_weight - 1).clamp(0, 1)
            normals = sample_map(front_normals, inputs.uvs).lerp_(sample_map(back_normals, inputs.uvs), back_weight)
            depth = camera_distance - view.axes[:, 2:].T @ inputs.points.T
            return torch.cat([normals, depth, torch.ones_like(depth)])

        if side_view := self._side_view:
            side_z = torch.tensordot(view.axes[:, 2:].T @ side_view.axes, side_view.height_field.points, 1)
            solid_normals = side_view.inpaint_ear(side_normals[0])
            ear_geometry = torch.cat([side_normals[0], camera_distance - side_z])
            image = self._draw_with_side_view(side_view, solid_normals, ear_geometry, target, shade_geometry)
        else:
            image = draw_meshes(surface.meshes, view, surface.photo_view, target, shade_geometry)
        functional.normalize(image[..., :3], dim=-1, out=image[..., :3])
        return image[..., :4]

    def _draw_with_side_view(
        self, side_view: SideView, solid_maps: Tensor, ear_maps: Tensor, target: RenderTarget, shader: FragmentShader
    ) -> Tensor:
        """Blend `solid_maps` into the first three channels of `shader`, and overlay the ear with `ear_maps`."""
        photo_view = self._surface.photo_view
        weights = side_view.compute_blend_weights(self.view, photo_view)
        ear_maps_with_alpha = torch.cat([ear_maps, weights.ear])

        def shade_solid(inputs: ShaderInputs) -> Tensor:
            values = shader(inputs)
            indices, side_values, weight = side_view.sample_on_solid(solid_maps, weights, inputs.points)
            values[:3, indices] = values[:3, indices].lerp_(side_values, weight * inputs.opacity[indices])
            return values

        def shade_ear(points: Tensor) -> Tensor:
            return sample_map(ear_maps_with_alpha, side_view.project_points(points)[0])

        solid, fringe = (side_view.flatten_photo_ear(mesh, weights) for mesh in self._surface.meshes)
        ear = Overlay(side_view.ear_vertices, side_view.ear_triangles, shade_ear)
        return draw_meshes((solid, fringe), self.view, photo_view, target, shade_solid, [ear])
