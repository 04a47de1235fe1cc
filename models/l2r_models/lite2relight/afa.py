"""Adaptive feature alignment (AFA): corrects the generator's features from the residual of its first render."""

import math
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional

from .attention import CrossAttention, normalise_tokens
from .config import Config

_SQUEEZE_RATIO = 16
_LEAKY_RELU_SLOPE = 0.2


class SqueezeExcitation(nn.Module):
    """Channel attention (Hu et al. 2018) on feature maps [batch, channels, height, width]."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden_channels = max(channels // _SQUEEZE_RATIO, 1)
        self.fc1 = nn.Conv2d(channels, hidden_channels, 1, bias=False)
        self.fc2 = nn.Conv2d(hidden_channels, channels, 1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        gated: Tensor = features * self.fc2(self.fc1(features.mean((2, 3), keepdim=True)).relu()).sigmoid()
        return gated


class ResidualUnit(nn.Module):
    """The IR-SE unit of ArcFace: a pre-normalised residual block with squeeze-and-excitation."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.shortcut_layer = (
            nn.Sequential(nn.Conv2d(in_channels, out_channels, 1, bias=False), nn.BatchNorm2d(out_channels))
            if in_channels != out_channels
            else nn.Identity()
        )
        self.res_layer = nn.Sequential(
            nn.BatchNorm2d(in_channels),
            nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False),
            nn.PReLU(out_channels),
            nn.Conv2d(out_channels, out_channels, 3, stride, padding=1, bias=False),
            nn.BatchNorm2d(out_channels),
            SqueezeExcitation(out_channels),
        )

    def forward(self, features: Tensor) -> Tensor:
        residual: Tensor = self.res_layer(features)
        return residual.add_(self.shortcut_layer(features[..., :: self.stride, :: self.stride]))


class EqualisedConv(nn.Conv2d):
    """A 3 x 3 convolution with StyleGAN's equalised learning rate: weights are stored with unit variance.

    `gain` compensates for a preceding leaky ReLU.
    """

    def __init__(self, in_channels: int, out_channels: int, gain: float = 1) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1)
        nn.init.normal_(self.weight)
        self.scale = gain / math.sqrt(9 * in_channels)

    def forward(self, features: Tensor) -> Tensor:
        return functional.conv2d(features, self.weight * self.scale, self.bias, padding=1)


class AFA(nn.Module):
    """Predicts a per-texel scale and bias (FiLM) for the backbone's features by attending to the image residual."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        in_channels, width = config.afa_channels[0], config.backbone_channels[config.low_blocks - 1]
        self.input_layer = nn.Sequential(
            nn.Conv2d(3, in_channels, 3, padding=1, bias=False), nn.BatchNorm2d(in_channels), nn.PReLU(in_channels)
        )
        self.body = nn.Sequential()
        for out_channels in config.afa_channels:
            for unit_index in range(config.afa_units):
                self.body.append(ResidualUnit(in_channels, out_channels, 1 if unit_index else 2))
                in_channels = out_channels
        self.output_layer = nn.Sequential(
            EqualisedConv(in_channels, width),
            nn.LeakyReLU(_LEAKY_RELU_SLOPE),
            EqualisedConv(width, width, math.sqrt(2)),
        )
        self.cross_att_gamma = CrossAttention(width, config.attention_heads)
        self.cross_att_beta = CrossAttention(width, config.attention_heads)

    def forward(self, photo: Tensor, render: Tensor, features: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """Return the aligned `features` [batch, channels, height, width].

        `photo` and `render` are [batch, 3, size, size] in -1..1. `dtype` applies to the convolutions only: in the
        attention, reduced precision saves too little time to justify its rounding error.
        """
        with torch.autocast(photo.device.type, dtype) if dtype != torch.float32 else nullcontext():
            residual_features = self.output_layer(self.body(self.input_layer(render - photo)))
        queries = normalise_tokens(features.flatten(2).mT.float())
        memory = normalise_tokens(residual_features.flatten(2).mT.float())
        gamma = self.cross_att_gamma(queries, memory).mT.reshape(features.shape)
        beta = self.cross_att_beta(queries, memory).mT.reshape(features.shape)
        aligned: Tensor = gamma * features + beta
        return aligned
