"""Lite2Relight's speed, and its parity with the authors' implementation. Synthetic weights avoid any download."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from l2r_models.lite2relight import Lite2Relight

from ...core.devices import copy_to_host
from ...engines.lite2relight.release_manifest import REFERENCE_DIRECTORY
from ...engines.lite2relight.synthetic_weights import generate_synthetic_weights, load_reference_inputs
from .measurement import BenchmarkResult, describe_peak_memory, measure_seconds

# The authors' implementation on two cores with bfloat16, and the calibration convolution on the same machine.
_AUTHORS_SECONDS = MappingProxyType({"lift": 14.6, "relit frame": 17.3, "new view": 4.8})
_AUTHORS_CALIBRATION_SECONDS = 0.197
_CALIBRATION_SHAPES = (1, 256, 256, 256), (256, 256, 3, 3)  # input and kernel
_GPU_FRAMES_PER_RUN = 32
_SHORT_DURATION_SECONDS = 0.1  # below which more decimals are shown
_EXACT_RMS_TOLERANCE, _DEFAULT_RMS_TOLERANCE = 0.001, 0.005
_GOLDEN_STRIDE = 3  # the authors' image is stored at every third pixel


def benchmark_lite2relight(device: torch.device) -> Iterator[BenchmarkResult]:
    """Time the networks, and compare their images with the authors' and with exact mode."""
    model, inputs = Lite2Relight.from_tensors(generate_synthetic_weights(), device), load_reference_inputs()
    yield from _benchmark_speed(model, inputs, device)
    yield from _check_parity(model, inputs)


def _benchmark_speed(model: Lite2Relight, inputs: Mapping[str, Any], device: torch.device) -> Iterator[BenchmarkResult]:
    lift_inputs, light_map = (inputs["portrait"], inputs["matte"], inputs["camera"]), inputs["env"]
    frame_count = 1 if device.type == "cpu" else _GPU_FRAMES_PER_RUN
    cameras = [inputs["novel_cameras"][0]] * frame_count
    subject = model.lift(*lift_inputs)
    relit_subject = model.relight(subject, light_map)

    def render_relit_frames() -> None:
        _download_images(model.render(model.relight(subject, light_map)).image for _ in range(frame_count))

    def render_novel_views() -> None:
        _download_images(view.image for view in model.render_views(relit_subject, cameras))

    durations = {
        "lift": measure_seconds(lambda: model.lift(*lift_inputs), device),
        "relit frame": measure_seconds(render_relit_frames, device) / frame_count,
        "new view": measure_seconds(render_novel_views, device) / frame_count,
    }
    yield BenchmarkResult("precision", str(model.precision).removeprefix("torch."))
    peak_memory = describe_peak_memory(device)  # before the calibration allocates
    calibration_seconds = _measure_calibration_seconds() if device.type == "cpu" else None
    if calibration_seconds:
        yield BenchmarkResult("calibration convolution", f"{calibration_seconds:.3f} s")
    for name, seconds in durations.items():
        if calibration_seconds:
            authors_seconds = _AUTHORS_SECONDS[name] * calibration_seconds / _AUTHORS_CALIBRATION_SECONDS
            comparison = f"{authors_seconds / seconds:.1f} times the authors' speed"
        else:
            comparison = f"{1 / seconds:.0f} a second"
        decimal_count = 4 if seconds < _SHORT_DURATION_SECONDS else 2
        yield BenchmarkResult(name, f"{seconds:.{decimal_count}f} s, {comparison}")
    yield BenchmarkResult("peak memory", peak_memory)


def _check_parity(model: Lite2Relight, inputs: Mapping[str, Any]) -> Iterator[BenchmarkResult]:
    """Leave `model` in exact mode."""
    default_frame, default_view = _render_parity_images(model, inputs)
    model.configure_inference(exact=True)
    exact_frame, exact_view = _render_parity_images(model, inputs)
    golden_view = torch.from_numpy(np.load(REFERENCE_DIRECTORY / "novel_a.npz")["image"])
    stored_pixels = np.s_[:, ::_GOLDEN_STRIDE, ::_GOLDEN_STRIDE]
    for name, difference, tolerance in (
        ("exact new view against the authors'", exact_view[stored_pixels] - golden_view, _EXACT_RMS_TOLERANCE),
        ("default new view against the authors'", default_view[stored_pixels] - golden_view, _DEFAULT_RMS_TOLERANCE),
        ("default relit frame against exact", default_frame - exact_frame, _DEFAULT_RMS_TOLERANCE),
    ):
        rms_error = float(difference.square().mean().sqrt())
        is_within_tolerance = rms_error <= tolerance  # False for NaN
        yield BenchmarkResult(name, f"{rms_error:.2g} RMS (at most {tolerance})", failed=not is_within_tolerance)


def _render_parity_images(model: Lite2Relight, inputs: Mapping[str, Any]) -> list[Tensor]:
    """Return the relit source view and a novel view, both [3, height, width] on the CPU."""
    relit_subject = model.relight(model.lift(inputs["portrait"], inputs["matte"], inputs["camera"]), inputs["env"])
    return [view.image.cpu() for view in model.render_views(relit_subject, [None, inputs["novel_cameras"][0]])]


def _download_images(images: Iterator[Tensor]) -> None:
    for _ in copy_to_host((image, None) for image in images):
        pass


def _measure_calibration_seconds() -> float:
    """Return the best time of a float32 channels-last convolution, which scales the authors' times to this CPU."""
    image, kernel = (torch.randn(shape).to(memory_format=torch.channels_last) for shape in _CALIBRATION_SHAPES)
    return measure_seconds(lambda: torch.conv2d(image, kernel, padding=1), image.device, min)
