"""Building a side view: the head model's ear and jaw in profile, with the person's skin and hair.

A frontal photo shows the side of the head edge-on, so its own texture would be stretched across it.
"""

from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

from l2r_models.head import compute_vertex_normals
from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.filters import blur_gaussian, compute_local_mean, compute_signed_distance, inpaint_push_pull
from ...imaging.tensor_maps import array_to_map, compute_linear_ramp, map_to_array, normalise_vectors, sample_map
from ...perception.head_fit import FittedHead, load_head_model
from ...rendering.height_field import HeightField
from ...rendering.mesh import Mesh
from ...rendering.side_view import SIDE_TEXEL_SIZE, SIDE_WINDOW, SideView
from ..appearance.materials import create_synthetic_material
from .albedo import synthesise_albedo
from .hair import HairEstimate, estimate_hair
from .projection import TEXEL_X, TEXEL_Y, HeadProfile, ProjectedPhoto, rasterise_from_side

_MAX_HEAD_HALF_WIDTH_METRES = 0.15  # the shoulders lie beyond
_MAX_EAR_HEIGHT_METRES = 0.08


def build_side_view(solid: Mesh, head: FittedHead, photo_maps: Tensor, is_right: bool) -> SideView:
    """Build the side of the head that is on the photo's right or left.

    `photo_maps` [6, height, width] is on the grid: albedo, then the masks of the skin, the face and the interior.
    """
    device, model = photo_maps.device, load_head_model()
    axes = torch.from_numpy(head.rotation[:, ::-1] * [1, 1, 1 if is_right else -1]).float()
    solid_depth, solid_normals, solid_mask, photo = _project_solid(solid, axes.to(device), photo_maps, is_right)
    earless_depth = _remove_ear_depth(solid_depth)
    head_vertices = _align_model_ear(head.vertices @ axes, solid_depth, earless_depth)
    head_normals = compute_vertex_normals(head.vertices, model.triangles) @ axes
    profile = _project_head(head_vertices, head_normals, earless_depth, is_right)
    x, y = profile.x_from_ear, profile.y_from_ear

    hair = estimate_hair(photo, profile)
    face_confidence = photo.face_mask * photo.confidence
    face_mask = smoothstep(0, 0.008, _compute_inset(face_confidence > 0.4))
    inner_face_mask = smoothstep(0.006, 0.02, _compute_inset(face_confidence > 0.7))
    ear_band = smoothstep(-0.07, -0.055, y) * smoothstep(0.05, 0.035, y)
    skin_weight = np.maximum(inner_face_mask, (photo.skin_mask * photo.confidence) ** 2 * (1 - ear_band))
    albedo, earless_albedo = synthesise_albedo(photo, profile, hair, skin_weight * (1 - hair.coverage))

    observed_hair_mask = hair.similarity * photo.confidence * hair.coverage
    photo_ear_mask = blur_gaussian(ear_band * (1 - face_mask) * (1 - observed_hair_mask), 2)
    thick_hair_fraction = profile.compute_mean_near_ear(hair.thickness_mask, -0.03)
    fibre_mask = hair.coverage * (1 - hair.baldness)
    bare_mask = (1 - hair.coverage) * smoothstep(0, 0.01, profile.inset)
    normals = solid_normals + bare_mask[..., None] * (profile.normals - solid_normals)
    points = np.dstack([TEXEL_X, TEXEL_Y, profile.depth + 0.004 * hair.coverage])
    is_ear_triangle = ((model.temples > 0.9) & (head_vertices[:, 2] > 0))[model.triangles].all(0)

    to_map = partial(array_to_map, device=device)
    return SideView(
        axes.to(device),
        HeightField(to_map(points), normalise_vectors(to_map(normals)), to_map(solid_mask), SIDE_TEXEL_SIZE),
        create_synthetic_material(albedo, 1 - fibre_mask, fibre_mask, device),
        solid_normals=normalise_vectors(to_map(solid_normals)),
        solid_depth=to_map(solid_depth),
        earless_depth=to_map(earless_depth),
        earless_albedo=to_map(earless_albedo),
        coverage=to_map(_compute_coverage(photo, profile, hair)),
        hair_mask=to_map(hair.coverage),
        photo_ear_mask=to_map(photo_ear_mask * smoothstep(0.075, 0.055, x)),
        ridge_mask=to_map(ear_band * smoothstep(0.05, 0.025, x) * (1 - thick_hair_fraction)),
        ear_mask=to_map(smoothstep(-0.009, -0.002, _compute_inset(profile.ear_mask > 0.5))),
        ear_vertices=(head_vertices @ axes.T).to(device),
        ear_triangles=model.triangles[:, is_ear_triangle].to(device),
    )


def _compute_inset(mask: Array) -> Array:
    """Return the signed distance to the boundary of the Boolean `mask`, in metres and positive inside."""
    return compute_signed_distance(mask) * SIDE_TEXEL_SIZE


def _project_solid(
    solid: Mesh, axes: Tensor, photo_maps: Tensor, is_right: bool
) -> tuple[Array, Array, Array, ProjectedPhoto]:
    """Return the solid's depth, normals and coverage, and the photo as sampled directly or at the mirror UVs."""
    vertices, n_dot_v = solid.vertices @ axes, solid.normals[:, 2] * (1 - 2 * solid.back_weight).clamp(min=0)
    attributes = torch.column_stack([solid.uvs, solid.mirror_uvs, n_dot_v, solid.mirror_weight, solid.normals @ axes])
    is_head_triangle = (vertices[:, 2] < _MAX_HEAD_HALF_WIDTH_METRES)[solid.triangles].all(0)
    coverage, depth, maps = rasterise_from_side(vertices, solid.triangles[:, is_head_triangle], attributes, is_right)
    direct, mirrored = (
        map_to_array(sample_map(photo_maps, photo_maps.new_tensor(uvs))) for uvs in (maps[..., :2], maps[..., 2:4])
    )
    direct_confidence = smoothstep(0.1, 0.4, maps[..., 4]) * direct[..., 5]
    mirror_confidence = maps[..., 5] * mirrored[..., 5]
    mirror_weight = mirror_confidence / (direct_confidence + mirror_confidence + 1e-6)
    blended = direct + mirror_weight[..., None] * (mirrored - direct)
    confidence = np.maximum(direct_confidence, mirror_confidence) * coverage
    photo = ProjectedPhoto(blended[..., :3], blended[..., 3], blended[..., 4], confidence)
    normals = blur_gaussian(inpaint_push_pull(maps[..., 6:], coverage), 0.004 / SIDE_TEXEL_SIZE)
    return inpaint_push_pull(depth, coverage), normals, coverage, photo


def _remove_ear_depth(depth: Array) -> Array:
    """Remove protrusions that are no taller than an ear, by a vertical morphological opening."""
    kernel = np.ones((round(_MAX_EAR_HEIGHT_METRES / SIDE_TEXEL_SIZE) | 1, 1), np.uint8)
    return blur_gaussian(cv2.morphologyEx(depth, cv2.MORPH_OPEN, kernel), 2)


def _align_model_ear(vertices: Tensor, solid_depth: Array, earless_depth: Array) -> Tensor:
    """Move the model's ear to one that protrudes in the photo's silhouette, since no landmark constrains it."""
    model = load_head_model()
    x, y, z = vertices[(model.ears > 0.5) & (vertices[:, 2] > 0)].numpy().T
    is_near_ear = np.hypot(TEXEL_X - x.mean(), TEXEL_Y - y.mean()) < _MAX_EAR_HEIGHT_METRES / 2
    protrusion = ((solid_depth - earless_depth) * is_near_ear - 0.002).clip(0).astype(np.float64) + 1e-9
    confidence = smoothstep(0.004, 0.009, protrusion.max())
    y_offset = confidence * np.clip(np.average(TEXEL_Y, weights=protrusion) - (y.min() + y.max()) / 2, -0.012, 0.012)
    z_offset = confidence * np.clip(np.average(solid_depth, weights=protrusion**3) - z.max(), -0.005, 0.012)
    helix_weight = model.ears * compute_linear_ramp((float(z.min()), float(z.max())), vertices[:, 2])
    offsets = torch.zeros_like(helix_weight), model.temples * float(y_offset), helix_weight * float(z_offset)
    return vertices + torch.column_stack(offsets)


def _project_head(vertices: Tensor, normals: Tensor, earless_depth: Array, is_right: bool) -> HeadProfile:
    """Rasterise the head model, whose `vertices` and `normals` are in the side view's axes."""
    model = load_head_model()
    attributes = torch.column_stack([normals, model.ears])
    coverage, depth, maps = rasterise_from_side(vertices, model.triangles, attributes, is_right)
    depth = inpaint_push_pull(depth, coverage)
    return HeadProfile(
        ear_mask=maps[..., 3],
        depth=depth,
        normals=blur_gaussian(inpaint_push_pull(maps[..., :3], coverage), 0.6),
        inset=_compute_inset(coverage > 0),
        protrusion=blur_gaussian(earless_depth - _remove_ear_depth(depth), 0.004 / SIDE_TEXEL_SIZE),
    )


def _compute_coverage(photo: ProjectedPhoto, profile: HeadProfile, hair: HairEstimate) -> Array:
    """Return 1 where the side view may replace the photo's texture, which excludes collars, hoods and hats."""
    x, y = profile.x_from_ear, profile.y_from_ear
    skin_or_hair = np.max([photo.skin_mask, photo.face_mask, hair.similarity], axis=0)
    skin_or_hair = compute_local_mean(skin_or_hair, photo.confidence + 1e-6, 0.003 / SIDE_TEXEL_SIZE)
    above_collar_mask = smoothstep(-0.055, -0.04, y + 0.6 * x.clip(-0.05, 0.05))
    non_collar_mask = np.maximum(smoothstep(0.4, 0.8, skin_or_hair), above_collar_mask)
    head_mask = smoothstep(0.05, 0.035, profile.protrusion) * smoothstep(-0.012, 0, profile.inset)
    border_distance = np.min([SIDE_WINDOW.right - TEXEL_X, 0.062 - y, TEXEL_Y - SIDE_WINDOW.bottom], axis=0)
    border_weight = smoothstep(0, 0.025, border_distance)
    return np.asarray(non_collar_mask * np.maximum(hair.earless_coverage, head_mask) * border_weight)
