"""Multi-head attention with separate projections, as the SAM 2.1 and DETR checkpoints store it."""

from torch import Tensor, nn
from torch.nn import functional


def attend_heads(queries: Tensor, keys: Tensor, values: Tensor, head_count: int) -> Tensor:
    """Return scaled dot-product attention [batch, queries, width] over projected tokens [batch, tokens, width]."""
    split = [tokens.unflatten(-1, (head_count, -1)).transpose(1, 2) for tokens in (queries, keys, values)]
    return functional.scaled_dot_product_attention(split[0], split[1], split[2]).transpose(1, 2).flatten(2)


class Attention(nn.Module):
    """Attention between tokens of `width` channels, computed at `inner_width` channels."""

    def __init__(self, width: int, inner_width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.q_proj, self.k_proj, self.v_proj = (nn.Linear(width, inner_width) for _ in range(3))
        self.o_proj = nn.Linear(inner_width, width)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        attended = attend_heads(self.q_proj(queries), self.k_proj(keys), self.v_proj(values), self.head_count)
        output: Tensor = self.o_proj(attended)
        return output
