"""OT3's light encoder, subject encoder and multiplicative renderer."""

from itertools import chain, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..convolution import Convolution
from .config import CODE_GAIN, RENDER_LAYER_COUNT, OT3Config

NEGATIVE_SLOPE = 0.15  # of leaky ReLUs; without normalisation, plain ReLUs become permanently inactive

# Gains of the weight initialisation.
OUTPUT_GAIN = 0.1
_RELU_GAIN = 2**0.5
_RENDER_LAYER_GAIN = 0.7

_SUBJECT_RESIDUAL_LAYER_COUNT = 4


def build_perceptron(*widths: int) -> nn.Sequential:
    """Build a multilayer perceptron with a SiLU after every layer, including the last."""
    layers = (
        (Convolution(input_width, output_width, 1, gain=_RELU_GAIN), nn.SiLU())
        for input_width, output_width in pairwise(widths)
    )
    return nn.Sequential(*chain.from_iterable(layers))


class LightEncoder(nn.Module):
    """Strided convolutions and global average pooling, from a masked image to a part of the light latent."""

    def __init__(self, config: OT3Config, latent_size: int) -> None:
        super().__init__()
        self.layers = _build_downsampling_layers(config.light_widths, config.outer_kernel)
        self.head = Convolution(config.light_widths[-1], latent_size, 1)

    def forward(self, image: Tensor) -> Tensor:
        """Return float32 [batch, latent_size]."""
        features = image
        for layer in self.layers:
            features = functional.leaky_relu_(layer(features), NEGATIVE_SLOPE)
        latent: Tensor = self.head(features.mean((2, 3)))
        return latent.float()


class SubjectEncoder(nn.Module):
    """Strided convolutions and residual blocks with instance normalisation, from a masked image to features."""

    def __init__(self, config: OT3Config) -> None:
        super().__init__()
        width = config.subject_widths[-1]
        self.layers = _build_downsampling_layers(config.subject_widths, config.outer_kernel)
        self.residual = nn.ModuleList(Convolution(width, width) for _ in range(_SUBJECT_RESIDUAL_LAYER_COUNT))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the subject's features, and those before the residual blocks, which still depend on the light."""
        features = image
        for layer in self.layers:
            features = _normalise_instances(layer(features)).relu()
        early_features = features
        for first, second in zip(self.residual[::2], self.residual[1::2], strict=True):
            features = features + _normalise_instances(second(_normalise_instances(first(features)).relu()))
        return features, early_features


class Renderer(nn.Module):
    """Residual blocks that a light code modulates, then upsampling with layer normalisation."""

    def __init__(self, config: OT3Config) -> None:
        super().__init__()
        width = config.subject_widths[-1]
        widths = width, *config.render_widths
        self.residual = nn.ModuleList(
            Convolution(width, width, gain=_RENDER_LAYER_GAIN) for _ in range(RENDER_LAYER_COUNT)
        )
        # The ablation concatenates the code to the features and mixes them with these layers.
        join_count = RENDER_LAYER_COUNT if config.without == "multiplication" else 0
        self.joins = nn.ModuleList(Convolution(3 * width, width, 1) for _ in range(join_count))
        self.doublings = nn.ModuleList(Convolution(*channels, config.render_kernel) for channels in pairwise(widths))
        self.norms = nn.ParameterList(torch.zeros(2, render_width) for render_width in config.render_widths)
        self.head = Convolution(widths[-1], 3, config.outer_kernel, gain=OUTPUT_GAIN)

    def forward(self, features: Tensor, code: Tensor) -> Tensor:
        """Return float32 [batch, 3, height, width], before the output activation, for `code` [batch, code_length]."""
        modulation = (code * CODE_GAIN).to(features.dtype).view(len(code), RENDER_LAYER_COUNT, 2, -1, 1, 1)
        for layer_index in range(0, RENDER_LAYER_COUNT, 2):
            hidden = self._apply_render_layer(layer_index, features, modulation).relu()
            features = features + self._apply_render_layer(layer_index + 1, hidden, modulation)
        for convolution, affine_parameters in zip(self.doublings, self.norms, strict=True):
            scale, shift = affine_parameters[..., None, None]
            upsampled = convolution(functional.interpolate(features, scale_factor=2)).permute(0, 2, 3, 1)
            normalised = functional.layer_norm(upsampled, upsampled.shape[1:]).permute(0, 3, 1, 2)
            features = torch.addcmul(shift.to(normalised.dtype), (1 + scale).to(normalised.dtype), normalised).relu_()
        output: Tensor = self.head(features)
        return output.float()

    def _apply_render_layer(self, layer_index: int, features: Tensor, modulation: Tensor) -> Tensor:
        """Convolve, then scale and shift (light times reflectance, plus ambient), with no normalisation in between."""
        features = self.residual[layer_index](features)
        if not self.joins:
            return torch.addcmul(modulation[:, layer_index, 1], 1 + modulation[:, layer_index, 0], features)
        tiled_code = modulation[:, layer_index].flatten(1, 2).expand(-1, -1, *features.shape[2:])
        mixed: Tensor = self.joins[layer_index](torch.cat([features, tiled_code], 1))
        return mixed


def _build_downsampling_layers(widths: tuple[int, ...], first_kernel_size: int) -> nn.ModuleList:
    layers = [Convolution(3, widths[0], first_kernel_size, gain=_RELU_GAIN)]
    layers += [Convolution(*channels, kernel_size=4, stride=2, gain=_RELU_GAIN) for channels in pairwise(widths)]
    return nn.ModuleList(layers)


def _normalise_instances(features: Tensor) -> Tensor:
    """Apply instance normalisation in channels-first layout, which is many times faster on a CPU."""
    normalised = functional.group_norm(features.contiguous(), features.shape[1])
    return normalised.contiguous(memory_format=torch.channels_last)
