"""An MPS device simulated on the CPU, which enforces the real one's restrictions.

A tensor is "on the device" if its storage is registered. It then reports the device "mps", so the code under test
takes its GPU branches, and every ATen operator that touches it is checked.
"""

from contextlib import contextmanager
from unittest import mock
from weakref import WeakSet

import torch
import torch._dynamo  # dispatch modes import it lazily, which fails while `is_available` is patched
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

MPS, CPU = torch.device("mps"), torch.device("cpu")
CUDA_ANTIALIAS_LIMIT = 94  # the ratio from which CUDA's kernel refuses; enforced here so that CI covers it
DEVICE_STORAGES = WeakSet()  # global, since cached tensors outlive one simulation
HOST_ARGUMENT_OPERATORS = {"copy_", "index", "index_put", "index_put_", "_index_put_impl_"}
METADATA_OPERATORS = {"_has_compatible_shallow_copy_type"}  # Module.to calls it


class DeviceState:
    def __init__(self):
        self.operators = set()

    def contains(self, value):
        with torch._C.DisableTorchFunction():
            return torch.is_tensor(value) and value.untyped_storage() in DEVICE_STORAGES

    def add(self, tensor):
        with torch._C.DisableTorchFunction():
            if tensor.dtype in (torch.float64, torch.complex128):
                raise TypeError(f"MPS does not support {tensor.dtype}")
            DEVICE_STORAGES.add(tensor.untyped_storage())
        return tensor


class Transfers(TorchFunctionMode):
    """Implements the device's attributes, its factories, and copies to and from it."""

    def __init__(self, state):
        super().__init__()
        self.state = state

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords, name = dict(keywords or {}), function.__name__
        on_device = bool(arguments) and self.state.contains(arguments[0])
        if name == "__get__" and on_device:
            attributes = {"device": MPS, "is_cpu": False, "is_mps": True}
            if (attribute := getattr(function.__self__, "__name__", None)) in attributes:
                return attributes[attribute]
        if name in ("numpy", "__array__") and on_device:
            raise TypeError("an MPS tensor cannot be converted to numpy")
        if name in ("to", "cpu"):
            return self.transfer(name, on_device, *arguments, **keywords)
        device = keywords.get("device") or (MPS if name == "new_tensor" and on_device else CPU)
        if torch.device(device).type == "mps" and name not in ("_parse_to", "device"):
            with _disable_current_modes():
                return self.state.add(function(*arguments, **keywords | {"device": CPU}).clone())
        return function(*arguments, **keywords)

    def transfer(self, name, on_device, tensor, *arguments, **keywords):
        copy = keywords.pop("copy", False)
        device, dtype, _, memory_format = torch._C._nn._parse_to(*([CPU] if name == "cpu" else arguments), **keywords)
        if arguments and self.state.contains(arguments[0]):
            device = MPS
        to_device = on_device if device is None else device.type == "mps"
        options = {"dtype": dtype or tensor.dtype, "memory_format": memory_format or torch.preserve_format}
        if to_device == on_device:
            return tensor.to(**options, copy=copy)
        with _disable_current_modes():
            result = tensor.to(**options, copy=True)
        return self.state.add(result) if to_device else result


class Kernels(TorchDispatchMode):
    """Checks each operator that has a device tensor among its inputs, and puts its outputs on the device."""

    def __init__(self, state):
        super().__init__()
        self.state = state

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        with torch._C.DisableTorchFunction():
            result = operator(*arguments, **(keywords or {}))
            inputs = [value for value in tree_leaves((arguments, keywords)) if torch.is_tensor(value)]
            if not any(map(self.state.contains, inputs)):
                return result
            name = operator.overloadpacket.__name__
            self.check_arguments(name, arguments, inputs)
            self.state.operators.add(operator)
            if name != "copy_":
                for output in filter(torch.is_tensor, tree_leaves(result)):
                    self.state.add(output)
            return result

    def check_arguments(self, name, arguments, inputs):
        # Autograd creates some zero gradients without passing through `Transfers`.
        if name not in HOST_ARGUMENT_OPERATORS | METADATA_OPERATORS and torch._C._current_graph_task_id() == -1:
            assert all(self.state.contains(value) or not value.ndim for value in inputs), f"{name} mixes devices"
        if name.startswith("scatter_reduce"):
            assert arguments[0].dtype != torch.int64, "MPS has no 64-bit scatter_reduce"
        if name == "grid_sampler_2d":
            assert arguments[3] != 1, "MPS has no border padding in grid_sample"
        if name in ("_adaptive_avg_pool2d", "_upsample_bilinear2d_aa"):
            sides = list(zip(arguments[0].shape[-2:], arguments[1], strict=True))
            if name == "_adaptive_avg_pool2d":
                assert not any(before % after for before, after in sides), f"MPS cannot pool {sides}"
            else:
                assert all(before < CUDA_ANTIALIAS_LIMIT * after for before, after in sides), f"cannot shrink {sides}"


@contextmanager
def simulate_mps():
    """Yield the set that collects the ATen operators which ran on the device."""
    state = DeviceState()
    with mock.patch("torch.backends.mps.is_available", return_value=True), Transfers(state), Kernels(state):
        yield state.operators
