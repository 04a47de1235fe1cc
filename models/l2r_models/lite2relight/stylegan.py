"""StyleGAN2 (Karras et al. 2020) as EG3D uses it: the tri-plane backbone and the super-resolution network.

Weight modulation is a separate step. It turns a latent into kernels, which then serve any number of images.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from .config import Config

_HALO_ROWS = 2  # radius of a block's receptive field, in rows of its input
_LEAKY_RELU_SLOPE = 0.2
_LEAKY_RELU_GAIN = math.sqrt(2)  # folded into the kernels, biases and noise
_DEMODULATION_EPSILON = 1e-8
_SUPERRESOLUTION_CLAMP = 256.0  # StyleGAN2's conv_clamp, which the backbone does not use


def _build_fir_kernel(channels: int, like: Tensor) -> Tensor:
    """Return the depthwise kernel [channels, 1, 4, 4] of the separable low-pass filter (1, 3, 3, 1) / 4."""
    taps = 1 - (torch.arange(4, device=like.device) - 3 / 2).abs() / 2
    return (taps[:, None] * taps).to(like.dtype).expand(channels, 1, 4, 4)


def _upsample_bilinear(planes: Tensor) -> Tensor:
    """Double the resolution of `planes` [batch, channels, height, width], with zero padding."""
    upsampled: Tensor = functional.interpolate(functional.pad(planes, (1, 1, 1, 1)), scale_factor=2, mode="bilinear")
    return upsampled[..., 2:-2, 2:-2]


class ModulatedLayer(nn.Module):
    """The parameters of a convolution whose input channels are scaled by a style."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int, latent_width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(out_channels, in_channels, kernel_size, kernel_size))
        self.bias = nn.Parameter(torch.zeros(out_channels))
        self.affine = nn.Linear(latent_width, in_channels)
        nn.init.normal_(self.affine.weight)
        nn.init.ones_(self.affine.bias)

    def compute_style(self, latent_row: Tensor) -> Tensor:
        """Return the scales [in_channels] for `latent_row` [latent width]."""
        style: Tensor = self.affine(latent_row / math.sqrt(latent_row.shape[-1]))
        return style


class StyledConv(ModulatedLayer):
    """A modulated 3 x 3 convolution and a leaky ReLU, with constant noise if `noise_size` is given, else a clamp."""

    noise_const: Tensor | None

    def __init__(
        self, in_channels: int, out_channels: int, latent_width: int, upsample: bool, noise_size: int | None
    ) -> None:
        super().__init__(in_channels, out_channels, 3, latent_width)
        self.upsample = upsample
        self.register_buffer("noise_const", torch.randn(noise_size, noise_size) if noise_size else None)
        self.noise_strength = nn.Parameter(torch.zeros(())) if noise_size else None

    def compute_kernel(self, latent_row: Tensor, dtype: torch.dtype) -> Tensor:
        """Return the modulated and demodulated kernel, in the layout that `forward` needs."""
        modulated = self.weight * self.compute_style(latent_row)[:, None, None]
        norm = torch.linalg.vector_norm(modulated, dim=(1, 2, 3), keepdim=True)
        kernel: Tensor = (modulated * (_LEAKY_RELU_GAIN * (norm.square() + _DEMODULATION_EPSILON).rsqrt())).to(dtype)
        return (kernel.transpose(0, 1) if self.upsample else kernel).contiguous(memory_format=torch.channels_last)

    def forward(self, features: Tensor, kernel: Tensor) -> Tensor:
        features = features.to(kernel.dtype, memory_format=torch.channels_last)
        bias = (self.bias * _LEAKY_RELU_GAIN).to(kernel.dtype)
        if self.upsample:
            features = functional.conv_transpose2d(features, kernel, stride=2)
            fir_kernel = _build_fir_kernel(len(bias), bias)
            features = functional.conv2d(features, fir_kernel, bias, padding=1, groups=len(bias))
        else:
            features = functional.conv2d(features, kernel, bias, padding=1)
        if self.noise_const is None or self.noise_strength is None:
            features.clamp_(-_SUPERRESOLUTION_CLAMP / _LEAKY_RELU_SLOPE, _SUPERRESOLUTION_CLAMP)
        else:
            features += (self.noise_const * (self.noise_strength * _LEAKY_RELU_GAIN)).to(features.dtype)
        return functional.leaky_relu_(features, _LEAKY_RELU_SLOPE)


class ToRGB(ModulatedLayer):
    """A modulated 1 x 1 convolution without demodulation, whose output is added to the skip connection."""

    def __init__(self, in_channels: int, out_channels: int, latent_width: int) -> None:
        super().__init__(in_channels, out_channels, 1, latent_width)

    def compute_kernel(self, latent_row: Tensor, dtype: torch.dtype) -> Tensor:
        """Return the modulated kernel [out_channels, in_channels]."""
        return (self.weight.flatten(1) * self.compute_style(latent_row) / math.sqrt(self.weight.shape[1])).to(dtype)

    def forward(self, features: Tensor, kernel: Tensor) -> Tensor:
        return (functional.linear(features.permute(0, 2, 3, 1), kernel) + self.bias).permute(0, 3, 1, 2)


class SynthesisBlock(nn.Module):
    """Doubles the resolution of the features and of the skip connection.

    If `in_channels` is None, it is the first block, which starts from a learned 4 x 4 constant.
    """

    def __init__(
        self, in_channels: int | None, out_channels: int, skip_channels: int, latent_width: int, noise_size: int | None
    ) -> None:
        super().__init__()
        self.output_clamp = None if noise_size else _SUPERRESOLUTION_CLAMP
        self.const = None if in_channels else nn.Parameter(torch.randn(out_channels, 4, 4))
        self.conv0 = StyledConv(in_channels, out_channels, latent_width, True, noise_size) if in_channels else None
        self.conv1 = StyledConv(out_channels, out_channels, latent_width, False, noise_size)
        self.torgb = ToRGB(out_channels, skip_channels, latent_width)

    def compute_kernels(self, latent_rows: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
        """Return one kernel per layer, from one latent row per layer."""
        layers = [layer for layer in (self.conv0, self.conv1, self.torgb) if layer]
        return [layer.compute_kernel(row, dtype) for layer, row in zip(layers, latent_rows, strict=True)]

    def forward(self, features: Tensor, skip: Tensor | None, kernels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        features = self.conv1(self.conv0(features, kernels[0]) if self.conv0 else features, kernels[-2])
        output = self.torgb(features, kernels[-1])
        if self.output_clamp:
            output = output.clamp(-self.output_clamp, self.output_clamp)
        return features, output if skip is None else output.add_(_upsample_bilinear(skip))


class Backbone(nn.Module):
    """The synthesis network of the tri-planes, split where AFA acts. Every call takes one latent [rows, width]."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._blocks, self._low_block_count = [], config.low_blocks
        for index, (in_channels, out_channels) in enumerate(pairwise((None, *config.backbone_channels))):
            assert out_channels is not None
            resolution = 4 << index
            block = SynthesisBlock(
                in_channels, out_channels, 3 * config.plane_channels, config.latent_width, resolution
            )
            self._blocks.append(block)
            self.add_module(f"b{resolution}", block)

    def run_low_blocks(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features that AFA corrects and the low-resolution planes, both as batches of one.

        Always use float32: these blocks are cheap, and their errors propagate through all later ones.
        """
        const = self._blocks[0].const
        assert const is not None
        return self._run_blocks(range(self._low_block_count), const[None], None, latent, torch.float32)

    def run_high_blocks(
        self, features: Tensor, planes: Tensor, latent: Tensor, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """Return the final planes [batch, 3 * channels, size, size] for a batch of `features` and the low `planes`."""
        return self._run_blocks(range(self._low_block_count, len(self._blocks)), features, planes, latent, dtype)[1]

    def _run_blocks(
        self, indices: Iterable[int], features: Tensor, planes: Tensor | None, latent: Tensor, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor]:
        for index in indices:
            block, latent_rows = self._blocks[index], latent[max(2 * index - 1, 0) : 2 * index + 2].unbind()
            features, planes = block(features, planes, block.compute_kernels(latent_rows, dtype))
        assert planes is not None
        return features, planes


class SuperResolution(nn.Module):
    """Upsamples volume-rendered features to the output image."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._blocks = [
            SynthesisBlock(in_channels, out_channels, 3, config.latent_width, None)
            for in_channels, out_channels in pairwise((config.plane_channels, *config.superresolution_channels))
        ]
        for index, block in enumerate(self._blocks):
            self.add_module(f"block{index}", block)

    def compute_kernels(self, latent: Tensor, dtype: torch.dtype = torch.float32) -> list[Tensor]:
        """Return three kernels per block, all modulated by the last row of `latent` [rows, width]."""
        return [kernel for block in self._blocks for kernel in block.compute_kernels([latent[-1]] * 3, dtype)]

    def forward(self, features: Tensor, kernels: Sequence[Tensor], strip_count: int = 1) -> Tensor:
        """Return images [batch, 3, size, size] for `features` [batch, channels, render size, render size].

        The last block runs on `strip_count` overlapping horizontal strips, whose activations fit in a CPU's cache.
        """
        image = features[:, :3]
        for index, block in enumerate(self._blocks[:-1]):
            features, image = block(features, image, kernels[3 * index : 3 * index + 3])
        strips, strip_height = [], math.ceil(features.shape[2] / strip_count)
        for top in range(0, features.shape[2], strip_height):
            top_halo = min(top, _HALO_ROWS)
            rows = slice(top - top_halo, top + strip_height + _HALO_ROWS)
            padded_strip = self._blocks[-1](features[:, :, rows], image[:, :, rows], kernels[-3:])[1]
            strips.append(padded_strip[:, :, 2 * top_halo : 2 * (top_halo + strip_height)])
        return torch.cat(strips, 2)
