"""Resampling of a map [channels, height, width] from one `Window` of the image plane to another."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..imaging.filters import scale_shape
from ..imaging.tensor_maps import resize_map, sample_map
from .camera import Window

_MAX_TEXELS_PER_PIXEL = 1.3  # bilinear sampling aliases visibly beyond this


def compute_prefilter_shape(
    values: Tensor, source_window: Window, target_window: Window, target_width: int
) -> tuple[int, int]:
    """Return the height and width to which `values` must be downsampled so that sampling it does not alias.

    `values` covers `source_window`, and the output covers `target_window` with `target_width` pixels.
    """
    factor = _MAX_TEXELS_PER_PIXEL * source_window.width / target_window.width * target_width / values.shape[2]
    return scale_shape(values.shape[1:], min(factor, 1))


def resample_to_window(
    values: Tensor, source_window: Window, target_window: Window, shape: Sequence[int]
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """Resample `values`, which covers `source_window`, to `shape` (height, width) over `target_window`.

    Also return the coordinates of the output's columns [width] and rows [height] in `source_window`, which spans
    0..1 from its top left corner. Outside it, the border texels repeat.
    """
    height, width = shape
    values = resize_map(values, compute_prefilter_shape(values, source_window, target_window, width))
    target_x, target_y = ((torch.arange(count, device=values.device) + 0.5) / count for count in (width, height))
    source_x = (target_window.left - source_window.left + target_x * target_window.width) / source_window.width
    source_y = (source_window.top - target_window.top + target_y * target_window.height) / source_window.height
    uvs = 2 * torch.stack(torch.meshgrid(source_x, source_y, indexing="xy"), -1) - 1
    return sample_map(values, uvs), (source_x, source_y)
