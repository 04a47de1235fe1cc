"""The delighter of weights format 1, which older training runs still use."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..convolution import Convolution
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
from .channels import FACE, PHOTO, SHADING

_INPUT_CHANNEL_COUNT = 16  # all but MIRROR_X and MIRROR_Y
_LEVEL_WIDTHS = 24, 48, 72, 96, 128, 128
_POOLING_LEVEL = 3  # the decoder level that receives the mean feature of the face
_POOLING_HIDDEN_WIDTH = 128
_POOLING_EPSILON = 1e-3


class _ResidualBlock(Convolution):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, gain=RESIDUAL_GAIN)

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features.relu())


class DelighterV1(DelighterBase):
    """A ReLU U-Net without normalisation, attention or symmetry inputs.

    A checkpoint depends on the order in which the layers are created: for its initial weights and optimiser state.
    """

    weights_format = 1

    def __init__(self) -> None:
        super().__init__()
        width_pairs, pooled_width = list(pairwise(_LEVEL_WIDTHS)), _LEVEL_WIDTHS[_POOLING_LEVEL]
        self.stem = Convolution(_INPUT_CHANNEL_COUNT, _LEVEL_WIDTHS[0])
        self.down = nn.ModuleList(
            nn.Sequential(Convolution(fine, coarse, 2, 2), *(_ResidualBlock(coarse) for _ in range(2 if level else 1)))
            for level, (fine, coarse) in enumerate(width_pairs)
        )
        self.overall = nn.Sequential(
            Convolution(pooled_width, _POOLING_HIDDEN_WIDTH, 1),
            nn.ReLU(),
            Convolution(_POOLING_HIDDEN_WIDTH, pooled_width, 1),
        )
        self.narrow = nn.ModuleList(Convolution(coarse, fine, 1, gain=PROJECTION_GAIN) for fine, coarse in width_pairs)
        self.up = nn.ModuleList(_ResidualBlock(fine) for fine, _ in width_pairs)
        self.head = Convolution(_LEVEL_WIDTHS[0], 7, gain=HEAD_GAIN)

    def forward(self, inputs: Tensor) -> Correction:
        """Predict the correction for `inputs` [batch, CHANNEL_COUNT, height, width] of any height and width."""
        height, width = inputs.shape[2:]
        padded = pad_to_stride(inputs[:, :_INPUT_CHANNEL_COUNT], 1 << len(self.down))
        skips = [self.stem(padded.contiguous(memory_format=torch.channels_last))]
        for block in self.down:
            skips.append(block(skips[-1]))
        features = skips.pop()
        for level in reversed(range(len(skips))):
            features = skips[level] + upsample_features(self.narrow[level](features))
            if level == _POOLING_LEVEL:
                face_mask = functional.avg_pool2d(padded[:, FACE, None], 1 << level).to(features.dtype)
                face_area = face_mask.sum((2, 3), keepdim=True) + _POOLING_EPSILON
                features = features + self.overall((features * face_mask).sum((2, 3), keepdim=True) / face_area)
            features = self.up[level](features)
        outputs = self.head(features)[..., :height, :width].float()
        albedo_residual, normal_residual, depth = outputs.tensor_split([3, 6], 1)
        return Correction(
            inputs[:, PHOTO] - inputs[:, SHADING] + albedo_residual,
            correct_normals(inputs, normal_residual),
            depth * DEPTH_OUTPUT_UNIT,
            torch.zeros_like(depth),
        )
