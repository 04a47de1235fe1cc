"""The Hiera-tiny backbone (Ryali et al. 2023): a hierarchical vision transformer with windowed attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..attention import attend_heads
from .layers import LAYER_NORM_EPSILON, Perceptron

STAGE_WIDTHS = (96, 192, 384, 768)
_STAGE_WINDOW_SIZES = (8, 4, 14, 7)  # tokens
_BLOCK_STAGES = (0, 1, 1, 2, 2, 2, 2, 2, 2, 2, 3, 3)
_GLOBAL_ATTENTION_BLOCKS = (5, 7, 9)
_HEAD_WIDTH = 96
_POSITION_GRID_SIZE = 7


def _pool_tokens(tokens: Tensor) -> Tensor:
    """Halve the height and width of `tokens` [batch, height, width, channels] by max pooling."""
    return functional.max_pool2d(tokens.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)


class _Block(nn.Module):
    """A transformer block. One that widens the tokens also pools them. A `window_size` of 0 is global attention."""

    def __init__(self, input_width: int, width: int, window_size: int) -> None:
        super().__init__()
        self.window_size, self.head_count = window_size, width // _HEAD_WIDTH
        self.layer_norm1 = nn.LayerNorm(input_width, LAYER_NORM_EPSILON)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(input_width, 3 * width), "proj": nn.Linear(width, width)})
        self.layer_norm2 = nn.LayerNorm(width, LAYER_NORM_EPSILON)
        self.mlp = Perceptron((width, 4 * width, width), functional.gelu)
        self.proj = nn.Linear(input_width, width) if input_width != width else None

    def forward(self, tokens: Tensor) -> Tensor:
        """Transform `tokens` [1, height, width, channels]."""
        normalised = self.layer_norm1(tokens)
        shortcut = tokens if self.proj is None else _pool_tokens(self.proj(normalised))
        attended = self._attend_windows(normalised)[:, : shortcut.shape[1], : shortcut.shape[2]]
        tokens = shortcut + self.attn["proj"](attended)
        output: Tensor = tokens + self.mlp(self.layer_norm2(tokens))
        return output

    def _attend_windows(self, tokens: Tensor) -> Tensor:
        """Attend inside every window. The result includes the zero padding that completes the last windows."""
        _, height, width, channel_count = tokens.shape
        window_height, window_width = self.window_size or height, self.window_size or width
        padded = functional.pad(tokens, (0, 0, 0, -width % window_width, 0, -height % window_height))
        grid = padded.view(-1, window_height, padded.shape[2] // window_width, window_width, channel_count)
        windows = grid.transpose(1, 2).flatten(0, 1)
        queries, keys, values = self.attn["qkv"](windows).chunk(3, -1)
        if self.proj is not None:
            queries = _pool_tokens(queries)
        attended = attend_heads(queries.flatten(1, 2), keys.flatten(1, 2), values.flatten(1, 2), self.head_count)
        rows = attended.view(grid.shape[0], grid.shape[2], *queries.shape[1:]).transpose(1, 2)
        return rows.flatten(2, 3).flatten(0, 1)[None]


class Hiera(nn.Module):
    """Extracts a feature pyramid at strides 4, 8, 16 and 32."""

    def __init__(self) -> None:
        super().__init__()
        width = STAGE_WIDTHS[0]
        self.patch_embed = nn.ModuleDict({"projection": nn.Conv2d(3, width, 7, stride=4, padding=3)})
        self.pos_embed = nn.Parameter(torch.empty(1, width, _POSITION_GRID_SIZE, _POSITION_GRID_SIZE))
        self.pos_embed_window = nn.Parameter(torch.empty(1, width, _STAGE_WINDOW_SIZES[0], _STAGE_WINDOW_SIZES[0]))
        self.blocks = nn.ModuleList()
        for index, stage in enumerate(_BLOCK_STAGES):
            input_stage = _BLOCK_STAGES[max(index - 1, 0)]  # a pooling block has the previous stage's windows
            window_size = 0 if index in _GLOBAL_ATTENTION_BLOCKS else _STAGE_WINDOW_SIZES[input_stage]
            self.blocks.append(_Block(STAGE_WIDTHS[input_stage], STAGE_WIDTHS[stage], window_size))

    def forward(self, image: Tensor) -> list[Tensor]:
        """Return the four maps [1, channels, height, width], finest first, of a normalised `image` [1, 3, ...]."""
        patches = self.patch_embed["projection"](image)
        window_counts = [length // _STAGE_WINDOW_SIZES[0] for length in patches.shape[2:]]
        positions = functional.interpolate(self.pos_embed, patches.shape[2:], mode="bicubic")
        tokens = (patches + positions + self.pos_embed_window.tile(window_counts)).permute(0, 2, 3, 1)
        stage_outputs = {}
        for stage, block in zip(_BLOCK_STAGES, self.blocks, strict=True):
            stage_outputs[stage] = tokens = block(tokens)
        return [output.permute(0, 3, 1, 2) for output in stage_outputs.values()]
