"""Timing and memory measurement."""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

if sys.platform != "win32":
    import resource

_BYTES_PER_GIBIBYTE = 2**30


@dataclass(frozen=True)
class BenchmarkResult:
    """One line of the report. `value` includes its unit, and only a parity check can fail."""

    name: str
    value: str
    failed: bool = False


def measure_seconds(
    function: Callable[[], object],
    device: torch.device,
    aggregate: Callable[[list[float]], float] = statistics.median,
    run_count: int = 5,
) -> float:
    """Return the aggregate wall time of `run_count` calls, after warm-up calls that fill caches and capture graphs."""
    warm_up_count = 2 if device.type == "cuda" else 1
    durations = []
    for _ in range(warm_up_count + run_count):
        start_time = time.perf_counter()
        function()
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        durations.append(time.perf_counter() - start_time)
    return aggregate(durations[-run_count:])


def describe_peak_memory(device: torch.device) -> str:
    """Return the peak reserved memory of a CUDA device, or else the process's peak resident set size."""
    if device.type == "cuda":
        return f"{torch.cuda.max_memory_reserved(device) / _BYTES_PER_GIBIBYTE:.2f} GiB on the GPU"
    if sys.platform == "win32":
        return "not measured on Windows"
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
    return f"{peak_bytes / _BYTES_PER_GIBIBYTE:.2f} GiB"
