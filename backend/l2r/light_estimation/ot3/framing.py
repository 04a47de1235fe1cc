"""Cropping and encoding of a cutout as the OT3 network's input."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor

from ...core.types import Array
from ...imaging.colour import srgb_to_linear
from ...imaging.filters import resize_image, scale_shape
from ...imaging.tensor_maps import array_to_map
from ...perception.cutout import Cutout
from ...perception.detection.box import Box, resample_box

GAMMA = 2.2
MIN_FOREGROUND_ALPHA = 0.05  # the network's image has the foreground colour above this alpha, else the background's

_MAX_HALF_WIDTH_METRES = 0.5  # to either side of the head's centre
_MAX_HEADROOM_METRES = 0.3  # above the head's centre
_MIN_CROP_SIZE = 4  # pixels
_BACKGROUND_OVERSAMPLING = 4  # the background's long side, relative to the network's input size


def encode_gamma(linear: Tensor) -> Tensor:
    """Encode linear colour with `GAMMA`, mapping 0..1 to -1..1."""
    return 2 * linear.clamp(min=0) ** (1 / GAMMA) - 1


def compute_square_crop(cutout: Cutout) -> Box:
    """Return a square that frames the person to about the waist, as in training. It may extend beyond the photo."""
    box, pixels_per_metre = cutout.box, cutout.head.pixels_per_metre
    x, y = cutout.head.centre
    max_half_width = _MAX_HALF_WIDTH_METRES * pixels_per_metre
    left, right = max(box.left, x - max_half_width), min(box.right, x + max_half_width)
    top = max(box.top, y - _MAX_HEADROOM_METRES * pixels_per_metre)
    size = math.ceil(max(right - left, min(box.bottom - top, 2 * max_half_width), _MIN_CROP_SIZE))
    left, top = round((left + right - size) / 2), round(min(top, box.bottom - size))
    return Box(left, top, left + size, top + size)


def prepare_network_inputs(cutout: Cutout, crop: Box, size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the encoded image [1, 3, size, size] and the mask [1, 1, size, size] of the square `crop`.

    Beyond the photo, the image repeats the border pixels and the mask is 0.
    """

    def resample_crop(image: Array, box: Box, border_mode: int) -> Array:
        scale = min(size / crop.shape[0] * box.shape[0] / len(image), 1)
        prefiltered = resize_image(image, scale_shape(image.shape, scale))
        return resample_box(prefiltered, box, crop, (size, size), border_mode)

    mask = resample_crop(cutout.alpha, cutout.box, cv2.BORDER_CONSTANT)[..., None]
    foreground = resample_crop(cutout.rgb, cutout.box, cv2.BORDER_REPLICATE)
    photo_box = cutout.photo_box
    preview_shape = scale_shape(photo_box.shape, _BACKGROUND_OVERSAMPLING * size / max(photo_box.shape))
    preview = srgb_to_linear(resize_image(cutout.preview, preview_shape))
    background = resample_crop(preview, photo_box, cv2.BORDER_REPLICATE)
    image = np.where(mask > MIN_FOREGROUND_ALPHA, foreground, background)
    return encode_gamma(array_to_map(image, device))[None], array_to_map(mask, device)[None]
