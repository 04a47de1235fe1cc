"""The relighting network, R in the paper."""

import math
from collections import OrderedDict

import torch
from torch import Tensor, nn

from .config import Config
from .preprocessing import normalise_bytes


class Relighter(nn.Module):
    """Predicts the latent offset that applies an environment map's lighting, with one MLP per row of the latent."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config.latent_width
        in_features = width + 3 * math.prod(config.map_shape)
        self.rows = nn.ModuleList(
            nn.Sequential(OrderedDict(fc1=nn.Linear(in_features, width), act=nn.ReLU(), fc2=nn.Linear(width, width)))
            for _ in range(config.latent_rows)
        )

    def forward(self, latent: Tensor, env: Tensor) -> Tensor:
        """Return offsets for `latent` [batch, rows, width] under the maps `env` [batch, height, width, 3] in 0..255."""
        light = normalise_bytes(env.permute(0, 3, 1, 2).flatten(1))
        return torch.stack([mlp(torch.cat([latent[:, row], light], 1)) for row, mlp in enumerate(self.rows)], 1)
