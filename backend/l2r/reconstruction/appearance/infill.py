"""Synthesising material for what the photo does not show: the back, grazing slopes, and the padding."""

import cv2
import numpy as np

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.colour import compute_luminance
from ...imaging.filters import blur_gaussian, compute_local_mean, compute_signed_distance, resize_image
from ...imaging.tensor_maps import array_to_map, map_to_array
from ...perception.skin import SkinMasks
from ...rendering.height_field import HeightField
from ...rendering.material import Material
from ...rendering.surface_layer import SurfaceLayer
from ...rendering.texel_grid import TexelGrid
from ...rendering.textured_surface import Infill

BACK_AXIS_SIGNS = 1, 1, -1  # reflect the back so that it faces +z, as a `HeightField` must


def synthesise_infill(
    grid: TexelGrid, material: Material, skin: SkinMasks, interior_mask: Array, back: HeightField
) -> Infill:
    """Extrapolate the front's `material`. `interior_mask` is 1 on the photo's texels well inside the matte."""
    padding_distance, albedo = grid.compute_padding_distance(), map_to_array(material.albedo)
    texel_size, y = grid.texel_size, grid.compute_texel_centres()[1]
    back_material = _synthesise_back_material(grid, material, skin, interior_mask, back.points.shape[1:])

    source_weight = interior_mask * (1 - skin.features)
    smooth_albedo = compute_local_mean(albedo, source_weight, 0.003 / texel_size)
    detail = ((compute_luminance(albedo) + 0.003) / (compute_luminance(smooth_albedo) + 0.003)).clip(0.5, 1.6)
    detail = detail ** (source_weight * (1 - 0.7 * np.maximum(skin.likelihood, skin.face)))

    # The depth step along the jaw is the side of the face, whatever hair or collar lies just behind its edge.
    face_inset = compute_signed_distance(skin.face > 0) * texel_size
    jaw_mask = smoothstep(-0.008, -0.003, face_inset) * smoothstep(0, -0.02, y)
    face_albedo = compute_local_mean(albedo, source_weight * (face_inset > 0.003), 0.004 / texel_size)
    smooth_albedo += jaw_mask[..., None] * (face_albedo - smooth_albedo)
    back_albedo = resize_image(map_to_array(back_material.albedo), grid.shape)
    smooth_albedo += smoothstep(0, 0.02, padding_distance)[..., None] * (back_albedo - smooth_albedo)

    # Cloth and hair continue a short distance into the padding by reflection, but a face must not.
    face_mask = np.maximum(skin.face, skin.likelihood * smoothstep(-0.12, -0.08, y))
    reflected_face = grid.resample_image(face_mask[grid.slices], cv2.BORDER_REFLECT)
    reflected_face = (4 * blur_gaussian(reflected_face, 0.015 / texel_size)).clip(0, 1)
    missing_mask = np.maximum(
        smoothstep(0.005, 0.04, padding_distance), smoothstep(0, 0.005, padding_distance) * reflected_face
    )
    back_layer = SurfaceLayer(back.points.new_tensor(BACK_AXIS_SIGNS).diag(), back, back_material)
    maps = (array_to_map(array, back.points.device) for array in (smooth_albedo, missing_mask, detail))
    return Infill(back_layer, *maps)


def _synthesise_back_material(
    grid: TexelGrid, front: Material, skin: SkinMasks, interior_mask: Array, shape: tuple[int, ...]
) -> Material:
    """Inpaint the face from its surroundings, preferring hair to skin from the ears up. The result has `shape`."""
    scalp_mask = smoothstep(-0.07, -0.04, grid.compute_texel_centres()[1])
    preference = (1 - skin.face) * (1 - 0.99 * scalp_mask * smoothstep(0, 0.4, skin.likelihood)) + 1e-4
    weight = resize_image(interior_mask * preference, shape)
    arrays = [
        compute_local_mean(resize_image(map_to_array(values), shape), weight, 0.004 / grid.texel_size)
        for values in (front.albedo, front.subsurface_weight, front.specular_strength, front.roughness, front.fuzz)
    ]
    return Material.from_arrays(arrays, front.albedo.device)
