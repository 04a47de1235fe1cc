"""The radiance field: tri-plane features and the MLP that decodes them to density and colour."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from .config import Config


class TriplaneDecoder(nn.Module):
    """The parameters of the two-layer decoder, stored with unit variance. `TriplaneField` evaluates it."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        channels, width = config.plane_channels, config.decoder_width
        self.first, self.second = nn.Linear(channels, width), nn.Linear(width, 1 + channels)
        for layer in (self.first, self.second):
            nn.init.normal_(layer.weight)


class TriplaneField:
    """One set of tri-planes [3 * channels, size, size], prepared for sampling in the cube from -0.5 to 0.5.

    `use_gather` selects a sampler that is several times faster than `grid_sample` on a CPU, with the same values.
    """

    def __init__(self, planes: Tensor, decoder: TriplaneDecoder, use_gather: bool) -> None:
        xy_plane, xz_plane, zx_plane = planes.chunk(3)
        channels = len(xy_plane)
        # The third plane has the axes of the second, transposed, so one lookup serves both.
        self._planes, self._size = torch.stack([xy_plane, xz_plane + zx_plane.mT]), planes.shape[-1]
        self._texel_table = None
        if use_gather:
            padded_planes = functional.pad(self._planes.permute(0, 2, 3, 1), (0, 0, 1, 2, 1, 2))
            self._texel_table = padded_planes.reshape(-1, channels)
        # The division by 3 turns the sum over the planes into their mean.
        self._hidden_weight = (decoder.first.weight / (3 * math.sqrt(channels))).T
        self._hidden_bias = decoder.first.bias
        self._output_weight = decoder.second.weight / math.sqrt(decoder.second.in_features)
        self._output_bias = decoder.second.bias

    def compute_hidden_features(self, points: Tensor) -> Tensor:
        """Return the decoder's hidden layer [count, width] at world-space `points` [3, count]."""
        table = self._texel_table
        features = self._sample_planes(points) if table is None else self._gather_texels(points, table)
        return functional.softplus(torch.addmm(self._hidden_bias, features, self._hidden_weight))

    def decode_density(self, hidden_features: Tensor) -> Tensor:
        """Return the density [count] before its softplus activation."""
        # Not addmv, which returns a scalar when hidden_features has no rows.
        return hidden_features @ self._output_weight[0] + self._output_bias[0]

    def decode_colour(self, hidden_features: Tensor) -> Tensor:
        """Return colour features [count, channels] in 0..1. `VolumeRenderer` widens that range after compositing."""
        return torch.addmm(self._output_bias[1:], hidden_features, self._output_weight[1:].T).sigmoid_()

    def _sample_planes(self, points: Tensor) -> Tensor:
        uvs = 2 * torch.stack([points[:1].expand(2, -1), points[1:]], -1)
        return functional.grid_sample(self._planes, uvs[:, None], align_corners=False).sum(0)[:, 0].T

    def _gather_texels(self, points: Tensor, texel_table: Tensor) -> Tensor:
        """Interpolate both planes bilinearly, as one weighted sum of eight rows of the zero-padded `texel_table`."""
        stride = self._size + 3
        coordinates = (points * self._size).add_((self._size + 1) / 2).nan_to_num_(0).clamp_(0, self._size + 1)
        lower_corner = coordinates.floor()
        upper_weight = coordinates.sub_(lower_corner)
        axis_weights = 1 - upper_weight, upper_weight
        weights = torch.stack(
            [row[axis] * column[0] for axis in (1, 2) for row in axis_weights for column in axis_weights], 1
        )
        corner_indices = torch.add(lower_corner[:1], lower_corner[1:], alpha=stride).int()
        offsets = 0, 1, stride, stride + 1
        indices = torch.stack(
            [corner_indices[plane] + (plane * stride**2 + offset) for plane in (0, 1) for offset in offsets], 1
        )
        return functional.embedding_bag(indices, texel_table, per_sample_weights=weights, mode="sum")
