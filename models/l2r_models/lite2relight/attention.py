"""The cross-attention block of the encoder and of AFA."""

from torch import Tensor, nn
from torch.nn import functional


def normalise_tokens(tokens: Tensor) -> Tensor:
    """Apply layer normalisation, without affine parameters, over the last axis."""
    return functional.layer_norm(tokens, tokens.shape[-1:])


class CrossAttention(nn.Module):
    """Multi-head cross-attention and a feed-forward network, both with residual connections."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.multihead_attn = nn.MultiheadAttention(width, head_count, batch_first=True)
        self.linear1, self.linear2 = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, queries: Tensor, memory: Tensor) -> Tensor:
        """Return `queries` [batch, tokens, width] updated from `memory` [batch, memory tokens, width]."""
        attended = normalise_tokens(queries + self.multihead_attn(queries, memory, memory, need_weights=False)[0])
        output: Tensor = attended + self.linear2(self.linear1(attended).relu())
        return output
