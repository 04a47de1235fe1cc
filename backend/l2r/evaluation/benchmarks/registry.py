"""The benchmark of every engine, in the order in which they run."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import MappingProxyType

import torch

from .engines import benchmark_engine
from .lite2relight import benchmark_lite2relight
from .measurement import BenchmarkResult

BENCHMARKS: Mapping[str, Callable[[torch.device], Iterator[BenchmarkResult]]] = MappingProxyType(
    {
        "lite2relight": benchmark_lite2relight,
        "ot3": partial(benchmark_engine, "ot3"),
        "mesh": partial(benchmark_engine, "mesh"),
    }
)
