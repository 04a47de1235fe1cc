"""Layers that SAM's encoder and decoder have in common."""

from collections.abc import Callable

from torch import Tensor, nn

LAYER_NORM_EPSILON = 1e-6


class Perceptron(nn.Module):
    """A multilayer perceptron with `widths` (input, hidden, output), and `extra_layer_count` more hidden layers."""

    def __init__(
        self, widths: tuple[int, int, int], activation: Callable[[Tensor], Tensor], extra_layer_count: int = 0
    ) -> None:
        super().__init__()
        input_width, hidden_width, output_width = widths
        self.activation = activation
        self.proj_in, self.proj_out = nn.Linear(input_width, hidden_width), nn.Linear(hidden_width, output_width)
        self.layers = nn.ModuleList(nn.Linear(hidden_width, hidden_width) for _ in range(extra_layer_count))

    def forward(self, tokens: Tensor) -> Tensor:
        for layer in (self.proj_in, *self.layers):
            tokens = self.activation(layer(tokens))
        output: Tensor = self.proj_out(tokens)
        return output


class ChannelNorm(nn.LayerNorm):
    """Layer normalisation over the channels of [batch, channels, height, width]."""

    def __init__(self, channel_count: int) -> None:
        super().__init__(channel_count, LAYER_NORM_EPSILON)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
