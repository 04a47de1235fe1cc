"""The person's solid shape: a front and a back depth map, which meet at the silhouette.

The matte is inflated by solving a Poisson equation, and the result is deformed to agree with the fitted face and
throat. Lengths are in metres, and depth is z in photo space.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.filters import (
    blur_gaussian,
    compute_local_mean,
    compute_signed_distance,
    inpaint_push_pull,
    resize_image,
    scale_shape,
)
from ...imaging.solvers import solve_screened_poisson
from ...perception.detection.landmarks import MOUTH, OUTLINE, Face
from ...perception.head_fit import FittedHead, HeadMaps
from ...rendering.texel_grid import TexelGrid
from .layout import CutoutLayout, draw_opening_mask

_SOLVER_TEXEL_COUNT = 12_000
_MIN_SOLID_WIDTH_METRES = 0.006  # narrower parts of the matte stay in the flat fringe
_INFLATION_RADIUS_METRES = 0.095  # from the silhouette, beyond which a wide body flattens
_TORSO_DEPTH_METRES = -0.035  # of the torso's middle surface
_OCCLUDER_SIGMA_METRES = 0.018


@dataclass(frozen=True)
class Relief:
    """Maps [height, width] on the grid. The normals are [height, width, 3]."""

    inset: Array  # the signed distance to the solid's silhouette, positive inside
    middle: Array  # the depth at which the front and the back meet
    front: Array
    back: Array
    front_normals: Array
    back_normals: Array
    face_mask: Array  # 1 where the front is the fitted face or throat
    skull_mask: Array  # 1 where the fitted skull covers the texel


def build_relief(layout: CutoutLayout, head: FittedHead) -> Relief:
    """Build the relief on the layout's grid. Without a face, `head` gives only the depth of the skull."""
    grid, alpha, face, texel_size = layout.grid, layout.alpha, layout.face, layout.grid.texel_size
    head_front = head.rasterise_maps(grid.window, grid.shape)
    head_back = head.rasterise_maps(grid.window, grid.shape, from_behind=True)
    inset = _compute_inset(alpha, texel_size)
    half_thickness = _inflate_silhouette(inset, texel_size)
    face_depth, face_normals, face_mask = _extract_face_surface(head_front, face, texel_size)
    if not layout.has_face:
        face_mask = np.zeros_like(face_mask)
    elif layout.visibility:
        face_depth, face_normals = _drape_occluder(face_depth, face_normals, layout.occlusion, texel_size)

    # The middle surface passes through the centre of the skull and of the torso.
    full_skull_mask = head_front.skull * head_back.skull * (inset > 0)
    body_mask = smoothstep(0.12, 0.24, np.hypot(*grid.compute_texel_centres()))
    target_middle = np.where(full_skull_mask > 0, (face_depth + head_back.z) / 2, _TORSO_DEPTH_METRES)
    middle_weight = full_skull_mask / 0.012**2 + body_mask / 0.04**2 + 1
    middle = _fit_smooth_field(target_middle, middle_weight, np.ones_like(inset), texel_size)

    # The front's thickness is scaled to reach the fitted face, and the back's to reach the back of the skull.
    target_scale = ((face_depth - middle) / np.maximum(half_thickness, 0.005)).clip(0.2, 2.5)
    face_weight, prior_weight = (face_mask * smoothstep(0, 0.004, inset) / 0.004) ** 2, 1 / 0.07**2
    target_scale = (face_weight * target_scale + prior_weight) / (face_weight + prior_weight)
    front_scale = _fit_smooth_field(target_scale, face_weight + prior_weight, inset > 0, texel_size)
    inflated_front = middle + front_scale * half_thickness
    cranium_weight = full_skull_mask * (grid.compute_texel_centres()[1] > 0) * half_thickness
    cranium_scale = (cranium_weight * (middle - head_back.z)).sum() / ((cranium_weight * half_thickness).sum() + 1e-9)
    back_scale = 1 + np.clip(cranium_scale - 0.9, 0.15, 0.45) * blur_gaussian(head_front.skull, 0.02 / texel_size)
    back = middle - back_scale * half_thickness

    inflated_normals = _compute_normals(inflated_front, inset, grid, head.distance)
    face_mask = blur_gaussian(face_mask, 0.002 / texel_size)
    front_normals = _normalise_array(inflated_normals + face_mask[..., None] * (face_normals - inflated_normals))
    front = inflated_front
    if layout.has_face:
        head_weight = np.maximum(face_mask, _find_bare_temples(head_front, inset, texel_size))
        front = front + head_weight * smoothstep(0, 0.005, inset) * (face_depth - front)
        front = _smooth_discontinuities(front, inset, face, texel_size)
    front = np.maximum(front, back)
    back_normals = -_compute_normals(back, inset, grid, head.distance)
    return Relief(inset, middle, front, back, front_normals, back_normals, face_mask, head_front.skull)


def _drape_occluder(depth: Array, normals: Array, occlusion: Array, texel_size: float) -> tuple[Array, Array]:
    """Return the face's depth and normals without the nose and the lips where `occlusion` hides them."""
    smooth_depth = blur_gaussian(depth, _OCCLUDER_SIGMA_METRES / texel_size)
    smooth_normals = _normalise_array(blur_gaussian(normals, _OCCLUDER_SIGMA_METRES / texel_size))
    return depth + occlusion * (smooth_depth - depth), normals + occlusion[..., None] * (smooth_normals - normals)


def _smooth_discontinuities(depth: Array, inset: Array, face: Face, texel_size: float) -> Array:
    """Smooth depth steps, as from the jaw to the neck, and move them to the nearer side, whose colour they need."""
    eroded_depth = cv2.erode(depth, _create_disc_kernel(0.0025 / texel_size))
    step_height = cv2.dilate(depth - eroded_depth, _create_disc_kernel(0.002 / texel_size))
    step_weight = smoothstep(0.004, 0.009, blur_gaussian(step_height, 0.002 / texel_size))
    face_inset = compute_signed_distance(face.draw_mask(OUTLINE, depth.shape) > 0) * texel_size
    step_weight *= smoothstep(0.003, 0.008, inset) * smoothstep(0.02, 0.01, face_inset)
    return np.asarray(depth + step_weight * (blur_gaussian(eroded_depth, 0.002 / texel_size) - depth))


def _extract_face_surface(head_maps: HeadMaps, face: Face, texel_size: float) -> tuple[Array, Array, Array]:
    """Return the fitted head's depth, normals and face mask, inpainted over the model's holes at the eyes and mouth."""
    shape = head_maps.z.shape
    mouth_mask = cv2.dilate(face.draw_mask(MOUTH, shape), np.ones((3, 3), np.uint8)) > 0
    closed_depth = cv2.morphologyEx(
        np.where(head_maps.covered, head_maps.z, -0.2), cv2.MORPH_CLOSE, _create_disc_kernel(0.003 / texel_size)
    )
    is_valid = head_maps.covered & ~mouth_mask & (closed_depth - head_maps.z < 0.01)
    normals = blur_gaussian(inpaint_push_pull(head_maps.normals, is_valid), 0.0013 / texel_size)
    blur_weight = smoothstep(0, 0.4, blur_gaussian(draw_opening_mask(face, shape), 0.003 / texel_size))[..., None]
    normals += blur_weight * (blur_gaussian(normals, 0.006 / texel_size) - normals)
    depth = blur_gaussian(inpaint_push_pull(head_maps.z, is_valid), 0.001 / texel_size)
    return depth, normals, inpaint_push_pull(head_maps.core, is_valid) * (head_maps.covered | mouth_mask)


def _find_bare_temples(head_maps: HeadMaps, inset: Array, texel_size: float) -> Array:
    """Return 1 around an ear that no hair covers: there the matte ends where the fitted head does."""
    head_inset = compute_signed_distance(head_maps.covered) * texel_size
    head_silhouette = (head_maps.covered & (head_inset < 2 * texel_size)).astype(np.float32)
    hair_thickness = compute_local_mean(inset.clip(0, 0.05), head_silhouette, 0.025 / texel_size)
    temple_mask = blur_gaussian(inpaint_push_pull(head_maps.temples, head_maps.covered), 0.002 / texel_size)
    return np.asarray(temple_mask * smoothstep(-0.035, -0.02, head_inset) * smoothstep(0.02, 0.012, hair_thickness))


def _create_disc_kernel(radius_texels: float) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * max(round(radius_texels), 1) + 1,) * 2)


def _compute_inset(alpha: Array, texel_size: float) -> Array:
    """Return the smoothed signed distance to the silhouette of the matte without its narrow parts."""
    kernel = _create_disc_kernel(_MIN_SOLID_WIDTH_METRES / 2 / texel_size)
    solid_mask = cv2.morphologyEx((blur_gaussian(alpha, 1) > 0.5).astype(np.uint8), cv2.MORPH_OPEN, kernel)
    return blur_gaussian(compute_signed_distance(solid_mask > 0), max(0.003 / texel_size, 1.5)) * texel_size


def _compute_solver_shape(shape: tuple[int, ...]) -> tuple[tuple[int, int], float]:
    """Return the shape of the solver's coarser grid, and the downsampling factor."""
    factor = max(math.sqrt(shape[0] * shape[1] / _SOLVER_TEXEL_COUNT), 1)
    return scale_shape(shape, 1 / factor), factor


def _inflate_silhouette(inset: Array, texel_size: float) -> Array:
    """Return half the thickness: the square root of a screened Poisson solution, which makes a strip a cylinder."""
    shape, factor = _compute_solver_shape(inset.shape)
    coarse_inset, coarse_texel_size = resize_image(inset, shape), factor * texel_size
    data_weight = np.where(coarse_inset > 0, (coarse_texel_size / _INFLATION_RADIUS_METRES) ** 2, np.inf)
    solution = solve_screened_poisson(np.where(coarse_inset > 0, 2 * _INFLATION_RADIUS_METRES**2, 0), data_weight)
    # The solution has an aliased silhouette, so only its ratio to a ramp from the exact silhouette is upsampled.
    coarse_ramp = np.tanh((coarse_inset.clip(0) + 0.6 * coarse_texel_size) / (3 * coarse_texel_size))
    ratio = resize_image(inpaint_push_pull(solution / coarse_ramp, coarse_inset > 0), inset.shape)
    ramp = np.tanh(inset.clip(0) / (3 * coarse_texel_size))
    return np.asarray(np.sqrt(blur_gaussian(ratio, 1.2 * factor) * ramp))


def _fit_smooth_field(target: Array, data_weight: Array, domain: Array, texel_size: float) -> Array:
    """Return a field near `target` that is smooth in `domain`. `data_weight` is the inverse square decay length."""
    shape, factor = _compute_solver_shape(target.shape)
    coarse_weight = resize_image(data_weight.astype(np.float32), shape)
    coarse_target = resize_image((target * data_weight).astype(np.float32), shape) / coarse_weight
    coarse_domain = resize_image(domain.astype(np.float32), shape) + 1e-2
    screening = coarse_weight * coarse_domain * (factor * texel_size) ** 2
    left, right, upper, lower = coarse_domain[:, :-1], coarse_domain[:, 1:], coarse_domain[:-1], coarse_domain[1:]
    horizontal_weights, vertical_weights = np.minimum(right, left), np.minimum(lower, upper)
    solution = solve_screened_poisson(coarse_target, screening, horizontal_weights, vertical_weights)
    return blur_gaussian(resize_image(solution, target.shape), 1.2 * factor)


def _compute_normals(depth: Array, inset: Array, grid: TexelGrid, distance: float) -> Array:
    """Return normals [height, width, 3] that face the photo's camera, extrapolated past the silhouette."""
    row_tangents, column_tangents = np.gradient(grid.unproject_depth(depth, distance), axis=(0, 1))
    normals = inpaint_push_pull(_normalise_array(np.cross(row_tangents, column_tangents)), inset > grid.texel_size)
    return _normalise_array(blur_gaussian(normals, 0.003 / grid.texel_size))


def _normalise_array(vectors: Array) -> Array:
    """Return `vectors` [..., 3] with unit length, as float32."""
    unit_vectors: Array = vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + 1e-12)[..., None]
    return unit_vectors.astype(np.float32, copy=False)
