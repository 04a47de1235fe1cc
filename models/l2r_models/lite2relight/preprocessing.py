"""Conversion of 8-bit images to the networks' inputs."""

import torch
from torch import Tensor
from torch.nn import functional


def normalise_bytes(values: Tensor) -> Tensor:
    """Map `values` from 0..255 to -1..1."""
    return values / (255 / 2) - 1


def prepare_network_inputs(portrait: Tensor, matte: Tensor) -> tuple[Tensor, Tensor]:
    """Return the portrait over black in -1..1, as [1, 3, size, size] and [1, 3, size / 2, size / 2].

    `portrait` is uint8 [size, size, 3] and `matte` uint8 [size, size]. As in the authors' program, both are
    downsampled and rounded to integers before they are multiplied.
    """
    full_rgba = torch.cat([portrait, matte[..., None]], -1).permute(2, 0, 1)[None].float()
    half_rgba = (functional.avg_pool2d(full_rgba, 2) + 0.5).floor()
    full_image, half_image = (normalise_bytes(rgba[:, :3] * (rgba[:, 3:] / 255)) for rgba in (full_rgba, half_rgba))
    return full_image, half_image
