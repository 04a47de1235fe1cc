"""A perceptual distance between images in the features of VGG-16 (Simonyan and Zisserman 2015).

Features are compared as unit vectors, as in LPIPS (Zhang et al. 2018) but without its learned weights.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

_BLOCK_LAYER_INDICES = (0, 2), (5, 7), (10, 12, 14)  # the convolutions up to relu1_2, relu2_2 and relu3_3
TENSOR_NAMES = tuple(
    f"features.{index}.{kind}" for block in _BLOCK_LAYER_INDICES for index in block for kind in ("weight", "bias")
)
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_MIN_FEATURE_NORM = 1e-3


class PerceptualDistance(nn.Module):
    """The frozen first three blocks of VGG-16, from `tensors` under torchvision's names (`TENSOR_NAMES`)."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList()
        for layer_indices in _BLOCK_LAYER_INDICES:
            block = nn.Sequential(nn.MaxPool2d(2) if layer_indices[0] else nn.Identity())
            for index in layer_indices:
                state = {kind: tensors[f"features.{index}.{kind}"].float() for kind in ("weight", "bias")}
                convolution = nn.Conv2d(state["weight"].shape[1], len(state["weight"]), 3, padding=1, device="meta")
                convolution.load_state_dict(state, assign=True)
                block.extend([convolution, nn.ReLU(inplace=True)])
            self.blocks.append(block)
        self.requires_grad_(False)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        """Return the distances [batch] between two sRGB images [batch, 3, height, width] in -1..1."""
        block_pairs = zip(self._extract_features(first), self._extract_features(second), strict=True)
        return torch.stack([(left - right).square().sum(1).mean((1, 2)) for left, right in block_pairs]).mean(0)

    def _extract_features(self, image: Tensor) -> list[Tensor]:
        mean, std = (image.new_tensor(values)[:, None, None] for values in (_IMAGENET_MEAN, _IMAGENET_STD))
        activations = [(((image + 1) / 2 - mean) / std).contiguous(memory_format=torch.channels_last)]
        for block in self.blocks:
            activations.append(block(activations[-1]))
        return [functional.normalize(features.float(), dim=1, eps=_MIN_FEATURE_NORM) for features in activations[1:]]
