"""The encoder's backbone: Swin Transformer V2 (Liu et al. 2022). Token maps are [batch, rows, columns, channels]."""

import math
from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from .config import Config

PATCH_SIZE = 4  # in pixels

_INITIAL_LOGIT_SCALE = 10
_MAX_LOGIT_SCALE = 100
_POSITION_MLP_WIDTH = 512
_POSITION_RANGE = 8  # relative coordinates span -8..8 over the pretrained window, before their logarithm is taken
_MAX_POSITION_BIAS = 16
_MASKED_LOGIT = -100.0


def _partition_windows(tokens: Tensor, window_size: int) -> Tensor:
    """Rearrange a square token map to [batch, windows, window_size * window_size, channels]."""
    batch_size, resolution, _, channels = tokens.shape
    window_count = resolution // window_size
    windows = tokens.view(batch_size, window_count, window_size, window_count, window_size, channels).transpose(2, 3)
    return windows.reshape(batch_size, -1, window_size * window_size, channels)


class WindowAttention(nn.Module):
    """Scaled cosine self-attention within windows, with a log-spaced continuous position bias."""

    relative_coords_table: Tensor
    relative_position_index: Tensor

    def __init__(self, width: int, head_count: int, window_size: int, pretrained_window_size: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.logit_scale = nn.Parameter(torch.full((head_count, 1, 1), math.log(_INITIAL_LOGIT_SCALE)))
        self.q_bias, self.v_bias = nn.Parameter(torch.zeros(width)), nn.Parameter(torch.zeros(width))
        self.cpb_mlp = nn.Sequential(
            nn.Linear(2, _POSITION_MLP_WIDTH), nn.ReLU(), nn.Linear(_POSITION_MLP_WIDTH, head_count, bias=False)
        )
        self.qkv, self.proj = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width)

        offsets = torch.arange(1 - window_size, window_size, device="cpu")
        coordinates = offsets * _POSITION_RANGE / (pretrained_window_size - 1)
        log_coordinates = coordinates.sign() * (1 + coordinates.abs()).log2() / math.log2(_POSITION_RANGE)
        coordinate_table = torch.stack(torch.meshgrid(log_coordinates, log_coordinates, indexing="ij"), -1)
        self.register_buffer("relative_coords_table", coordinate_table[None])
        token_indices = torch.arange(window_size * window_size, device="cpu")
        table_indices = token_indices // window_size * (2 * window_size - 1) + token_indices % window_size
        centre_index = (window_size - 1) * 2 * window_size
        self.register_buffer("relative_position_index", table_indices[:, None] - table_indices + centre_index)

    def forward(self, windows: Tensor, mask: Tensor | None) -> Tensor:
        """Attend within `windows` [batch, windows, tokens, width]; `mask` [windows, tokens, tokens] adds to logits."""
        qkv_bias = torch.cat([self.q_bias, torch.zeros_like(self.q_bias), self.v_bias])
        projected = functional.linear(windows.flatten(0, 1), self.qkv.weight, qkv_bias)
        query, key, value = projected.view(*projected.shape[:2], 3, self.head_count, -1).permute(2, 0, 3, 1, 4)
        query = functional.normalize(query, dim=-1) * self.logit_scale.clamp(max=math.log(_MAX_LOGIT_SCALE)).exp()
        logit_bias = self._compute_position_bias()
        if mask is not None:
            logit_bias = logit_bias + mask.repeat(len(windows), 1, 1)[:, None]
        attended = functional.scaled_dot_product_attention(
            query, functional.normalize(key, dim=-1), value, logit_bias, scale=1
        )
        output: Tensor = self.proj(attended.transpose(1, 2).reshape(windows.shape))
        return output

    def _compute_position_bias(self) -> Tensor:
        """Return the bias [1, heads, tokens, tokens] of the attention logits."""
        table: Tensor = self.cpb_mlp(self.relative_coords_table).view(-1, self.head_count).T
        table = (_MAX_POSITION_BIAS * table.sigmoid()).contiguous()
        indices = self.relative_position_index
        return table.gather(1, indices.view(1, -1).expand(self.head_count, -1)).view(1, -1, *indices.shape)


class SwinBlock(nn.Module):
    """Window attention and an MLP, with residual post-normalisation. `shifted` offsets the windows by half."""

    attn_mask: Tensor | None

    def __init__(self, config: Config, stage: int, resolution: int, shifted: bool) -> None:
        super().__init__()
        width, self.window_size = config.swin_width << stage, min(config.swin_window, resolution)
        self.shift = self.window_size // 2 if shifted and resolution > self.window_size else 0
        self.attn = WindowAttention(
            width, width // config.swin_head_width, self.window_size, config.swin_pretrained_windows[stage]
        )
        self.mlp = nn.Sequential(
            OrderedDict(fc1=nn.Linear(width, 4 * width), act=nn.GELU(), fc2=nn.Linear(4 * width, width))
        )
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        mask = None
        if self.shift:  # tokens that the cyclic shift wraps around must not attend to those that it does not
            wrapped = (torch.arange(resolution, device="cpu") >= resolution - self.shift).long()
            regions = _partition_windows((2 * wrapped[:, None] + wrapped)[None, ..., None], self.window_size)[0]
            mask = (regions != regions.mT) * _MASKED_LOGIT
        self.register_buffer("attn_mask", mask)

    def forward(self, tokens: Tensor) -> Tensor:
        window_size, window_count = self.window_size, tokens.shape[1] // self.window_size
        windows = _partition_windows(tokens.roll((-self.shift, -self.shift), (1, 2)), window_size)
        windows = self.attn(windows, self.attn_mask)
        windows = windows.view(len(tokens), window_count, window_count, window_size, window_size, -1)
        attended = windows.transpose(2, 3).reshape(tokens.shape).roll((self.shift, self.shift), (1, 2))
        tokens = tokens + self.norm1(attended)
        output: Tensor = tokens + self.norm2(self.mlp(tokens))
        return output


class PatchMerging(nn.Module):
    """Halves the resolution of a token map and doubles its channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduction, self.norm = nn.Linear(4 * width, 2 * width, bias=False), nn.LayerNorm(2 * width)

    def forward(self, tokens: Tensor) -> Tensor:
        neighbours = [tokens[:, row::2, column::2] for column in (0, 1) for row in (0, 1)]
        merged: Tensor = self.norm(self.reduction(torch.cat(neighbours, -1)))
        return merged


class SwinTransformer(nn.Module):
    """A patch embedding and four stages of Swin blocks."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        width, resolution = config.swin_width, config.image_size // 2 // PATCH_SIZE
        self.patch_embed = nn.ModuleDict(
            {"proj": nn.Conv2d(3, width, PATCH_SIZE, PATCH_SIZE), "norm": nn.LayerNorm(width)}
        )
        self.layers = nn.ModuleList()
        for stage, depth in enumerate(config.swin_depths):
            blocks = nn.Sequential(
                *(SwinBlock(config, stage, resolution >> stage, shifted=index % 2 == 1) for index in range(depth))
            )
            downsample = PatchMerging(width << stage) if stage < 3 else nn.Identity()
            self.layers.append(nn.Sequential(OrderedDict(blocks=blocks, downsample=downsample)))
        self.norm = nn.LayerNorm(8 * width)

    def forward(self, image: Tensor) -> list[Tensor]:
        """Return the inputs of the four stages and the final output, all as [batch, tokens, channels]."""
        token_maps = [self.patch_embed["norm"](self.patch_embed["proj"](image).permute(0, 2, 3, 1))]
        for stage in self.layers:
            token_maps.append(stage(token_maps[-1]))
        return [tokens.flatten(1, 2) for tokens in (*token_maps[:-1], self.norm(token_maps[-1]))]
