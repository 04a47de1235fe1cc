"""The DINOv2 ViT-S/14 backbone (Oquab et al. 2023), for Meta's Apache-2.0 checkpoint."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from .attention import Attention
from .loading import build_frozen_network

PATCH_SIZE = 14  # pixels
WIDTH = 384
LAYER_COUNT = 12
_HEAD_COUNT = 6
_POSITION_COUNT = 37 * 37
_LAYER_NORM_EPSILON = 1e-6
_KEY_REPLACEMENTS = (
    ("embeddings.patch_embeddings.", ""),
    ("embeddings.", ""),
    ("encoder.layer.", "layers."),
    ("attention.query", "q_proj"),
    ("attention.key", "k_proj"),
    ("attention.value", "v_proj"),
    ("output.dense", "o_proj"),
    ("mlp.", ""),
    (".lambda1", ""),
)


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(WIDTH, _LAYER_NORM_EPSILON) for _ in range(2))
        self.attention = Attention(WIDTH, WIDTH, _HEAD_COUNT)
        self.fc1, self.fc2 = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.layer_scale1, self.layer_scale2 = (nn.Parameter(torch.empty(WIDTH)) for _ in range(2))

    def forward(self, tokens: Tensor) -> Tensor:
        normalised = self.norm1(tokens)
        tokens = tokens.addcmul(self.attention(normalised, normalised, normalised), self.layer_scale1)
        return tokens.addcmul(self.fc2(functional.gelu(self.fc1(self.norm2(tokens)))), self.layer_scale2)


class DinoV2(nn.Module):
    """Extracts semantic features from an image whose sides are multiples of PATCH_SIZE."""

    def __init__(self) -> None:
        super().__init__()
        self.projection = nn.Conv2d(3, WIDTH, PATCH_SIZE, stride=PATCH_SIZE)
        self.cls_token = nn.Parameter(torch.empty(1, 1, WIDTH))
        self.position_embeddings = nn.Parameter(torch.empty(1, 1 + _POSITION_COUNT, WIDTH))
        self.layers = nn.ModuleList(_Layer() for _ in range(LAYER_COUNT))
        self.layernorm = nn.LayerNorm(WIDTH, _LAYER_NORM_EPSILON)

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "DinoV2":
        """Build the model from the tensors of facebook/dinov2-small, on their device."""
        renamed = dict(tensors)
        for old, new in _KEY_REPLACEMENTS:
            renamed = {name.replace(old, new): tensor for name, tensor in renamed.items()}
        return build_frozen_network(cls, renamed)

    def forward(self, image: Tensor, layer_indices: tuple[int, ...]) -> Tensor:
        """Return the outputs of `layer_indices` as one map [1, channels, rows, columns] of patches.

        `image` [1, 3, height, width] is sRGB with ImageNet's normalisation.
        """
        patches, side = self.projection(image), math.isqrt(_POSITION_COUNT)
        class_position, positions = self.position_embeddings[:, :1], self.position_embeddings[:, 1:]
        position_map = positions.transpose(1, 2).unflatten(2, (side, side))
        patches = patches + functional.interpolate(position_map, patches.shape[2:], mode="bicubic")
        tokens, outputs = torch.cat([self.cls_token + class_position, patches.flatten(2).transpose(1, 2)], 1), []
        for index, layer in enumerate(self.layers[: max(layer_indices) + 1]):
            tokens = layer(tokens)
            if index in layer_indices:
                outputs.append(self.layernorm(tokens[:, 1:]))
        return torch.cat(outputs, 2).transpose(1, 2).reshape(1, -1, *patches.shape[2:])
