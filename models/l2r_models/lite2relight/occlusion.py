"""GOAE's occlusion-aware mixing: AFA's planes where the photo shows the surface, the latent's planes elsewhere."""

import torch
from torch import Tensor

from .cameras import generate_rays

_BLUR_RADIUS_TEXELS = 4
_BLUR_SIGMA_TEXELS = 1.5
_VISIBILITY_THRESHOLD = 0.35


def compute_occlusion_mask(depth: Tensor, camera: Tensor, size: int) -> Tensor:
    """Return visibility [size, size] in 0..1 on the xy plane, from the square map of ray `depth` of `camera` [25]."""
    origin, directions = generate_rays(camera, len(depth))
    points = origin + depth.reshape(-1, 1) * directions
    texels = (size * (points[:, :2] + 0.5)).nan_to_num(0).clamp(0, size - 1).long()
    hits = depth.new_zeros(size * size).index_fill_(0, texels[:, 1] * size + texels[:, 0], 1).view(size, size)
    blur = _build_blur_matrix(size, depth)
    visible = (blur @ hits @ blur.T > _VISIBILITY_THRESHOLD).float()
    return blur @ visible @ blur.T


def mix_planes(mask: Tensor, aligned_planes: Tensor, latent_planes: Tensor) -> Tensor:
    """Return `aligned_planes` [3 * channels, size, size], with the xy plane of `latent_planes` where `mask` is 0."""
    channels = len(aligned_planes) // 3
    return torch.cat([latent_planes[:channels].lerp(aligned_planes[:channels], mask), aligned_planes[channels:]])


def _build_blur_matrix(size: int, like: Tensor) -> Tensor:
    """Return a 1D Gaussian filter with reflected borders as a matrix [size, size], on the device of `like`."""
    offsets = torch.arange(-_BLUR_RADIUS_TEXELS, _BLUR_RADIUS_TEXELS + 1, device=like.device)
    indices = torch.arange(size, device=like.device)[:, None] + offsets
    reflected_indices = size - 1 - (size - 1 - indices.abs()).abs()
    taps = (-(offsets / _BLUR_SIGMA_TEXELS).square() / 2).softmax(0)
    return like.new_zeros(size, size).scatter_add_(1, reflected_indices, taps.expand(size, -1))
