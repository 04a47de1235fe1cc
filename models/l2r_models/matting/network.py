"""A fully convolutional U-Net that predicts alpha from an image and a prior, and is applied coarse to fine."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..convolution import Convolution
from .features import CONTEXT_CHANNELS, LINEAR_CHANNELS, PIXEL_CHANNELS, compute_features, upsample_bilinear

SIZE_MULTIPLE = 8  # of the input's height and width
WEIGHTS_FORMAT = 1

_WIDTHS = 24, 40, 64  # channels at strides 2, 4 and 8
_ENCODER_DEPTHS, _DECODER_DEPTHS = (1, 2, 3), (2, 1)
_SUBPIXEL_COUNT = 4
_PRIOR_GAIN, _OUTPUT_GAIN = 2, 2
_NEGATIVE_SLOPE = 0.1
_ALPHA_NOISE_FLOOR = 0.015


class MattingNetwork(nn.Module):
    """Predicts, at half resolution, a residual per pixel and the coefficients of a local linear colour model.

    The linear model carries detail from the image to alpha, as in a guided filter.
    """

    def __init__(self) -> None:
        super().__init__()
        self.pixel_stem = Convolution(PIXEL_CHANNELS, _WIDTHS[0], 4, 2)
        self.context_stem = Convolution(CONTEXT_CHANNELS, _WIDTHS[0], gain=0.5)
        self.encoders = nn.ModuleList(map(_ResidualStack, _WIDTHS, _ENCODER_DEPTHS))
        self.decoders = nn.ModuleList(map(_ResidualStack, _WIDTHS, _DECODER_DEPTHS))
        self.downsamplers = nn.ModuleList(Convolution(fine, coarse, 4, 2, 1.4) for fine, coarse in pairwise(_WIDTHS))
        self.upsamplers = nn.ModuleList(Convolution(coarse, fine, gain=0.7) for fine, coarse in pairwise(_WIDTHS))
        self.head = Convolution(_WIDTHS[0], _SUBPIXEL_COUNT + LINEAR_CHANNELS, gain=0.02)

    def forward(self, image: Tensor, prior: Tensor, is_refinement: bool) -> Tensor:
        """Return the logits of alpha [batch, 1, height, width] for an sRGB `image` in 0..1.

        `prior` is a segmentation mask or, if `is_refinement`, this network's upsampled alpha at half the resolution.
        """
        with torch.autocast(image.device.type, enabled=False):
            pixel_features, context = compute_features(image, prior, is_refinement)
        features = self.pixel_stem(pixel_features.contiguous(memory_format=torch.channels_last))
        features = features + self.context_stem(context.contiguous(memory_format=torch.channels_last))
        levels = [self.encoders[0](features)]
        for downsampler, encoder in zip(self.downsamplers, self.encoders[1:], strict=True):
            levels.append(encoder(downsampler(_activate(levels[-1]))))
        features = levels.pop()
        for upsampler, decoder in zip(self.upsamplers[::-1], self.decoders[::-1], strict=True):
            upsampled = functional.interpolate(upsampler(_activate(features)), scale_factor=2)
            features = decoder(levels.pop() + upsampled)
        outputs = self.head(_activate(features)).contiguous()
        residual, coefficients = outputs.split([_SUBPIXEL_COUNT, LINEAR_CHANNELS], 1)
        linear_term = (upsample_bilinear(coefficients) * pixel_features[:, :LINEAR_CHANNELS]).sum(1, keepdim=True)
        return _PRIOR_GAIN * (2 * prior - 1) + _OUTPUT_GAIN * (functional.pixel_shuffle(residual, 2) + linear_term)


def logits_to_alpha(logits: Tensor) -> Tensor:
    """Return alpha, stretched so that it reaches exactly 0 and 1."""
    return ((logits.sigmoid() - _ALPHA_NOISE_FLOOR) / (1 - 2 * _ALPHA_NOISE_FLOOR)).clamp(0, 1)


def _activate(features: Tensor) -> Tensor:
    return functional.leaky_relu(features, _NEGATIVE_SLOPE)


class _ResidualStack(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Convolution(width, width, gain=0.7) for _ in range(depth))

    def forward(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = features + layer(_activate(features))
        return features
