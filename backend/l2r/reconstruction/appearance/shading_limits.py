"""Limits on the shading that the delighting network may remove, since it was trained on synthetic images only.

Shading is a natural logarithm, on the network's texels.
"""

import cv2
import numpy as np

from l2r_models.delighter.channels import MIRROR_OFFSET_UNIT, MIRROR_X, MIRROR_Y, PHOTO, SHADING, TEXEL_SIZE
from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.filters import blur_gaussian, compute_local_mean, resize_image
from ...perception.skin import segment_skin
from .initial_estimate import DelighterInput, InitialEstimate

_MAX_SYMMETRIC_LOG_SHADOW = 0.3  # by which light may darken both sides of the crown
_RIM_WIDTH_METRES = 0.005


def limit_shading(
    log_shading: Array, log_albedo: Array, skin_mask: Array, network_input: DelighterInput, estimate: InitialEstimate
) -> Array:
    """Return `log_shading` [height, width, 3], constrained away from the skin.

    The network is reliable on skin, but it darkens white hats and attributes blue cloth to blue light. So elsewhere
    it may deviate from the initial estimate only as far as the shading varies over the skin.
    """
    skin, log_photo = network_input.skin, network_input.channels[..., PHOTO].mean(-1)
    texel_y = resize_image(estimate.grid.compute_texel_centres()[1], estimate.network_shape)
    mean_shading = skin.compute_mean(log_shading)
    grey_shading, initial_shading = (
        (shading - skin.compute_mean(shading)).mean(-1, keepdims=True)
        for shading in (log_shading, network_input.channels[..., SHADING])
    )
    tint = log_shading - mean_shading - grey_shading
    skin_weight = skin.facial_skin[..., None] / skin.facial_skin.sum()
    grey_deviation, tint_deviation = (
        np.sqrt((values**2 * skin_weight).sum() / values.shape[2]) + 1e-3 for values in (grey_shading, tint)
    )
    light_hardness = smoothstep(0.25, 0.5, grey_deviation)

    # The network is unconstrained on skin, on the face below the hairline, and on skin in a hard shadow.
    delit_skin = segment_skin(
        np.exp(log_albedo), estimate.network_alpha, estimate.network_face, TEXEL_SIZE, estimate.visibility
    )
    shadowed_skin_mask = delit_skin.likelihood * smoothstep(0, -0.7, log_photo)
    lower_face_mask = blur_gaussian(skin.face, 1) * smoothstep(0.035, 0.02, texel_y)
    confidence = np.max([skin_mask, lower_face_mask, shadowed_skin_mask * light_hardness], axis=0)[..., None]

    grey_limit = 4 * grey_deviation**2 + 0.7 * light_hardness
    tint *= np.minimum(tint_deviation / (np.abs(tint).max(-1, keepdims=True) + 1e-6), 1)
    grey_correction = grey_limit * np.tanh((grey_shading - initial_shading) / grey_limit)
    constrained = mean_shading + initial_shading + grey_correction + tint
    shading = constrained + confidence * (log_shading - constrained)
    shading += _compute_stubble_correction((shading - mean_shading).mean(-1), texel_y, network_input, estimate)

    # Wrinkles and strands are too fine to be relit, so of the high frequencies only hard light's edges are removed.
    low_frequencies = compute_local_mean(shading, estimate.network_alpha, 0.005 / TEXEL_SIZE)
    high_frequencies = shading - low_frequencies
    edge_weight = smoothstep(0.06, 0.2, blur_gaussian(np.abs(high_frequencies.mean(-1)), 1))[..., None] * light_hardness
    edges = high_frequencies * np.maximum(confidence, edge_weight) * (0.45 + 0.55 * edge_weight)
    return np.asarray(low_frequencies + edges)


def _compute_stubble_correction(
    log_shading: Array, texel_y: Array, network_input: DelighterInput, estimate: InitialEstimate
) -> Array:
    """Return the darkening [height, width, 1] of the crown that is albedo: the network takes stubble for shadow."""
    log_photo = compute_local_mean(network_input.channels[..., PHOTO].mean(-1), estimate.network_alpha, 1)
    rows, columns = np.indices(estimate.network_shape, np.float32)
    mirror_offsets = network_input.channels[..., [MIRROR_X, MIRROR_Y]] * np.float32(MIRROR_OFFSET_UNIT / TEXEL_SIZE)
    offset_x, offset_y = cv2.split(mirror_offsets)
    mirrored_photo = cv2.remap(log_photo, columns + offset_x, rows - offset_y, cv2.INTER_LINEAR)
    asymmetric_shadow = (log_photo - mirrored_photo).clip(max=0)
    excess_shadow = (1.5 * asymmetric_shadow - _MAX_SYMMETRIC_LOG_SHADOW - log_shading).clip(0)
    return np.asarray(smoothstep(0.045, 0.075, texel_y) * blur_gaussian(excess_shadow, 1))[..., None]


def remove_rim_light(albedo: Array, inset: Array, texel_size: float) -> Array:
    """Limit `albedo` [height, width, 3] along the silhouette, where a rim light is too thin for the network."""
    interior_albedo = compute_local_mean(albedo, smoothstep(0.002, _RIM_WIDTH_METRES, inset), 0.002 / texel_size)
    rim_mask = smoothstep(_RIM_WIDTH_METRES, 0.002, inset)[..., None]
    return np.asarray(albedo - rim_mask * (albedo - 1.5 * interior_albedo).clip(0))
