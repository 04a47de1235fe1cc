"""Muon (Jordan et al. 2024) in float32.

`torch.optim.Muon` orthogonalises in bfloat16, which on a CPU without that type costs a third of this network's step.
"""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _WEIGHT_DECAY = 0.95, 0.03
_NEWTON_SCHULZ_COEFFICIENTS, _NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5
_UPDATE_RMS = 0.2  # that of AdamW


class Float32Muon(torch.optim.Optimizer):
    """Updates matrices that have no more rows than columns with their orthogonalised Nesterov momentum."""

    def __init__(self, parameter_groups: list[dict[str, Any]]) -> None:
        super().__init__(parameter_groups, {})

    def step(self, closure: Any = None) -> Any:
        """Evaluate `closure`, update the parameters, and return the loss."""
        loss = closure() if closure else None
        for group in self.param_groups:
            for parameter in group["params"]:
                momentum = self.state[parameter].setdefault("momentum", torch.zeros_like(parameter))
                momentum.lerp_(parameter.grad, 1 - _MOMENTUM)
                update = _orthogonalise_matrix(parameter.grad.lerp(momentum, _MOMENTUM))
                parameter.data.mul_(1 - group["lr"] * _WEIGHT_DECAY)
                parameter.data.sub_(update, alpha=group["lr"] * _UPDATE_RMS * parameter.shape[1] ** 0.5)
        return loss


def _orthogonalise_matrix(matrix: Tensor) -> Tensor:
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
