"""Foreground colour estimation under a matte. Colours are linear [height, width, 3], and alpha is [height, width]."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.filters import compute_signed_distance, inpaint_push_pull, resize_image, scale_shape

_MAX_COLOUR_FIELD_PIXELS = 250_000
_CHUNK_PIXELS = 30_000  # cv2.remap takes rows of fewer than 32,767 pixels
_BLACK_OFFSET = 0.003  # linear

# Distances from the outline, in pixels of the colour fields.
_MIN_SAMPLE_DISTANCE = 1.5
_FRINGE_WIDTH = 3  # where the lens, sharpening and chroma subsampling mix the background into opaque pixels
_SPILL_WIDTH = 8  # where the backdrop's light tints the person

_SPILL_SATURATION_RANGE = 0.25, 0.55  # of the background: the length of its chroma over its mean
_SKIN_HUE = np.array([0.8, -0.25, -0.55], np.float32)  # a unit vector, perpendicular to grey
_SKIN_HUE_COSINE_RANGE = 0.6, 0.85


def estimate_foreground(rgb: Array, alpha: Array, despill: float = 1.0) -> Array:
    """Return the person's colours, without the background's contribution, and extended over transparent pixels.

    Translucent pixels are unmixed (after Forte 2021). `despill`, in 0..1, scales the removal of the colour cast that a
    saturated background leaves near the outline; at 0, opaque pixels are unchanged.
    """
    shape = _compute_field_shape(alpha)
    coarse_rgb, coarse_alpha = resize_image(rgb, shape), resize_image(alpha, shape)
    distance = compute_signed_distance(coarse_alpha > 0.5)
    is_interior = (coarse_alpha > 0.98) & (distance > _MIN_SAMPLE_DISTANCE)
    interior = inpaint_push_pull(coarse_rgb, is_interior if is_interior.any() else coarse_alpha**4)
    is_exterior = (coarse_alpha < 0.02) & (distance < -_MIN_SAMPLE_DISTANCE)
    background = inpaint_push_pull(coarse_rgb, is_exterior if is_exterior.any() else (1 - coarse_alpha) ** 4)

    foreground = resize_image(interior, alpha.shape)
    cv2.copyTo(rgb, (alpha >= 1).view(np.uint8), foreground)
    for pixels, (edge_background,) in _sample_fields([background], (alpha > 0) & (alpha < 1)):
        foreground[pixels] = _unmix_colours(rgb[pixels], alpha[pixels][:, None], foreground[pixels], edge_background)
    if despill > 0 and is_exterior.any():
        _remove_spill(foreground, coarse_rgb, coarse_alpha, background, despill)
    return foreground


def bleed_colours(rgb: Array, alpha: Array) -> Array:
    """Extend the colours of a cutout over its transparent pixels (alpha bleeding), so that filtering adds no fringe."""
    shape = _compute_field_shape(alpha)
    coarse_alpha = resize_image(alpha, shape)
    coarse_rgb = resize_image(rgb * alpha[..., None], shape) / np.maximum(coarse_alpha, 1e-6)[..., None]
    extended = resize_image(inpaint_push_pull(coarse_rgb, coarse_alpha), alpha.shape)
    return cv2.copyTo(rgb, (alpha > 0.02).view(np.uint8), extended)


def _unmix_colours(colours: Array, alpha: Array, interior: Array, background: Array) -> Array:
    """Return the foreground of translucent `colours` [count, 3], given the adjacent `interior` and `background`."""
    residual = colours - alpha * interior - (1 - alpha) * background
    # A residual towards the background's colour is more likely an error of alpha than a colour of the person.
    axis = background - interior
    leak = (residual * axis).sum(1, keepdims=True) / ((axis**2).sum(1, keepdims=True) + _BLACK_OFFSET**2)
    residual -= leak.clip(0, 1) * axis * smoothstep(1, 0.9, alpha)
    max_ratio = 1.5 + 4 * alpha**8
    limits = interior / max_ratio, interior * max_ratio  # in reverse order for a negative component
    unmixed = np.clip(interior + alpha**2 * residual, np.minimum(*limits), np.maximum(*limits) + _BLACK_OFFSET)
    # Subtracting too much of a saturated background leaves its complementary hue; the interior's hue replaces it.
    brightness, interior_brightness = (
        values.clip(0).sum(1, keepdims=True) + _BLACK_OFFSET for values in (unmixed, interior)
    )
    correction, (hue, saturation) = interior * brightness / interior_brightness - unmixed, _split_chroma(background)
    is_complementary = (correction * hue).sum(1, keepdims=True) > 0
    weight = is_complementary * smoothstep(*_SPILL_SATURATION_RANGE, saturation) * smoothstep(1, 0.97, alpha)
    return np.asarray(unmixed + weight * correction)


def _remove_spill(foreground: Array, coarse_rgb: Array, coarse_alpha: Array, background: Array, despill: float) -> None:
    """Exchange, in place, the background's share of each pixel near the outline for the colour further inside.

    The share is measured along the background's hue, so a person who has that hue further inside keeps it.
    """
    depth = compute_signed_distance(coarse_alpha > 0.9)
    hue, saturation = _split_chroma(background)
    strength = despill * smoothstep(*_SPILL_SATURATION_RANGE, saturation[..., 0])
    strength *= smoothstep(_SPILL_WIDTH, _SPILL_WIDTH / 2, depth)
    # Against a background of the skin's hue, a cast cannot be told from an ear or a finger.
    strength *= 1 - smoothstep(*_SKIN_HUE_COSINE_RANGE, hue @ _SKIN_HUE)
    strength *= compute_signed_distance(coarse_alpha > 0) > -_FRINGE_WIDTH
    if not strength.any() or depth.max() <= _FRINGE_WIDTH:
        return
    reference = inpaint_push_pull(coarse_rgb, depth > min(_SPILL_WIDTH, depth.max() / 2))
    fringe = smoothstep(_FRINGE_WIDTH, _FRINGE_WIDTH / 2, depth)

    fields = [background.clip(0), reference.clip(0), fringe, strength]
    is_affected = resize_image((strength > 0) * np.uint8(255), foreground.shape) > 0
    for pixels, (local_background, local_reference, local_fringe, weight) in _sample_fields(fields, is_affected):
        colours = foreground[pixels]
        share = weight * _estimate_spill_share(colours, local_background, local_reference, local_fringe)
        despilled: Array = colours + share * (local_reference - local_background)
        floor: Array = np.minimum(colours, 0)
        foreground[pixels] = np.maximum(despilled, floor)


def _estimate_spill_share(colours: Array, background: Array, reference: Array, fringe: Array) -> Array:
    """Return the fraction [count, 1] of `background` that explains the excess of its hue in `colours` [count, 3]."""
    hue, _ = _split_chroma(background)
    # The fringe may have as much of the hue as the reference; deeper pixels may also be neutral.
    limit = (reference * hue).sum(1, keepdims=True) / (reference.mean(1, keepdims=True) + _BLACK_OFFSET)
    limit += (1 - fringe) * (-limit).clip(0)
    excess_axis = hue - limit / 3
    excess, full_excess = ((values * excess_axis).sum(1, keepdims=True) for values in (colours, background - reference))
    ridge = 0.2 * background.mean(1, keepdims=True) + _BLACK_OFFSET
    excess -= limit * _BLACK_OFFSET
    return np.asarray((excess.clip(0) * full_excess.clip(0) / np.maximum(full_excess, ridge) ** 2).clip(0, 1))


def _split_chroma(colours: Array) -> tuple[Array, Array]:
    """Return the hue [..., 3] of `colours`, a unit vector perpendicular to grey, and their saturation [..., 1]."""
    grey = colours @ np.full((3, 1), 1 / 3, np.float32)
    chroma = colours - grey
    length = np.sqrt(np.einsum("...i,...i->...", chroma, chroma))[..., None]
    return chroma / (length + 1e-9), length / (grey.clip(0) + _BLACK_OFFSET)


def _sample_fields(fields: list[Array], mask: Array) -> Iterator[tuple[tuple[Array, Array], list[Array]]]:
    """Yield, in chunks, the indices of the pixels of `mask`, and each field there as [count, channels].

    The float32 `fields` have one lower resolution, and are upsampled bilinearly.
    """
    indices, (height, width) = np.flatnonzero(mask), fields[0].shape[:2]
    for start in range(0, len(indices), _CHUNK_PIXELS):
        rows, columns = np.divmod(indices[start : start + _CHUNK_PIXELS], mask.shape[1])
        x = ((columns[None] + 0.5) * (width / mask.shape[1]) - 0.5).astype(np.float32)
        y = ((rows[None] + 0.5) * (height / mask.shape[0]) - 0.5).astype(np.float32)
        samples = (cv2.remap(field, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for field in fields)
        yield (rows, columns), [sample.reshape(len(rows), -1) for sample in samples]


def _compute_field_shape(alpha: Array) -> tuple[int, int]:
    return scale_shape(alpha.shape, min(math.sqrt(_MAX_COLOUR_FIELD_PIXELS / alpha.size), 1))
