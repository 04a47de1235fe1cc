"""Converting a surface to textures and to a bust, for other renderers."""

import numpy as np
import torch
from torch import Tensor

from ..imaging.filters import scale_shape
from ..imaging.tensor_maps import array_to_map, map_to_array, normalise_vectors, resize_map, sample_map
from ..scene.bust import Bust, Textures
from ..scene.camera import Camera
from .mesh import Mesh
from .textured_surface import TexturedSurface

_MAX_TEXTURE_SIZE = 4096  # pixels along the longer axis
_BACK_ATLAS_FRACTION = 0.25  # of the atlas's width; the back has little detail
_UV_LIMITS = 0.002, 0.998
_MAX_ALBEDO = 0.95  # a physically based renderer needs an albedo below 1
_NORMAL_BLEND_GAIN, _NORMAL_BLEND_OFFSET = 3, 0.5  # map n_dot_v to the weight of the normal map


def export_textures(surface: TexturedSurface) -> Textures:
    """Return the maps of the front, over the person's bounding box."""
    rgba, front = _limit_texture_size(surface.texture.rgba), surface.front_layer
    maps = torch.cat([front.height_field.normals, front.material.roughness, -front.height_field.points[2:]])
    normals, roughness, depth = resize_map(maps[:, *surface.grid.slices], rgba.shape[1:]).tensor_split([3, 4])
    return Textures(
        surface.grid.cutout_window,
        map_to_array(_limit_albedo(rgba[:3])),
        map_to_array(normalise_vectors(normals)),
        *(scalar_map[0].cpu().numpy() for scalar_map in (roughness, depth, rgba[3:])),
    )


def export_bust(surface: TexturedSurface, textured: bool) -> Bust:
    """Return the closed solid in portrait space. Unless `textured`, it is coarser and has no atlas."""
    solid = surface.build_capped_solid(coarse=not textured)
    photo_to_portrait = Camera().axes.T.astype(np.float32)
    vertices = solid.vertices.cpu().numpy() @ photo_to_portrait
    normals = _compute_shading_normals(surface, solid).cpu().numpy() @ photo_to_portrait
    uvs = _compute_atlas_uvs(surface, solid).cpu().numpy()
    atlas = map_to_array(_build_atlas(surface)) if textured else None
    albedo, roughness = (None, None) if atlas is None else (atlas[..., :3], atlas[..., 3])
    return Bust(vertices, normals, solid.triangles.T.cpu().numpy(), uvs, albedo, roughness)


def _compute_shading_normals(surface: TexturedSurface, solid: Mesh) -> Tensor:
    """Return normals [vertex_count, 3]: the smoother normal map, but the mesh's on steep slopes and on the back."""
    view_directions = normalise_vectors(surface.photo_view.compute_view_vectors(solid.vertices.T))
    n_dot_v = (solid.normals.T * view_directions).sum(0)
    map_weight = (n_dot_v * _NORMAL_BLEND_GAIN - _NORMAL_BLEND_OFFSET).clamp(0, 1) * (solid.back_weight == 0)
    map_normals = sample_map(surface.front_layer.height_field.normals, solid.uvs)
    return normalise_vectors(solid.normals.T.lerp(map_normals, map_weight)).T


def _compute_atlas_uvs(surface: TexturedSurface, solid: Mesh) -> Tensor:
    """Return UVs [triangle_count, 3, 2] in 0..1 with v up: the front on the left, and the back on the right."""
    uv_scale, uv_offset = solid.uvs.new_tensor(surface.grid.cutout_uv_transform)
    corner_uvs = torch.addcmul(uv_offset, solid.uvs, uv_scale)[solid.triangles.T]
    u, v = ((corner_uvs + 1) / 2).clamp(*_UV_LIMITS).unbind(-1)
    is_back = (solid.back_weight[solid.triangles] == 1).any(0)[:, None]
    return torch.stack([(1 - u * _BACK_ATLAS_FRACTION).where(is_back, u * (1 - _BACK_ATLAS_FRACTION)), 1 - v], -1)


def _build_atlas(surface: TexturedSurface) -> Tensor:
    """Return albedo and roughness [4, height, width]. Grazing slopes are smoothed, as their texels are stretched."""
    grid, infill, albedo = surface.grid, surface.infill, _limit_texture_size(surface.texture.rgba)[:3]
    _, height, width = albedo.shape
    grazing_mask = array_to_map(surface.compute_grazing_mask(), surface.device)
    front_maps = torch.cat([infill.front_albedo, grazing_mask, surface.front_layer.material.roughness])
    front_maps = resize_map(front_maps[:, *grid.slices], (height, width))
    smooth_albedo, smooth_weight, roughness = front_maps.tensor_split([3, 4])
    front = torch.cat([albedo.lerp(smooth_albedo, smooth_weight), roughness])

    back_material = infill.back_layer.material
    back = resize_map(torch.cat([back_material.albedo, back_material.roughness]), grid.shape)
    back = resize_map(back[:, *grid.slices], (height, round(width * _BACK_ATLAS_FRACTION / (1 - _BACK_ATLAS_FRACTION))))
    atlas = torch.cat([front, back.flip(2)], 2)
    return torch.cat([_limit_albedo(atlas[:3]), atlas[3:]])


def _limit_texture_size(texture: Tensor) -> Tensor:
    shape = texture.shape[1:]
    return resize_map(texture, scale_shape(shape, min(_MAX_TEXTURE_SIZE / max(shape), 1)))


def _limit_albedo(albedo: Tensor) -> Tensor:
    """Scale down the texels of `albedo` [3, height, width] that exceed _MAX_ALBEDO, which preserves their hue."""
    return albedo * (_MAX_ALBEDO / albedo.amax(0, keepdim=True).clamp(min=_MAX_ALBEDO))
