"""Construction of a network directly on the tensors of its checkpoint."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class _SkipInitialisation(TorchFunctionMode):
    """Disables `torch.nn.init`, whose kernels for the meta device take seconds to import."""

    def __torch_function__(
        self, func: Any, types: Any, args: Iterable[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        return None if getattr(func, "__module__", None) == nn.init.__name__ else func(*args, **(kwargs or {}))


def build_frozen_network[Network: nn.Module](
    construct: Callable[[], Network], tensors: Mapping[str, Tensor]
) -> Network:
    """Return `construct()` for inference, holding `tensors` without a copy. Tensors that it lacks are ignored."""
    with torch.device("meta"), _SkipInitialisation():
        network = construct()
    network.load_state_dict({name: tensors[name] for name in network.state_dict()}, assign=True)
    return network.eval().requires_grad_(False)
