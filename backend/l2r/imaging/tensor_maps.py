"""Resampling and per-texel arithmetic on maps: tensors of shape [channels, height, width]."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from l2r_models.resampling import resize_antialiased

from ..core.types import Array

_BAND_PIXELS = 300_000
_BLUR_DOWNSAMPLING_PER_SIGMA = 1.7  # the resampling ratio whose round trip approximates a Gaussian of one texel
_MAX_SAMPLING_BATCH_SIZE = 8
_SQUARED_LENGTH_EPSILON = 1e-12


def array_to_map(array: Array, device: torch.device) -> Tensor:
    """Convert [height, width] or [height, width, channels] to a contiguous float32 map on `device`."""
    channels_last = torch.from_numpy(np.atleast_3d(array).astype(np.float32, copy=False))
    return channels_last.to(device).permute(2, 0, 1).contiguous()


def map_to_array(values: Tensor) -> Array:
    """Convert a map to a contiguous array [height, width, channels]."""
    return values.permute(1, 2, 0).contiguous().cpu().numpy()


def resize_map(values: Tensor, shape: Sequence[int]) -> Tensor:
    """Resize bilinearly to `shape` (height, width), with antialiasing if the height decreases.

    A map that already has this shape is returned without a copy.
    """
    if values.shape[1:] == tuple(shape):
        return values
    if shape[0] < values.shape[1]:
        return resize_antialiased(values[None], shape)[0]
    resized: Tensor = functional.interpolate(values[None], tuple(shape), mode="bilinear")[0]
    return resized


def resize_in_bands(values: Tensor, shape: Sequence[int]) -> Iterator[tuple[slice, Tensor]]:
    """Yield the result of `resize_map` as (rows, band) pairs. On a GPU there is one band.

    Bands bound the memory that a large image needs, and stay in the CPU cache.
    """
    height, width = shape
    band_height = max(_BAND_PIXELS // width, 1) if values.is_cpu else height
    if band_height >= height:
        yield slice(0, height), resize_map(values, (height, width))
        return
    full_height_map = resize_map(values, (height, values.shape[2]))
    for top in range(0, height, band_height):
        rows = slice(top, min(top + band_height, height))
        yield rows, resize_map(full_height_map[:, rows], (rows.stop - top, width))


def blur_map(values: Tensor, sigma: float) -> Tensor:
    """Approximate a Gaussian blur of `sigma` texels by downsampling and upsampling."""
    ratio = max(_BLUR_DOWNSAMPLING_PER_SIGMA * sigma, 1)
    coarse_shape = [max(round(length / ratio), 1) for length in values.shape[1:]]
    return resize_map(resize_map(values, coarse_shape), values.shape[1:])


def sample_map(values: Tensor, uvs: Tensor, padding_mode: str = "border") -> Tensor:
    """Sample bilinearly at `uvs` [..., 2] and return [channels, ...].

    As in `grid_sample`, x runs right and y down, from -1 to 1 between the outer edges of the map.
    """
    flat_uvs = uvs.reshape(-1, 2)
    sample_count = len(flat_uvs)
    if values.is_mps and padding_mode == "border":
        # Older MPS kernels lack this mode; clamping to the outermost texel centres is equivalent.
        uv_limit = flat_uvs.new_tensor([1 - 1 / values.shape[2], 1 - 1 / values.shape[1]])
        flat_uvs, padding_mode = flat_uvs.clamp(-uv_limit, uv_limit), "zeros"
    # The CPU kernel is parallel only over the batch axis, so the samples are split into a batch.
    batch_size = min(torch.get_num_threads(), _MAX_SAMPLING_BATCH_SIZE) if values.is_cpu else 1
    padded_uvs = functional.pad(flat_uvs, (0, 0, 0, -sample_count % batch_size))
    grid = padded_uvs.view(batch_size, 1, len(padded_uvs) // batch_size, 2)
    samples = functional.grid_sample(
        values.expand(batch_size, -1, -1, -1), grid, padding_mode=padding_mode, align_corners=False
    )
    return samples.transpose(0, 1).flatten(1)[:, :sample_count].reshape(len(values), *uvs.shape[:-1])


def compute_dot(first: Tensor, second: Tensor) -> Tensor:
    """Return the dot product [1, height, width] of two vector maps, or of a map and one vector [3, 1, 1]."""
    return (first[:1] * second[:1]).addcmul_(first[1:2], second[1:2]).addcmul_(first[2:], second[2:])


def normalise_vectors(vectors: Tensor) -> Tensor:
    """Scale a vector map [3, ...] to unit length. Zero vectors stay zero."""
    return vectors * compute_dot(vectors, vectors).add_(_SQUARED_LENGTH_EPSILON).rsqrt_()


def compute_linear_ramp(edges: tuple[float, float], values: Tensor) -> Tensor:
    """Map `values` linearly to 0 at `edges[0]` and 1 at `edges[1]`, clamped to 0..1."""
    return ((values - edges[0]) / (edges[1] - edges[0])).clamp_(0, 1)
