"""Transferring a cutout's pixels to the device, and the grid's albedo to those pixels."""

import cv2
import numpy as np
import torch

from ...core.types import Array
from ...perception.cutout import Cutout
from ...rendering.photo_texture import PhotoTexture


def build_photo_texture(cutout: Cutout, device: torch.device) -> PhotoTexture:
    """Return a copy of the cutout's colour and alpha as a texture on `device`."""
    planes = np.empty((4, *cutout.box.shape), np.float32)
    cv2.split(cutout.rgb, list(planes[:3]))
    planes[3] = cutout.alpha
    return PhotoTexture(
        rgba=torch.from_numpy(planes).to(device),
        window=cutout.head.box_to_window(*cutout.box),
        photo_window=cutout.head.box_to_window(0, 0, *cutout.size),
        photo_size=cutout.size,
        photo_slices=cutout.box.slices,
    )


def compute_albedo_transfer(rgb: Array, albedo: Array, black_level: float) -> tuple[Array, Array]:
    """Return the gain and the offset [height, width, 3] for which `albedo` is (max(`rgb`, 0) + offset) * gain.

    Inside the Rec. 709 gamut, the offset is `black_level`. A channel in which `rgb` is negative is black in `albedo`,
    so its own gain would be near 0 and clip the colour; it takes the gain of the brightest channel instead.
    """
    clipped_rgb = rgb.clip(0) + black_level
    clipped_gain = albedo / clipped_rgb
    brightest_gain = albedo.max(-1, keepdims=True) / clipped_rgb.max(-1, keepdims=True)
    out_of_gamut_weight = (-rgb / black_level).clip(0, 1)
    gain = clipped_gain + out_of_gamut_weight * (brightest_gain - clipped_gain)
    return gain, black_level * clipped_gain / gain
