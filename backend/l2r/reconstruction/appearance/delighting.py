"""Removing the photo's lighting: running the delighting network, and transferring its result to the finer grid."""

from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

import cv2
import numpy as np
import torch
from safetensors.torch import load

from l2r_models.delighter.base import DelighterBase
from l2r_models.delighter.channels import TEXEL_SIZE
from l2r_models.delighter.factory import create_delighter
from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.filters import blur_gaussian, compute_local_mean, inpaint_push_pull, resize_image
from ...imaging.tensor_maps import array_to_map, map_to_array
from ...perception.skin import segment_skin
from ..geometry.layout import draw_opening_mask
from ..geometry.relief import Relief
from .initial_estimate import BLACK_LEVEL, InitialEstimate
from .shading_limits import limit_shading, remove_rim_light

_CONFIDENT_ALPHA = 0.6, 0.98  # the network's output is inpainted where alpha is below this range
_SHADOW_EDGE_GRADIENT = 0.2  # of the log shading per network texel, at which fine detail is halved
_SHADOW_EDGE_SIGMA_TEXELS = 0.7
_MIN_ALBEDO_FRACTION = 0.2  # that remains when the black level is subtracted
_MIN_SKIN_ALBEDO = 1e-3

_PADDING_BLEND_METRES = 0.03  # over which the normals return to the initial estimate's
_SILHOUETTE_BAND_TEXELS = 3
_SILHOUETTE_SIGMA_METRES, _SILHOUETTE_BLEND_METRES = 0.01, 0.006
_FACE_SIGMA_METRES = 0.015
_DEPTH_SIGMA_TEXELS = 0.6
_MIN_THICKNESS_FRACTION = 0.5  # of the initial estimate's
_EPSILON = 1e-9


@dataclass(frozen=True)
class DelightingResult:
    """The corrected shape and the albedo of a cutout."""

    relief: Relief
    albedo: Array  # [height, width, 3] on the grid, relative to the mean albedo of the facial skin
    black_level: float  # the albedo texture is the photo plus this, times a smooth factor
    skin_colour: Array  # [3]: the network's estimate, of arbitrary luminance
    light_weights: Array  # [3, BASIS_DIRECTION_COUNT], of the photo's light


def remove_lighting(
    estimate: InitialEstimate, rgb: Array, light_weights: Array | None, device: torch.device
) -> DelightingResult:
    """Delight linear `rgb` [height, width, 3] on the grid. `light_weights` is fitted if it is None."""
    grid, network_shape = estimate.grid, estimate.network_shape
    network_rgb = resize_image(rgb, network_shape)
    network_input = estimate.build_network_input(network_rgb, light_weights)
    outputs = _load_network(device).predict_with_flip(array_to_map(network_input.channels, device))
    log_albedo, normals, depth_offset = (map_to_array(output) for output in outputs)
    confidence = smoothstep(*_CONFIDENT_ALPHA, estimate.network_alpha)

    black_level = BLACK_LEVEL * network_input.skin_luminance
    log_photo = np.log(network_rgb + black_level)
    skin = segment_skin(
        rgb, resize_image(estimate.network_alpha, rgb.shape), estimate.face, grid.texel_size, estimate.visibility
    )
    skin_mask = resize_image(skin.likelihood, network_shape)
    log_shading = limit_shading(log_photo - log_albedo, log_albedo, skin_mask, network_input, estimate)
    # The shading is inpainted over the eyes and the teeth, so that they keep their brightness.
    opening_mask = draw_opening_mask(estimate.network_face, network_shape)
    opening_mask *= 1 - resize_image(estimate.occlusion, network_shape)
    log_shading = inpaint_push_pull(log_shading, confidence * (1 - opening_mask))

    # The photo's finer detail is retained, except where it is the edge of a shadow or of a highlight.
    gradient = blur_gaussian(np.hypot(*np.gradient(log_shading.mean(-1))), _SHADOW_EDGE_SIGMA_TEXELS)
    detail_weight = _upsample_cubic(1 / (1 + (gradient / _SHADOW_EDGE_GRADIENT) ** 2), grid.shape)[..., None]
    log_detail = np.log(rgb + black_level) - _upsample_cubic(log_photo, grid.shape)
    albedo = np.exp(_upsample_cubic(log_photo - log_shading, grid.shape) + log_detail * detail_weight)
    albedo = remove_rim_light(albedo, estimate.relief.inset, grid.texel_size)
    skin_colour = network_input.skin.compute_mean(np.exp(log_albedo)) + _EPSILON
    albedo = np.maximum(albedo - BLACK_LEVEL, _MIN_ALBEDO_FRACTION * albedo)
    relative_albedo = (albedo / np.maximum(skin_colour - BLACK_LEVEL, _MIN_SKIN_ALBEDO)).astype(np.float32)

    relief = _correct_relief(
        estimate, inpaint_push_pull(normals, confidence), inpaint_push_pull(depth_offset[..., 0], confidence)
    )
    return DelightingResult(relief, relative_albedo, black_level, skin_colour, network_input.light_weights)


@cache
def _load_network(device: torch.device) -> DelighterBase:
    tensors = load(files("l2r_models").joinpath("delighter.safetensors").read_bytes())
    network = create_delighter(tensors)
    network.load_state_dict({name: tensor.to(device, torch.float32) for name, tensor in tensors.items()}, assign=True)
    return network.requires_grad_(False)


def _upsample_cubic(values: Array, shape: tuple[int, int]) -> Array:
    return cv2.resize(values, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _correct_relief(estimate: InitialEstimate, normals: Array, depth_offset: Array) -> Relief:
    """Apply the network's `normals` and `depth_offset`. The back moves with the silhouette, behind the front."""
    relief, shape = estimate.relief, estimate.grid.shape
    padding_weight = smoothstep(0, _PADDING_BLEND_METRES, estimate.grid.compute_padding_distance())
    normals = _upsample_cubic(normals, shape)
    normals += padding_weight[..., None] * (relief.front_normals - normals)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + _EPSILON

    inset = resize_image(relief.inset, estimate.network_shape)
    silhouette_mask = ((inset > 0) & (inset < _SILHOUETTE_BAND_TEXELS * TEXEL_SIZE)).astype(np.float32)
    silhouette_offset = compute_local_mean(depth_offset, silhouette_mask, _SILHOUETTE_SIGMA_METRES / TEXEL_SIZE)
    silhouette_offset = resize_image(silhouette_offset, shape)

    # The face gets only a smooth offset, since the fitted nose casts a better shadow than the network's.
    face_mask = resize_image(relief.face_mask, estimate.network_shape)
    face_offset = compute_local_mean(depth_offset, face_mask, _FACE_SIGMA_METRES / TEXEL_SIZE)
    depth_offset = depth_offset + face_mask * (face_offset - depth_offset)
    front_offset = resize_image(blur_gaussian(depth_offset, _DEPTH_SIGMA_TEXELS), shape)
    front_offset += smoothstep(_SILHOUETTE_BLEND_METRES, 0, relief.inset) * (silhouette_offset - front_offset)

    front = relief.front + front_offset
    back = np.minimum(relief.back + silhouette_offset, front - _MIN_THICKNESS_FRACTION * (relief.front - relief.back))
    return replace(relief, front=front, back=back, middle=relief.middle + silhouette_offset, front_normals=normals)
