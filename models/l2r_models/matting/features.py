"""The matting network's inputs: each pixel's colour relative to the local foreground and background colours."""

import torch
from torch import Tensor
from torch.nn import functional

PIXEL_CHANNELS, CONTEXT_CHANNELS = 8, 8
LINEAR_CHANNELS = 4  # the first pixel channels, which are linear in the image

_PYRAMID_LEVEL_COUNT = 3
_COARSER_LEVEL_WEIGHT = 0.1
_FALLBACK_WEIGHT = 1e-6  # of a pixel's own colour, where no pixel nearby is known
_MIN_VARIANCE = 4e-4  # of encoded colours; it bounds the gain on noise


def compute_features(image: Tensor, prior: Tensor, is_refinement: bool) -> tuple[Tensor, Tensor]:
    """Return the pixel features at the size of `image`, and the context features at half that size.

    `image` [batch, 3, height, width] is sRGB in 0..1, and `prior` [batch, 1, height, width] a coarse alpha.
    """
    colour, coarse_prior = functional.avg_pool2d(image, 2), functional.avg_pool2d(prior, 2)
    smooth_prior = _blur_box(coarse_prior)
    foreground, foreground_variance = _compute_local_moments(colour, (coarse_prior * smooth_prior) ** 4)
    background, background_variance = _compute_local_moments(colour, ((1 - coarse_prior) * (1 - smooth_prior)) ** 4)
    axis = foreground - background
    contrast = _dot_channels(axis, axis)
    inverse_scale = (contrast + 2 * (foreground_variance + background_variance)).rsqrt()
    level_flag = torch.full_like(contrast, 1 if is_refinement else -1)
    context = torch.cat([axis * inverse_scale, 3 * colour - 1.3, inverse_scale.log() - 1, level_flag], 1)

    fields = [(foreground + background) / 2, axis, inverse_scale, contrast, foreground_variance, background_variance]
    upsampled = upsample_bilinear(torch.cat(fields, 1).contiguous(memory_format=torch.channels_last))
    midpoint, axis, inverse_scale, contrast, foreground_variance, background_variance = upsampled.contiguous().split(
        [3, 3, 1, 1, 1, 1], 1
    )
    offset = image - midpoint
    along_axis, squared_offset = _dot_channels(offset, axis), _dot_channels(offset, offset) + contrast / 4
    pixel_features = [
        (2 * offset * inverse_scale).clamp(-4, 4),
        (2 * along_axis / (contrast + 4 * _MIN_VARIANCE)).clamp(-2, 2),
        ((squared_offset - along_axis).clamp(min=0) / foreground_variance + 0.2).log() / 2,
        ((squared_offset + along_axis).clamp(min=0) / background_variance + 0.2).log() / 2,
        2 * prior - 1,
        4 * prior * (1 - prior),
    ]
    return torch.cat(pixel_features, 1), context


def upsample_bilinear(features: Tensor) -> Tensor:
    """Double the height and width of `features`."""
    return functional.interpolate(features, scale_factor=2, mode="bilinear")


def _compute_local_moments(colour: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and total variance of `colour` under `weight`, extrapolated by push-pull interpolation."""
    moments = torch.cat([colour, _dot_channels(colour, colour), torch.ones_like(weight)], 1)
    levels = [(moments * weight).contiguous(memory_format=torch.channels_last)]
    for _ in range(_PYRAMID_LEVEL_COUNT - 1):
        levels.append(functional.avg_pool2d(levels[-1], 2))
    sums = _blur_box(_blur_box(levels.pop()))
    for level in reversed(levels):
        sums = _blur_box(level) + _COARSER_LEVEL_WEIGHT * upsample_bilinear(sums)
    sums = sums.contiguous() + _FALLBACK_WEIGHT * moments
    mean, mean_square = (sums[:, :4] / sums[:, 4:]).split([3, 1], 1)
    return mean, (mean_square - _dot_channels(mean, mean)).clamp(min=0) + _MIN_VARIANCE


def _blur_box(features: Tensor) -> Tensor:
    """Average over 3 x 3 pixels, with replicated borders. Slices are several times faster than pooling on a CPU."""
    padded = functional.pad(features, (1, 1, 1, 1), mode="replicate")
    rows = padded[:, :, :-2] + padded[:, :, 1:-1] + padded[:, :, 2:]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9


def _dot_channels(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(1, keepdim=True)
