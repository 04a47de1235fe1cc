"""Device-specific acceleration: reduced precision and CUDA graphs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

TensorFunction = Callable[..., Sequence[Tensor]]

_MIN_FLOAT16_CAPABILITY = (7, 0)  # Volta, the first architecture with tensor cores


def select_fast_dtype(device: torch.device) -> torch.dtype:
    """Return the narrowest dtype in which `device` convolves faster than in float32, or float32 if there is none."""
    if device.type == "cuda":
        return torch.float16 if torch.cuda.get_device_capability(device) >= _MIN_FLOAT16_CAPABILITY else torch.float32
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


class _CapturedGraph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    static_inputs: list[Tensor]
    static_outputs: Sequence[Tensor]


class CudaGraphCache:
    """Runs functions of fixed input shapes as CUDA graphs, which saves the launches of hundreds of small kernels."""

    def __init__(self) -> None:
        self._graphs: dict[object, _CapturedGraph] = {}
        self._warmed_up_keys: set[object] = set()
        self._capture_stream: torch.cuda.Stream | None = None

    def run_step(self, step: TensorFunction, *inputs: Tensor) -> Sequence[Tensor]:
        """Return `step(*inputs)`: eagerly at first, then by capturing a graph, and from then on by replaying it.

        `step` must take and return only tensors, and must never read one on the host. Graphs are keyed by the name
        of `step` and by the shapes and dtypes of `inputs`.
        """
        key = step.__name__, *((tensor.shape, tensor.dtype) for tensor in inputs)
        if key not in self._warmed_up_keys:  # the first call initialises cuDNN and cuBLAS, and may be the only one
            self._warmed_up_keys.add(key)
            return step(*inputs)
        with torch.cuda.device(inputs[0].device):
            if key not in self._graphs:
                self._graphs[key] = self._capture_graph(step, inputs)
            graph, static_inputs, static_outputs = self._graphs[key]
            for static_input, tensor in zip(static_inputs, inputs, strict=True):
                static_input.copy_(tensor)
            graph.replay()
            return [output.clone() for output in static_outputs]

    def _capture_graph(self, step: TensorFunction, inputs: Sequence[Tensor]) -> _CapturedGraph:
        # Graphs run one at a time and their outputs are copied out, so all can use one memory pool.
        pool = next((captured.graph.pool() for captured in self._graphs.values()), None)
        # The allocator reuses a block only on the stream that freed it, so one pool needs one capture stream.
        self._capture_stream = self._capture_stream or torch.cuda.Stream()  # type: ignore[no-untyped-call]
        graph, static_inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        with torch.cuda.graph(graph, pool=pool, stream=self._capture_stream):
            static_outputs = step(*static_inputs)
        return _CapturedGraph(graph, static_inputs, static_outputs)
