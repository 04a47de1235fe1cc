"""The matting network's loss, over a coarse pass from a mask and a refinement pass from that pass's result."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from l2r_models.matting.features import upsample_bilinear
from l2r_models.matting.network import MattingNetwork, logits_to_alpha

from ..trainer import Batch, Task
from .optimiser import Float32Muon

_COARSE_WEIGHT = 0.6
_ABSOLUTE_WEIGHT, _GRADIENT_WEIGHT = 0.7, 0.5
_LOSS_OFFSET = 0.01


class MattingTask(Task):
    """Trains `network` on `MattingExamples`."""

    learning_rate = 2e-3

    def __init__(self, network: MattingNetwork) -> None:
        super().__init__()
        self.network = network

    def create_optimiser(self, parameter_groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        """Return Muon."""
        return Float32Muon(parameter_groups)

    def losses(self, batch: Batch) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Run the coarse pass on the whole example, and the refinement pass on its centre, of the same size."""
        coarse = self.network(batch["coarse_image"], batch["mask"], False).float()
        prior = upsample_bilinear(logits_to_alpha(coarse.detach()))
        centre = slice(coarse.shape[2] // 2, 3 * coarse.shape[2] // 2)
        image, prior, alpha = (tensor[..., centre, centre] for tensor in (batch["image"], prior, batch["alpha"]))
        refined = self.network(image, prior, True).float()
        terms = {
            "coarse": _COARSE_WEIGHT * _compute_alpha_loss(coarse, functional.avg_pool2d(batch["alpha"], 2)),
            "refined": _compute_alpha_loss(refined, alpha),
        }
        return terms, [(2 * row.detach() - 1).expand_as(image) for row in (image, prior, refined.sigmoid(), alpha)]


def _compute_alpha_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Return the sum of the Kullback-Leibler divergence and the L1 errors of alpha and of its gradient.

    With L1 errors alone, training stalls at the prior, which is exact in most pixels.
    """
    entropy = torch.special.entr(target) + torch.special.entr(1 - target)
    divergence = functional.binary_cross_entropy_with_logits(logits, target, reduction="none") - entropy
    error = logits.sigmoid() - target
    errors = [divergence, _ABSOLUTE_WEIGHT * error.abs()]
    for level_error in (error, functional.avg_pool2d(error, 2)):
        errors += [_GRADIENT_WEIGHT * level_error.diff(dim=axis).abs() for axis in (2, 3)]
    example_losses = torch.stack([term.mean((1, 2, 3)) for term in errors]).sum(0)
    # The root keeps a few ambiguous examples, such as dense hair over its own colour, from dominating the gradient.
    return (example_losses + _LOSS_OFFSET).sqrt().mean()
