"""Object detection with DETR (Carion et al. 2020), for Meta's Apache-2.0 ResNet-50 checkpoint, trained on COCO."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from .attention import Attention
from .loading import build_frozen_network

_WIDTH = 256
_FEED_FORWARD_WIDTH = 2048
_HEAD_COUNT = 8
_LAYER_COUNT = 6
_QUERY_COUNT = 100
_CLASS_COUNT = 92  # COCO's category identifiers, then "no object"
_POSITION_TEMPERATURE = 10_000
_RESNET_STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))  # the bottleneck's width and the number of blocks
_RESNET_EXPANSION = 4
_BATCH_NORM_EPSILON = 1e-5
_KEY_REPLACEMENTS = (("backbone.conv_encoder.model.", "backbone."), ("out_proj", "o_proj"), (".layers.", "."))


class _Bottleneck(nn.Module):
    """A ResNet block whose batch normalisation is folded into the convolutions."""

    def __init__(self, input_width: int, width: int, stride: int) -> None:
        super().__init__()
        output_width = _RESNET_EXPANSION * width
        self.conv1 = nn.Conv2d(input_width, width, 1)
        self.conv2 = nn.Conv2d(width, width, 3, stride, padding=1)
        self.conv3 = nn.Conv2d(width, output_width, 1)
        projections = [nn.Conv2d(input_width, output_width, 1, stride)] if input_width != output_width else []
        self.downsample = nn.Sequential(*projections)

    def forward(self, features: Tensor) -> Tensor:
        residual: Tensor = self.conv3(self.conv2(self.conv1(features).relu_()).relu_())
        return residual.add_(self.downsample(features)).relu_()


def _build_resnet() -> nn.Sequential:
    network, input_width = nn.Sequential(), _RESNET_STAGES[0][0]
    network.add_module("conv1", nn.Conv2d(3, input_width, 7, stride=2, padding=3))
    network.add_module("pooling", nn.Sequential(nn.MaxPool2d(3, stride=2, padding=1), nn.ReLU(inplace=True)))
    for index, (width, block_count) in enumerate(_RESNET_STAGES):
        first_block, input_width = _Bottleneck(input_width, width, 2 if index else 1), _RESNET_EXPANSION * width
        other_blocks = (_Bottleneck(input_width, width, 1) for _ in range(block_count - 1))
        network.add_module(f"layer{index + 1}", nn.Sequential(first_block, *other_blocks))
    return network


class _TransformerLayer(nn.Module):
    """A post-normalisation layer of the encoder or, with cross-attention, of the decoder."""

    def __init__(self, is_decoder: bool) -> None:
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = Attention(_WIDTH, _WIDTH, _HEAD_COUNT), nn.LayerNorm(_WIDTH)
        if is_decoder:
            self.encoder_attn = Attention(_WIDTH, _WIDTH, _HEAD_COUNT)
            self.encoder_attn_layer_norm = nn.LayerNorm(_WIDTH)
        self.fc1, self.fc2 = nn.Linear(_WIDTH, _FEED_FORWARD_WIDTH), nn.Linear(_FEED_FORWARD_WIDTH, _WIDTH)
        self.final_layer_norm = nn.LayerNorm(_WIDTH)

    def forward(self, tokens: Tensor, positions: Tensor, memory: tuple[Tensor, Tensor] | None = None) -> Tensor:
        """Update `tokens`. `memory` holds the keys and the values of the cross-attention."""
        queries = tokens + positions
        tokens = self.self_attn_layer_norm(tokens + self.self_attn(queries, queries, tokens))
        if memory:
            tokens = self.encoder_attn_layer_norm(tokens + self.encoder_attn(tokens + positions, *memory))
        output: Tensor = self.final_layer_norm(tokens + self.fc2(self.fc1(tokens).relu_()))
        return output


class Detr(nn.Module):
    """Predicts a class and a box for each of 100 queries."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = _build_resnet()
        self.input_projection = nn.Conv2d(_RESNET_EXPANSION * _RESNET_STAGES[-1][0], _WIDTH, 1)
        self.query_position_embeddings = nn.Embedding(_QUERY_COUNT, _WIDTH)
        self.encoder = nn.ModuleList(_TransformerLayer(is_decoder=False) for _ in range(_LAYER_COUNT))
        self.decoder = nn.ModuleList(_TransformerLayer(is_decoder=True) for _ in range(_LAYER_COUNT))
        self.output_norm = nn.LayerNorm(_WIDTH)
        self.class_labels_classifier = nn.Linear(_WIDTH, _CLASS_COUNT)
        self.bbox_predictor = nn.ModuleList(nn.Linear(_WIDTH, width) for width in (_WIDTH, _WIDTH, 4))

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Detr":
        """Build the model from the tensors of facebook/detr-resnet-50, on their device."""
        renamed = {_translate_key(name): tensor for name, tensor in tensors.items()}
        _fold_batch_norms(renamed)
        return build_frozen_network(cls, renamed)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Detect objects in `image` [1, 3, height, width], which is sRGB with ImageNet's normalisation.

        Return class probabilities [queries, classes], and boxes [queries, 4]: left, top, right and bottom in 0..1.
        """
        features = self.input_projection(self.backbone(image.contiguous(memory_format=torch.channels_last)))
        tokens, positions = features.flatten(2).transpose(1, 2), _encode_positions(features)
        for layer in self.encoder:
            tokens = layer(tokens, positions)
        query_positions, memory = self.query_position_embeddings.weight[None], (tokens + positions, tokens)
        queries = torch.zeros_like(query_positions)
        for layer in self.decoder:
            queries = layer(queries, query_positions, memory)
        hidden = queries = self.output_norm(queries[0])
        for layer in self.bbox_predictor[:-1]:
            hidden = functional.relu(layer(hidden))
        centres, sizes = self.bbox_predictor[-1](hidden).sigmoid().chunk(2, -1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], -1).clamp(0, 1)
        return self.class_labels_classifier(queries).softmax(-1), boxes


def _encode_positions(features: Tensor) -> Tensor:
    """Return the sinusoidal encoding [1, height * width, channels] of the rows, then the columns, of `features`."""
    device, frequency_count = features.device, _WIDTH // 4
    frequencies = _POSITION_TEMPERATURE ** (-torch.arange(frequency_count, device=device) / frequency_count)
    angles = [torch.arange(1, length + 1, device=device) * math.tau / length for length in features.shape[2:]]
    phases = torch.stack(torch.meshgrid(angles, indexing="ij"), -1)[..., None] * frequencies
    return torch.stack([phases.sin(), phases.cos()], -1).view(1, -1, _WIDTH)


def _translate_key(name: str) -> str:
    name = name.removeprefix("model.").replace("decoder.layernorm", "output_norm")
    for old, new in _KEY_REPLACEMENTS:
        name = name.replace(old, new)
    return name


def _fold_batch_norms(tensors: dict[str, Tensor]) -> None:
    """Replace the weight of every convolution that a batch normalisation follows, and give it a bias."""
    for norm in [name.removesuffix(".running_var") for name in tensors if name.endswith(".running_var")]:
        convolution = norm.replace(".bn", ".conv").replace("downsample.1", "downsample.0")
        gain = tensors[f"{norm}.weight"] * (tensors[f"{norm}.running_var"] + _BATCH_NORM_EPSILON).rsqrt()
        weight = tensors[f"{convolution}.weight"] * gain[:, None, None, None]
        tensors[f"{convolution}.weight"] = weight.contiguous(memory_format=torch.channels_last)
        tensors[f"{convolution}.bias"] = tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * gain
