"""The geometry-aware encoder of GOAE, which maps an image to an offset from the generator's mean latent."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .attention import CrossAttention
from .config import Config
from .swin import PATCH_SIZE, SwinTransformer

_LEVELS = ("coarse", "mid", "fine")


def _build_mlp(in_features: int, hidden_features: int, out_features: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(in_features, hidden_features), nn.LeakyReLU(), nn.Linear(hidden_features, out_features)
    )


class Encoder(nn.Module):
    """Predicts a base style vector, and per-row offsets by cross-attention to a pyramid of Swin features."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        latent_width, width = config.latent_width, config.swin_width
        fine_tokens, mid_tokens, coarse_tokens, final_tokens = (
            (config.image_size // 2 // PATCH_SIZE >> stage) ** 2 for stage in range(4)
        )
        self.swin_model = SwinTransformer(config)
        self.mapper_base_spatial = _build_mlp(final_tokens, final_tokens, 1)
        self.mapper_base_channel = _build_mlp(8 * width, 8 * width, latent_width)
        row_counts = (*config.query_rows, config.latent_rows - 1 - sum(config.query_rows))
        for level, row_count in zip(_LEVELS, row_counts, strict=True):
            self.add_module(f"mapper_query_spatial_{level}", _build_mlp(final_tokens, final_tokens, row_count))
            self.add_module(f"mapper_query_channel_{level}", _build_mlp(8 * width, 8 * width, latent_width))
            self.add_module(f"cross_att_{level}", CrossAttention(latent_width, config.attention_heads))
        self.mapper_coarse_channel = nn.Sequential(nn.Linear(4 * width, latent_width))
        self.mapper_mid_channel = nn.Sequential(nn.Linear(2 * width, latent_width))
        self.mapper_fine_channel = _build_mlp(width, 2 * width, latent_width)
        self.mapper_coarse_to_mid_spatial = _build_mlp(coarse_tokens, 2 * coarse_tokens, mid_tokens)
        self.mapper_mid_to_fine_spatial = _build_mlp(mid_tokens, 2 * mid_tokens, fine_tokens)

    def forward(self, image: Tensor) -> Tensor:
        """Return latent offsets [batch, rows, width] for `image` [batch, 3, size / 2, size / 2] in -1..1."""
        stage0_input, stage1_input, stage2_input, stage3_input, final_output = self.swin_model(image)
        activate = functional.leaky_relu
        coarse = activate(self.mapper_coarse_channel(stage2_input))
        mid = activate(self.mapper_mid_channel(stage1_input)) + activate(
            self.mapper_coarse_to_mid_spatial(coarse.mT).mT
        )
        fine = activate(self.mapper_fine_channel(stage0_input)) + activate(self.mapper_mid_to_fine_spatial(mid.mT).mT)
        base = _pool_tokens(final_output, self.mapper_base_spatial, self.mapper_base_channel)
        offsets = []
        for level, memory in zip(_LEVELS, (coarse, mid, fine), strict=True):
            spatial_mlp = self.get_submodule(f"mapper_query_spatial_{level}")
            channel_mlp = self.get_submodule(f"mapper_query_channel_{level}")
            queries = _pool_tokens(stage3_input, spatial_mlp, channel_mlp)
            offsets.append(self.get_submodule(f"cross_att_{level}")(queries, memory))
        return base + torch.cat([torch.zeros_like(base), *offsets], 1)


def _pool_tokens(tokens: Tensor, spatial_mlp: nn.Module, channel_mlp: nn.Module) -> Tensor:
    """Reduce [batch, tokens, channels] to [batch, rows, latent width] by an MLP over tokens, plus max pooling."""
    pooled: Tensor = channel_mlp(spatial_mlp(tokens.mT).mT + tokens.amax(1, keepdim=True))
    return pooled
