"""SAM's prompt encoder and mask decoder."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..attention import Attention
from .layers import ChannelNorm, Perceptron

WIDTH = 256
MASK_COUNT = 4  # one for an unambiguous prompt, then three alternatives
PADDING_LABEL, BACKGROUND_LABEL, FOREGROUND_LABEL, TOP_LEFT_LABEL, BOTTOM_RIGHT_LABEL = range(-1, 4)
_HEAD_COUNT = 8
_BLOCK_COUNT = 2
_FEED_FORWARD_WIDTH = 2048


class ImageEmbedding(NamedTuple):
    """The encoder's output for one image: maps [1, channels, height, width]."""

    stride_4: Tensor
    stride_8: Tensor
    stride_16: Tensor


class PromptEncoder(nn.Module):
    """Embeds points and box corners. The checkpoint's mask prompts are not used."""

    def __init__(self) -> None:
        super().__init__()
        self.shared_embedding = nn.ParameterDict({"positional_embedding": torch.empty(2, WIDTH // 2)})
        self.point_embed = nn.Embedding(BOTTOM_RIGHT_LABEL + 1, WIDTH)
        self.not_a_point_embed, self.no_mask_embed = nn.Embedding(1, WIDTH), nn.Embedding(1, WIDTH)

    def encode_positions(self, uvs: Tensor) -> Tensor:
        """Return the random Fourier features [..., WIDTH] of `uvs` [..., 2], which span the image from 0 to 1."""
        phases = math.tau * (2 * uvs - 1) @ self.shared_embedding["positional_embedding"]
        return torch.cat([phases.sin(), phases.cos()], -1)

    def embed_points(self, uvs: Tensor, labels: Tensor) -> Tensor:
        """Return tokens [batch, points, WIDTH] for `uvs` [batch, points, 2] and their `labels` [batch, points]."""
        tokens = self.encode_positions(uvs) + self.point_embed(labels.clamp(min=0))
        return torch.where(labels[..., None] == PADDING_LABEL, self.not_a_point_embed.weight, tokens)


class _TwoWayBlock(nn.Module):
    """Self-attention of the prompt tokens, then cross-attention with the image in both directions."""

    def __init__(self, is_first: bool) -> None:
        super().__init__()
        self.is_first = is_first
        self.self_attn = Attention(WIDTH, WIDTH, _HEAD_COUNT)
        self.cross_attn_token_to_image = Attention(WIDTH, WIDTH // 2, _HEAD_COUNT)
        self.cross_attn_image_to_token = Attention(WIDTH, WIDTH // 2, _HEAD_COUNT)
        self.mlp = Perceptron((WIDTH, _FEED_FORWARD_WIDTH, WIDTH), functional.relu)
        self.layer_norm1, self.layer_norm2, self.layer_norm3, self.layer_norm4 = (nn.LayerNorm(WIDTH) for _ in range(4))

    def forward(self, tokens: Tensor, image: Tensor, prompts: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Update `tokens` and `image`, whose positional encodings are `prompts` and `positions`."""
        if self.is_first:
            tokens = self.self_attn(tokens, tokens, tokens)
        else:
            tokens = tokens + self.self_attn(tokens + prompts, tokens + prompts, tokens)
        tokens, image_keys = self.layer_norm1(tokens), image + positions
        tokens = self.layer_norm2(tokens + self.cross_attn_token_to_image(tokens + prompts, image_keys, image))
        tokens = self.layer_norm3(tokens + self.mlp(tokens))
        return tokens, self.layer_norm4(image + self.cross_attn_image_to_token(image_keys, tokens + prompts, tokens))


class _TwoWayTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_TwoWayBlock(index == 0) for index in range(_BLOCK_COUNT))
        self.final_attn_token_to_image = Attention(WIDTH, WIDTH // 2, _HEAD_COUNT)
        self.layer_norm_final_attn = nn.LayerNorm(WIDTH)

    def forward(self, prompts: Tensor, image: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        tokens = prompts
        for block in self.layers:
            tokens, image = block(tokens, image, prompts, positions)
        tokens = tokens + self.final_attn_token_to_image(tokens + prompts, image + positions, image)
        return self.layer_norm_final_attn(tokens), image


class MaskDecoder(nn.Module):
    """Predicts masks, and their intersection over union with the true object, from embedded prompts."""

    def __init__(self) -> None:
        super().__init__()
        self.obj_score_token, self.iou_token = nn.Embedding(1, WIDTH), nn.Embedding(1, WIDTH)
        self.mask_tokens = nn.Embedding(MASK_COUNT, WIDTH)
        self.transformer = _TwoWayTransformer()
        self.conv_s0, self.conv_s1 = nn.Conv2d(WIDTH, WIDTH // 8, 1), nn.Conv2d(WIDTH, WIDTH // 4, 1)
        self.upscale_conv1 = nn.ConvTranspose2d(WIDTH, WIDTH // 4, 2, stride=2)
        self.upscale_layer_norm = ChannelNorm(WIDTH // 4)
        self.upscale_conv2 = nn.ConvTranspose2d(WIDTH // 4, WIDTH // 8, 2, stride=2)
        self.output_hypernetworks_mlps = nn.ModuleList(
            Perceptron((WIDTH, WIDTH, WIDTH // 8), functional.relu, 1) for _ in range(MASK_COUNT)
        )
        self.iou_prediction_head = Perceptron((WIDTH, WIDTH, MASK_COUNT), functional.relu, 1)

    def forward(self, embedding: ImageEmbedding, positions: Tensor, point_tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits [batch, MASK_COUNT, height, width] at stride 4, and predicted IoUs [batch, MASK_COUNT]."""
        batch_size = len(point_tokens)
        output_tokens = torch.cat([self.obj_score_token.weight, self.iou_token.weight, self.mask_tokens.weight])
        prompts = torch.cat([output_tokens.expand(batch_size, -1, -1), point_tokens], 1)
        image = embedding.stride_16.flatten(2).transpose(1, 2).expand(batch_size, -1, -1)
        tokens, image = self.transformer(prompts, image, positions)
        features = image.unflatten(1, embedding.stride_16.shape[2:]).permute(0, 3, 1, 2)
        features = functional.gelu(self.upscale_layer_norm(self.upscale_conv1(features) + embedding.stride_8))
        features = functional.gelu(self.upscale_conv2(features) + embedding.stride_4)
        kernels = [layer(tokens[:, 2 + index]) for index, layer in enumerate(self.output_hypernetworks_mlps)]
        logits = torch.einsum("bmc,bchw->bmhw", torch.stack(kernels, 1), features)
        return logits, self.iou_prediction_head(tokens[:, 1]).sigmoid()
