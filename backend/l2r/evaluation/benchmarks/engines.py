"""The speed of an engine whose weights ship with L2R, measured through the public API."""

import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import count

import torch
from PIL import Image

from ...engines.registry import lift
from ...io.model_files import SAMPLE_PHOTO_PATH
from ...io.result_cache import bypass_cache
from ...light_estimation.reference import Reference
from ...scene.camera import Camera, Window
from ...scene.equirectangular import compute_map_directions
from ...scene.light import Light
from .measurement import BenchmarkResult, describe_peak_memory, measure_seconds

_SMALL_SIDE_PIXELS, _LARGE_SIDE_PIXELS = 512, 4900
_FULL_HD_SIZE = 1920, 1080
_SMALL_RUN_COUNT = 9
# The light is a uniform sky with a small sun.
_MAP_HEIGHT = 128  # texels
_SKY_RADIANCE, _SUN_RADIANCE = 0.2, 500
_SUN_DIRECTION, _SUN_MIN_COSINE = (0.6, -0.64, 0.48), 0.999
# Every run changes the light's rotation or the camera's yaw, so that no cache serves it.
_NOVEL_VIEW_YAW_DEGREES, _YAW_STEPS_PER_DEGREE = 20, 10


def benchmark_engine(engine: str, device: torch.device) -> Iterator[BenchmarkResult]:
    """Time lifting, relighting and a novel view, for a small and a large photo."""
    small_size = _SMALL_SIDE_PIXELS, _SMALL_SIDE_PIXELS
    yield from _benchmark_photo_size(engine, device, "512 px", _SMALL_SIDE_PIXELS, small_size, _SMALL_RUN_COUNT)
    yield from _benchmark_photo_size(engine, device, "24 megapixels", _LARGE_SIDE_PIXELS, _FULL_HD_SIZE, 1)
    if engine == "mesh":
        with bypass_cache():
            seconds = measure_seconds(
                lambda: Reference.read(SAMPLE_PHOTO_PATH, device=device).light, device, run_count=1
            )
        yield _format_milliseconds("Match Lighting", seconds)
    yield BenchmarkResult("peak memory so far", describe_peak_memory(device))


def _benchmark_photo_size(
    engine: str, device: torch.device, label: str, side_pixels: int, view_size: tuple[int, int], run_count: int
) -> Iterator[BenchmarkResult]:
    is_sun = (compute_map_directions(_MAP_HEIGHT) @ _SUN_DIRECTION > _SUN_MIN_COSINE)[..., None]
    light = Light.from_array(_SKY_RADIANCE + _SUN_RADIANCE * is_sun)
    photo, run_indices = Image.open(SAMPLE_PHOTO_PATH).resize((side_pixels, side_pixels)), count()

    portrait = lift(photo, engine, device=device)  # loads the networks, and fills the cache
    for name, context in ("lift", bypass_cache()), ("cached lift", nullcontext()):
        with context:
            start_time = time.perf_counter()
            lift(photo, engine, device=device)
        yield _format_milliseconds(f"{name}, {label}", time.perf_counter() - start_time)

    seconds = measure_seconds(lambda: portrait.render(light.rotated(next(run_indices))), device, run_count=run_count)
    yield _format_milliseconds(f"new light, {label}", seconds)

    if portrait.max_yaw:
        (left, right, bottom, top), (width, height) = portrait.window, view_size
        margin = (top - bottom) * (width / height - 1) / 2
        camera = Camera(window=Window(left - margin, right + margin, bottom, top), size=view_size)
        yaws = (_NOVEL_VIEW_YAW_DEGREES + run_index / _YAW_STEPS_PER_DEGREE for run_index in run_indices)
        seconds = measure_seconds(lambda: portrait.render(light, replace(camera, yaw=next(yaws))), device)
        yield _format_milliseconds(f"new view, {width} x {height}", seconds)


def _format_milliseconds(name: str, seconds: float) -> BenchmarkResult:
    return BenchmarkResult(name, f"{1000 * seconds:.0f} ms")
