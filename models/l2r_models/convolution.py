"""The convolution layer of the delighter and OT3."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Convolution(nn.Module):
    """A 2D convolution whose weight and bias are stored as matrices, so that Muon can train both.

    The weight is initialised with a standard deviation of `gain` / sqrt(fan-in).
    """

    def __init__(
        self, input_channels: int, output_channels: int, kernel_size: int = 3, stride: int = 1, gain: float = 1
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, stride
        fan_in = input_channels * kernel_size * kernel_size
        self.weight = nn.Parameter(torch.randn(output_channels, fan_in) * gain / fan_in**0.5)
        self.bias = nn.Parameter(torch.zeros(1, output_channels))

    def forward(self, features: Tensor) -> Tensor:
        """Convolve `features` [batch, channels, height, width]; with a `kernel_size` of 1, also [batch, channels]."""
        if features.ndim == 2:
            return functional.linear(features, self.weight, self.bias[0])
        kernel = self.weight.view(len(self.weight), self.kernel_size, self.kernel_size, -1).permute(0, 3, 1, 2)
        return functional.conv2d(features, kernel, self.bias[0], self.stride, (self.kernel_size - self.stride) // 2)
