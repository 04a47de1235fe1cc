"""The current delighter (weights format 2): a U-Net with self-attention and bilateral-symmetry inputs."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..convolution import Convolution
from ..resampling import pool_average
from .base import (
    DEPTH_OUTPUT_UNIT,
    HEAD_GAIN,
    PROJECTION_GAIN,
    RESIDUAL_GAIN,
    Correction,
    DelighterBase,
    correct_normals,
    pad_to_stride,
    upsample_features,
)
from .channels import FACE, MATTE, MIRROR_OFFSET_UNIT, MIRROR_X, MIRROR_Y, PHOTO, SHADING, TEXEL_SIZE

_LEVEL_WIDTHS = 32, 48, 80, 128, 160
_LEVEL_BLOCK_COUNTS = 1, 2, 2, 2
_MIRROR_LEVEL = 2  # the encoder level that also receives the features of the symmetric counterpart
_MIRRORED_INPUT_COUNT = 6  # the photo, the green shading, the matte and the face mask
_ATTENTION_LAYER_COUNT, _ATTENTION_HEAD_COUNT = 2, 4
_ATTENTION_EPSILON = 1e-4
_ATTENTION_GAIN, _MIRROR_GAIN, _INPAINT_GAIN = 0.3, 0.5, 0.1  # of the initialisation
_FINEST_LEVEL_SCALE = 2  # replaces the normalisation
_OUTPUT_DIVISOR = 5
_INPAINT_LOGIT_SCALE, _INPAINT_LOGIT_BIAS = 2, -2


def _normalise_channels(features: Tensor) -> Tensor:
    """Apply per-pixel layer normalisation, without which most units die. The finest level keeps its contrast."""
    if features.shape[1] == _LEVEL_WIDTHS[0]:
        return _FINEST_LEVEL_SCALE * features
    return functional.layer_norm(features.permute(0, 2, 3, 1), features.shape[1:2]).permute(0, 3, 1, 2)


class _ResidualBlock(Convolution):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, gain=RESIDUAL_GAIN)

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(functional.silu(_normalise_channels(features)))


class _SelfAttention(nn.Module):
    """Global attention, masked by the matte, which propagates lighting cues across an image of any size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ask = Convolution(width, 3 * width, 1)  # the query, key and value projection
        self.answer = Convolution(width, width, 1, gain=_ATTENTION_GAIN)  # the output projection

    def forward(self, features: Tensor, matte: Tensor) -> Tensor:
        batch_size, width, rows, columns = features.shape
        projected = self.ask(_normalise_channels(features)).permute(0, 2, 3, 1)
        projected = projected.reshape(batch_size, rows * columns, 3, _ATTENTION_HEAD_COUNT, -1)
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        query, key = (functional.rms_norm(tokens, tokens.shape[-1:], eps=_ATTENTION_EPSILON) for tokens in (query, key))
        bias = (pool_average(matte, (rows, columns)) + _ATTENTION_EPSILON).log().view(batch_size, 1, 1, -1)
        attended = functional.scaled_dot_product_attention(query, key, value, bias.to(value.dtype))
        attended = attended.transpose(1, 2).reshape(batch_size, rows, columns, width).permute(0, 3, 1, 2)
        residual: Tensor = self.answer(attended)
        return features + residual


def _compute_mirror_uvs(inputs: Tensor) -> Tensor:
    """Return the UV in -1..1 of every texel's symmetric counterpart, [batch, 2, height, width]."""
    height, width = inputs.shape[2:]
    columns, rows = (torch.arange(count, device=inputs.device) + 0.5 for count in (width, height))
    texels_per_unit = MIRROR_OFFSET_UNIT / TEXEL_SIZE
    offset_right, offset_up = inputs[:, MIRROR_X] * texels_per_unit, inputs[:, MIRROR_Y] * texels_per_unit
    return torch.stack([(columns + offset_right) / width, (rows[:, None] - offset_up) / height], 1) * 2 - 1


def _sample_features(features: Tensor, uvs: Tensor) -> Tensor:
    """Sample `features` bilinearly at `uvs`, which are first pooled to the same resolution."""
    grid = pool_average(uvs, (features.shape[2], features.shape[3])).permute(0, 2, 3, 1)
    samples = functional.grid_sample(features.float(), grid, align_corners=False)
    return samples.to(features.dtype, memory_format=torch.channels_last)


class Delighter(DelighterBase):
    """People are nearly symmetric and light seldom is, so every texel also receives its symmetric counterpart.

    The attribute names are the keys of the weights file.
    """

    weights_format = 2

    def __init__(self) -> None:
        super().__init__()
        width_pairs, mirror_width = list(pairwise(_LEVEL_WIDTHS)), _LEVEL_WIDTHS[_MIRROR_LEVEL]
        self.stem = Convolution(MIRROR_X + _MIRRORED_INPUT_COUNT, _LEVEL_WIDTHS[0], 1)
        self.down = nn.ModuleList(
            nn.Sequential(Convolution(fine, coarse, 2, 2), *(_ResidualBlock(coarse) for _ in range(block_count)))
            for (fine, coarse), block_count in zip(width_pairs, _LEVEL_BLOCK_COUNTS, strict=True)
        )
        self.twin = Convolution(mirror_width, mirror_width, 1, gain=_MIRROR_GAIN)  # projects the mirrored features
        self.overall = nn.ModuleList(_SelfAttention(_LEVEL_WIDTHS[-1]) for _ in range(_ATTENTION_LAYER_COUNT))
        self.middle = nn.ModuleList(_ResidualBlock(_LEVEL_WIDTHS[-1]) for _ in self.overall)
        self.narrow = nn.ModuleList(Convolution(coarse, fine, 1, gain=PROJECTION_GAIN) for fine, coarse in width_pairs)
        self.up = nn.ModuleList(_ResidualBlock(fine) for fine, _ in width_pairs)
        self.paint = Convolution(_LEVEL_WIDTHS[1], 3, 1, gain=_INPAINT_GAIN)  # the smooth log albedo, at half size
        self.head = Convolution(_LEVEL_WIDTHS[0], 8, gain=HEAD_GAIN)

    def forward(self, inputs: Tensor) -> Correction:
        """Predict the correction for `inputs` [batch, CHANNEL_COUNT, height, width] of any height and width."""
        height, width = inputs.shape[2:]
        padded = pad_to_stride(inputs, 1 << len(self.down))
        matte = padded[:, MATTE, None]
        skips = self._encode_inputs(padded)
        features = skips.pop()
        for attention, block in zip(self.overall, self.middle, strict=True):
            features = block(attention(features, matte))
        for level in reversed(range(len(skips))):
            coarse_features = _normalise_channels(features) if level else features
            features = self.up[level](skips[level] + upsample_features(self.narrow[level](coarse_features)))

        outputs = torch.cat([self.head(features), upsample_features(self.paint(coarse_features))], 1)
        outputs = outputs[..., :height, :width].float() / _OUTPUT_DIVISOR
        albedo_residual, normal_residual, depth, inpaint_logit, smooth_albedo = outputs.tensor_split([3, 6, 7, 8], 1)
        inpaint_weight = (_INPAINT_LOGIT_SCALE * inpaint_logit + _INPAINT_LOGIT_BIAS).sigmoid()
        return Correction(
            (inputs[:, PHOTO] - inputs[:, SHADING] + albedo_residual).lerp(smooth_albedo, inpaint_weight),
            correct_normals(inputs, normal_residual),
            depth * DEPTH_OUTPUT_UNIT,
            inpaint_weight,
        )

    def _encode_inputs(self, inputs: Tensor) -> list[Tensor]:
        """Return the encoder's features at every level, finest first."""
        mirror_uvs = _compute_mirror_uvs(inputs)
        channels = [inputs[:, PHOTO], *(inputs[:, index, None] for index in (SHADING.start + 1, MATTE, FACE))]
        mirrored_inputs = _sample_features(torch.cat(channels, 1), mirror_uvs)
        stem_inputs = torch.cat([inputs[:, :MIRROR_X], mirrored_inputs], 1)
        levels = [self.stem(stem_inputs.contiguous(memory_format=torch.channels_last))]
        for level, block in enumerate(self.down, 1):
            features = block(levels[-1])
            if level == _MIRROR_LEVEL:
                features = features + self.twin(_sample_features(features, mirror_uvs))
            levels.append(features)
        return levels
