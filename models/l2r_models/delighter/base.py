"""The interface and the operations that both delighter architectures have in common."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from .channels import DEPTH_UNIT, NORMALS, X_COMPONENTS, mirror_maps

# Initialisation gains.
RESIDUAL_GAIN, PROJECTION_GAIN, HEAD_GAIN = 0.7, 0.7, 0.02
DEPTH_OUTPUT_UNIT = DEPTH_UNIT / 4  # metres
_NORMAL_RESIDUAL_SCALE = 0.5


@dataclass(frozen=True)
class Correction:
    """The output of a delighter."""

    log_albedo: Tensor  # [batch, 3, height, width], with the brightness of the face near 0
    normals: Tensor  # [batch, 3, height, width], unit length
    depth: Tensor  # [batch, 1, height, width]: metres to add, towards the camera
    inpaint_weight: Tensor  # [batch, 1, height, width]: 1 where a smooth colour replaces detail that was due to light


class DelighterBase(nn.Module):
    """A network that maps inputs [batch, CHANNEL_COUNT, height, width] to a Correction."""

    weights_format: ClassVar[int]  # `format` in the `l2r` record of the safetensors file

    def predict_with_flip(self, inputs: Tensor) -> list[Tensor]:
        """Return log albedo, normals and depth for one example, averaged with the prediction for its mirror image."""
        correction = self(torch.stack([inputs, mirror_maps(inputs, *X_COMPONENTS)]))
        outputs = (correction.log_albedo, ()), (correction.normals, (0,)), (correction.depth, ())
        return [(direct + mirror_maps(flipped, *x_components)) / 2 for (direct, flipped), x_components in outputs]


def pad_to_stride(inputs: Tensor, stride: int) -> Tensor:
    """Replicate the right and bottom edges of [batch, channels, height, width] up to multiples of `stride`."""
    height, width = inputs.shape[2:]
    return functional.pad(inputs, (0, -width % stride, 0, -height % stride), "replicate")


def upsample_features(features: Tensor) -> Tensor:
    """Double the height and width of [batch, channels, height, width] bilinearly."""
    upsampled: Tensor = functional.interpolate(features, scale_factor=2, mode="bilinear")
    return upsampled


def correct_normals(inputs: Tensor, residual: Tensor) -> Tensor:
    """Return the unit normals [batch, 3, height, width] of `inputs` after adding the network's `residual`."""
    return functional.normalize(inputs[:, NORMALS] + _NORMAL_RESIDUAL_SCALE * residual)
