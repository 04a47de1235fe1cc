"""Resampling that gives the same result on every device, around the limits of PyTorch's GPU kernels."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

# CUDA's antialiasing kernel keeps its filter in shared memory, which overflows at a ratio of about 94.
MAX_KERNEL_RATIO = 32


def resize_antialiased(images: Tensor, size: Sequence[int]) -> Tensor:
    """Resize [batch, channels, height, width] to `size` with an antialiased bilinear filter, by any ratio."""
    height, width = size
    if not images.is_cpu:
        if images.shape[2] > MAX_KERNEL_RATIO * height:
            images = _build_triangle_filter(images.shape[2], height).to(images) @ images
        if images.shape[3] > MAX_KERNEL_RATIO * width:
            images = images @ _build_triangle_filter(images.shape[3], width).to(images).T
    resized: Tensor = functional.interpolate(images, (height, width), mode="bilinear", antialias=True)
    return resized


def pool_average(images: Tensor, size: int | Sequence[int]) -> Tensor:
    """`adaptive_avg_pool2d`, also on MPS, whose kernel needs input sides that are multiples of `size`."""
    height, width = (size, size) if isinstance(size, int) else size
    if images.is_mps and (images.shape[-2] % height or images.shape[-1] % width):
        rows, columns = _build_box_filter(images.shape[-2], height), _build_box_filter(images.shape[-1], width)
        return rows.to(images) @ images @ columns.to(images).T
    return functional.adaptive_avg_pool2d(images, (height, width))


def _build_triangle_filter(input_length: int, output_length: int) -> Tensor:
    """Return the weights [output_length, input_length] with which `interpolate` shrinks one axis."""
    input_centres = (torch.arange(input_length, device="cpu") + 0.5) * (output_length / input_length)
    output_centres = torch.arange(output_length, device="cpu")[:, None] + 0.5
    return functional.normalize((1 - (input_centres - output_centres).abs()).clamp(min=0), p=1)


def _build_box_filter(input_length: int, output_length: int) -> Tensor:
    """Return the weights [output_length, input_length] of adaptive average pooling along one axis."""
    identity = torch.eye(input_length, device="cpu")
    return functional.adaptive_avg_pool1d(identity, output_length).T
