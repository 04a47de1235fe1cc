"""The delighter's loss."""

from typing import NamedTuple

import torch
from torch import Tensor

from l2r_models.delighter.base import DelighterBase
from l2r_models.delighter.channels import FACE, PHOTO

from ...reconstruction.appearance.initial_estimate import BLACK_LEVEL
from ..trainer import Batch, MuonTask
from .examples import EXAMPLE_CHANNEL_COUNTS


class _MapLossWeights(NamedTuple):
    """The weight of a map's loss, and those of its gradient and squared errors relative to its L1 error."""

    total: float
    gradient: float
    squared: float


_ALBEDO_WEIGHTS = _MapLossWeights(total=1, gradient=1.5, squared=3)
_NORMAL_WEIGHTS = _MapLossWeights(total=0.6, gradient=0.5, squared=0.5)
_DEPTH_WEIGHTS = _MapLossWeights(total=1.6, gradient=3, squared=0)
_CAST_CHROMA_WEIGHT, _CAST_WEIGHT, _INPAINT_WEIGHT = 0.15, 0.03, 0.004
_SKIN_AREA_EPSILON = 1e-6
_TONE_CURVE_GAIN, _TONE_CURVE_EXPONENT, _MAX_LOG_VALUE = 0.9, 0.45, 6


class DelighterTask(MuonTask):
    """Supervises albedo, normals and depth with the ground truth of DelighterExamples."""

    learning_rate = 1.5e-3

    def __init__(self, network: DelighterBase) -> None:
        super().__init__()
        self.network = network

    def losses(self, batch: Batch) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Return the loss terms, and rows of photos, predicted and target albedo, and predicted and target normals."""
        inputs, albedo, normals, depth, valid_mask, skin = batch["example"].split(EXAMPLE_CHANNEL_COUNTS, 1)
        prediction, weight = self.network(inputs), valid_mask * (1 + inputs[:, FACE, None])

        # One photo leaves the illuminant's colour ambiguous, so the colour cast is penalised apart from the shading.
        target_log_albedo = (albedo + BLACK_LEVEL).log()
        skin_area = skin.sum((2, 3), keepdim=True) + _SKIN_AREA_EPSILON
        cast = ((prediction.log_albedo - target_log_albedo) * skin).sum((2, 3), keepdim=True) / skin_area
        mapped_prediction, mapped_target = _map_tones(prediction.log_albedo - cast), _map_tones(target_log_albedo)
        # The keys are TensorBoard tags, which resumed runs continue.
        terms = {
            "albedo": _compute_map_loss(mapped_prediction - mapped_target, weight, _ALBEDO_WEIGHTS),
            "colour of the light": (
                _CAST_CHROMA_WEIGHT * (cast - cast.mean(1, keepdim=True)).abs().mean()
                + _CAST_WEIGHT * cast.abs().mean()
            ),
            "normals": _compute_map_loss(prediction.normals - normals, weight, _NORMAL_WEIGHTS),
            "depth": _compute_map_loss(prediction.depth - depth, valid_mask, _DEPTH_WEIGHTS),
            "paint": _INPAINT_WEIGHT * (prediction.inpaint_weight * weight).mean() / weight.mean(),
        }
        images = _map_tones(inputs[:, PHOTO]), _map_tones(prediction.log_albedo), mapped_target
        image_rows = [2 * image * valid_mask - 1 for image in images]
        return terms, [*image_rows, prediction.normals * valid_mask, normals * valid_mask]


def _map_tones(log_rgb: Tensor) -> Tensor:
    """Apply an sRGB-like tone curve that maps the face to middle grey and compresses highlights logarithmically."""
    encoded = (_TONE_CURVE_EXPONENT * log_rgb.clamp(max=_MAX_LOG_VALUE)).exp()
    return (_TONE_CURVE_GAIN * encoded).log1p() * _TONE_CURVE_GAIN


def _compute_map_loss(error: Tensor, texel_weight: Tensor, weights: _MapLossWeights) -> Tensor:
    """Return the weighted mean of the L1, squared and gradient terms of `error` [batch, channels, height, width]."""
    absolute_error = error.abs()
    loss = (absolute_error * (1 + weights.squared * absolute_error) * texel_weight).mean()
    for axis in (2, 3):
        edge_weight = torch.minimum(*(texel_weight.narrow(axis, start, error.shape[axis] - 1) for start in (0, 1)))
        loss = loss + weights.gradient * (error.diff(dim=axis).abs() * edge_weight).mean()
    return weights.total * (loss / texel_weight.mean())
