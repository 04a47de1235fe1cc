"""Alpha at full resolution from a coarse mask: one network, applied coarse to fine, on tiles along the outline."""

import math
from functools import cache
from importlib.resources import files
from itertools import batched, product

import cv2
import numpy as np
import torch
from safetensors.torch import load

from l2r_models.interpolation import smoothstep
from l2r_models.matting.network import SIZE_MULTIPLE, MattingNetwork, logits_to_alpha

from ...core.types import Array
from ...imaging.colour import linear_to_srgb_bytes
from ...imaging.filters import blur_gaussian, compute_local_mean, compute_signed_distance, resize_image, scale_shape
from ..detection.landmarks import Face

_MIN_FINEST_SCALE = 0.9  # of the mask's resolution; a smaller image is enlarged
_MAX_COARSEST_SCALE = 0.75  # of the mask's resolution; the network was trained on mask errors at about 0.5
# The distance from the prior's outline within which a pass may change it, in pixels of the prior.
_MASK_REACH_PIXELS, _REFINEMENT_REACH_PIXELS = 10, 6
_TILE_PIXELS, _TILE_MARGIN_PIXELS = 160, 16
_TILES_PER_BATCH = 4
_MIN_PRIOR_ALPHA = 0.04  # a prior that is nearer to 0 or 1 is rounded, which keeps the band narrow
_MIN_CONNECTING_ALPHA = 0.1
_ROUNDING_TOLERANCE = 1e-4

_CONTRAST_SIGMA_PIXELS = 3  # at the coarsest level
_AMBIGUOUS_CONTRAST_RANGE = 0.22, 0.1  # the distance between the sRGB colours, in 0..1, on the two sides of an edge
_AMBIGUOUS_TRANSLUCENCY_RANGE = 0.35, 0.6  # the local mean of 4 alpha (1 - alpha); a sharp edge has less

# Away from the head, alpha is 1 beyond the first range of distances from the mask's outline, and 0 beyond the second.
_OPAQUE_DISTANCE_RANGE, _TRANSPARENT_DISTANCE_RANGE = (2, 6), (-10, -5)  # mask pixels, positive inside
_HAIR_DROP_RANGE, _HAIR_RADIUS_RANGE = (0.4, 0.25), (2.4, 2.0)  # face lengths below, and from, the face's centre

_WHITE_QUANTILE, _WHITE_LEVEL = 0.95, 0.6  # the exposure maps this quantile near the outline to this linear value
_MIN_WHITE_POINT = 1e-6


def estimate_alpha(rgb: Array, mask: Array, device: torch.device, face: Face | None = None) -> Array:
    """Return float32 alpha [height, width] for the linear image `rgb` [height, width, 3].

    `mask` is boolean, has the same extent at any resolution, and is right within about 6 of its own pixels. The image
    border is not an outline. Alpha is exactly 0 or 1 away from the outline. With the `face`, in the pixels of `mask`,
    strands and gaps are sought only around the head.
    """
    if mask.all() or not mask.any():
        return np.full(rgb.shape[:2], mask.all(), np.float32)
    if (magnification := _MIN_FINEST_SCALE * max(mask.shape) / max(rgb.shape[:2])) > 1:
        enlarged = resize_image(rgb, scale_shape(rgb.shape, magnification))
        alpha = resize_image(_refine_mask(enlarged, mask, face, device), rgb.shape)
    else:
        alpha = _refine_mask(rgb, mask, face, device)
    alpha[alpha > 1 - _ROUNDING_TOLERANCE] = 1  # interpolation weights do not sum to exactly 1
    return alpha


def _refine_mask(rgb: Array, mask: Array, face: Face | None, device: torch.device) -> Array:
    pyramid = [rgb]
    for _ in range(max(math.ceil(math.log2(max(rgb.shape[:2]) / max(mask.shape) / _MAX_COARSEST_SCALE)), 1)):
        pyramid.append(resize_image(pyramid[-1], scale_shape(pyramid[-1].shape, 0.5)))
    coarsest = pyramid.pop()
    alpha = resize_image(mask.astype(np.float32), coarsest.shape)
    band = _find_outline_band(alpha, _MASK_REACH_PIXELS)
    gain = _compute_exposure_gain(coarsest, band)
    _update_alpha(alpha, coarsest, band, gain, False, device)
    _remove_islands(alpha, mask)
    for level in reversed(pyramid):
        alpha[alpha < _MIN_PRIOR_ALPHA], alpha[alpha > 1 - _MIN_PRIOR_ALPHA] = 0, 1
        band = resize_image(_find_outline_band(alpha, _REFINEMENT_REACH_PIXELS), level.shape)
        alpha = resize_image(alpha, level.shape)
        _update_alpha(alpha, level, band, gain, True, device)
        if level is pyramid[-1]:  # finer levels reach too short a distance to add an object
            _harden_ambiguous_edges(alpha, coarsest * np.float32(gain), mask)
            if face:
                _confine_body_edges(alpha, mask, face)
            _remove_islands(alpha, mask)
    return alpha


def _find_outline_band(alpha: Array, reach_pixels: int) -> Array:
    """Return a uint8 weight: 255 near the outline of `alpha`, falling to 0 at about `reach_pixels` from it."""
    kernel = np.ones((2 * reach_pixels - 3,) * 2, np.uint8)
    near_person, near_background = (
        cv2.dilate(side.view(np.uint8), kernel) for side in (alpha > 0, alpha < 1 - _ROUNDING_TOLERANCE)
    )
    return np.asarray(cv2.blur((near_person & near_background) * np.uint8(255), (5, 5)))


def _harden_ambiguous_edges(alpha: Array, coarse_rgb: Array, mask: Array) -> None:
    """Replace, in place, wide translucency between similar colours with a crisp edge near the outline of `mask`.

    Such translucency is the network's uncertainty. Blur and hair show as a mixture of distinct colours.
    """
    colour, coarse_alpha = linear_to_srgb_bytes(coarse_rgb) / np.float32(255), resize_image(alpha, coarse_rgb.shape)
    foreground, background = (
        compute_local_mean(colour, weight**4, _CONTRAST_SIGMA_PIXELS) for weight in (coarse_alpha, 1 - coarse_alpha)
    )
    translucency = blur_gaussian(resize_image(4 * alpha * (1 - alpha), colour.shape), _CONTRAST_SIGMA_PIXELS / 2)
    ambiguity = smoothstep(*_AMBIGUOUS_CONTRAST_RANGE, np.linalg.norm(foreground - background, axis=-1))
    ambiguity *= smoothstep(*_AMBIGUOUS_TRANSLUCENCY_RANGE, cv2.dilate(translucency, np.ones((5, 5), np.uint8)))
    smooth_mask = resize_image(blur_gaussian(mask, 2), alpha.shape)
    crisp_alpha = smoothstep(0.25, 0.75, (alpha + smooth_mask) / 2)
    alpha += resize_image(blur_gaussian(ambiguity, 1), alpha.shape) * (crisp_alpha - alpha)
    alpha.clip(0, 1, out=alpha)


def _confine_body_edges(alpha: Array, mask: Array, face: Face) -> None:
    """Limit `alpha`, in place, to the mask's error outside the hair: the network takes folds and metal for strands."""
    rows, columns = np.indices(mask.shape, np.float32)
    x = np.asarray((columns - float(face.centre[0])) / face.size)
    y = np.asarray((rows - float(face.centre[1])) / face.size)
    drop: Array = y * math.cos(face.roll_radians) - x * math.sin(face.roll_radians)
    radius: Array = np.sqrt(x * x + y * y)
    body_weight = 1 - smoothstep(*_HAIR_DROP_RANGE, drop) * smoothstep(*_HAIR_RADIUS_RANGE, radius)
    distance = compute_signed_distance(mask)
    min_alpha = body_weight * smoothstep(*_OPAQUE_DISTANCE_RANGE, distance)
    max_alpha = 1 - body_weight * (1 - smoothstep(*_TRANSPARENT_DISTANCE_RANGE, distance))
    alpha.clip(resize_image(min_alpha, alpha.shape), resize_image(max_alpha, alpha.shape), out=alpha)


def _remove_islands(alpha: Array, mask: Array) -> None:
    """Clear, in place, what is not connected to `mask`: lines and spots of the background that resemble hair."""
    kernel = np.ones((3, 3), np.uint8)
    occupied = cv2.dilate((alpha > _MIN_CONNECTING_ALPHA).view(np.uint8), kernel)
    labels = np.asarray(cv2.connectedComponents(occupied)[1], np.int32)
    is_connected = np.zeros(labels.max() + 1, np.uint8)
    is_connected[labels[resize_image(mask.view(np.uint8), alpha.shape) > 0]] = 1
    is_connected[0] = 0
    alpha[cv2.dilate(is_connected[labels], kernel, iterations=2) == 0] = 0


def _compute_exposure_gain(rgb: Array, band: Array) -> float:
    samples = rgb[band >= band.max()].max(-1)
    return _WHITE_LEVEL / max(float(np.quantile(samples, _WHITE_QUANTILE)), _MIN_WHITE_POINT)


def _update_alpha(
    alpha: Array, rgb: Array, band: Array, gain: float, is_refinement: bool, device: torch.device
) -> None:
    """Replace the prior `alpha`, in place and weighted by `band`, with the network's prediction."""
    tiles = [
        ((row_core, column_core), (row_window, column_window))
        for (row_core, row_window), (column_core, column_window) in product(*map(_split_axis, alpha.shape))
        if band[row_core, column_core].any()
    ]
    predictions: list[Array] = []
    for batch in batched(tiles, _TILES_PER_BATCH):
        images = np.stack([linear_to_srgb_bytes(rgb[window] * np.float32(gain)) for _, window in batch])
        priors = np.stack([alpha[window] for _, window in batch])
        predictions.extend(_predict_alpha(images, priors, is_refinement, device))
    for (core, window), prediction in zip(tiles, predictions, strict=True):
        (top, left), (height, width) = (core[axis].start - window[axis].start for axis in (0, 1)), alpha[core].shape
        weight = band[core] / np.float32(255)
        alpha[core] = (1 - weight) * alpha[core] + weight * prediction[top : top + height, left : left + width]


def _split_axis(length: int) -> list[tuple[slice, slice]]:
    """Return the core and the window of each tile along an axis. Cores partition it, and windows have equal size."""
    window_length = _TILE_PIXELS + 2 * _TILE_MARGIN_PIXELS
    if length <= window_length + _TILE_PIXELS // 2:
        return [(slice(0, length), slice(0, length))]
    tile_count = math.ceil((length - 2 * _TILE_MARGIN_PIXELS) / _TILE_PIXELS)
    stride = math.ceil((length - 2 * _TILE_MARGIN_PIXELS) / tile_count / SIZE_MULTIPLE) * SIZE_MULTIPLE
    window_length = stride + 2 * _TILE_MARGIN_PIXELS
    starts = [min(index * stride, length - window_length) for index in range(tile_count)]
    bounds = [0, *(start + _TILE_MARGIN_PIXELS for start in starts[1:]), length]
    return [(slice(*bounds[i : i + 2]), slice(start, start + window_length)) for i, start in enumerate(starts)]


def _predict_alpha(images: Array, priors: Array, is_refinement: bool, device: torch.device) -> Array:
    """Return alpha [batch, height, width] for 8-bit sRGB `images` and their `priors`."""
    _, height, width = priors.shape
    padding = 0, -width % SIZE_MULTIPLE, 0, -height % SIZE_MULTIPLE
    image = torch.from_numpy(images).to(device).permute(0, 3, 1, 2).contiguous() / 255
    prior = torch.from_numpy(priors).to(device)[:, None]
    image, prior = (torch.nn.functional.pad(tensor, padding, "replicate") for tensor in (image, prior))
    logits = _load_network(device)(image, prior, is_refinement)[:, 0, :height, :width]
    return np.asarray(logits_to_alpha(logits).cpu().numpy())


@cache
def _load_network(device: torch.device) -> MattingNetwork:
    network = MattingNetwork()
    network.load_state_dict(load(files("l2r_models").joinpath("matting.safetensors").read_bytes()))
    return network.to(device).requires_grad_(False)
