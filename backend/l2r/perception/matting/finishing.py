"""The last stage of matting: choke, feather, and the foreground's colours."""

import math

import cv2
import numpy as np

from ...core.errors import InputError
from ...core.types import Array
from ...imaging.filters import blur_gaussian
from ...io.photo import Photo
from ..detection.box import Box
from ..selection import Selection
from .foreground import bleed_colours, estimate_foreground

_MAX_DISC_RADIUS = 6  # pixels; a larger disc is decomposed, so that the cost is linear in its radius
_FEATHER_SIGMAS = 2  # standard deviations of the Gaussian in one feather distance
_FEATHER_CUTOFF = 0.002  # of alpha; the Gaussian's tails are clipped there


def finish_matte(photo: Photo, matte: Array, selection: Selection, margin_pixels: float) -> tuple[Box, Array, Array]:
    """Return the bounds of `matte` (of the photo's shape) plus a margin, and the foreground colours and alpha in them.

    Colours are estimated before choke and feather, so a spread matte shows the person's colours and no background.
    """
    reach_pixels = max(-selection.choke, 0) + 2 * selection.feather
    box = Box.from_image(photo.rgb).crop_to_mask(matte > 0, margin_pixels + reach_pixels)
    rgb, alpha = photo.rgb[box.slices], matte[box.slices].copy()
    adjusted_alpha = adjust_edge(alpha, selection.choke, selection.feather)
    if adjusted_alpha.max() <= 0.5 < alpha.max():
        raise InputError(f"choke {selection.choke:g} with feather {selection.feather:g} erases the person; lower them.")
    if selection.mask is None and photo.alpha is not None:  # the colours of a cutout are free of background
        return box, bleed_colours(rgb, alpha), adjusted_alpha
    return box, estimate_foreground(rgb, alpha, selection.despill), adjusted_alpha


def adjust_edge(alpha: Array, choke: float, feather: float) -> Array:
    """Return `alpha` eroded by `choke` pixels (dilated if negative), then blurred. The image border is no outline."""
    if choke:
        operation = cv2.MORPH_ERODE if choke > 0 else cv2.MORPH_DILATE
        fraction, radius = math.modf(abs(choke))
        for start in range(0, int(radius), _MAX_DISC_RADIUS):
            alpha = _apply_disc(alpha, operation, min(int(radius) - start, _MAX_DISC_RADIUS))
        if fraction:
            alpha = alpha + np.float32(fraction) * (_apply_disc(alpha, operation, 1) - alpha)
    if feather:
        blurred = blur_gaussian(alpha, feather / _FEATHER_SIGMAS)
        alpha = ((blurred - _FEATHER_CUTOFF) / (1 - 2 * _FEATHER_CUTOFF)).clip(0, 1)
    return alpha


def _apply_disc(alpha: Array, operation: int, radius: int) -> Array:
    offsets = np.arange(-radius, radius + 1)
    disc = np.hypot(offsets[:, None], offsets) <= radius + 0.25
    return cv2.morphologyEx(alpha, operation, disc.astype(np.uint8))
