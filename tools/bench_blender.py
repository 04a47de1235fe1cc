"""Benchmark the add-on in Blender's module: the live preview, Relight, clicks, and a long bake with its memory use.

Run by `python3 dev.py bench [FRAMES]`. The module draws no viewport, so Blender's own drawing is not timed, but the
decoding of every image is. Memory is measured on Linux only.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from demo import build_demo_scene, install_addon

DEFAULT_FRAME_COUNT = 100
PREVIEW_DURATION_SECONDS = 4
CHANGE_INTERVAL_SECONDS = 1 / 60
EVENT_LOOP_INTERVAL_SECONDS = 0.001
BAKE_POLL_INTERVAL_SECONDS = 0.002
PICKING_PHOTO_SIZE = 1024  # pixels
CLICKS = (
    ("A click adds the helmet", (0.8, 0.85), False),
    ("A click adds the flag", (0.05, 0.2), False),
    ("A click removes a patch", (0.32, 0.75), True),
)

# Prints the mean seconds per frame of 50 views, after one for warm-up.
ENGINE_BENCHMARK_SCRIPT = """
import sys, time, l2r, l2r_models.allocator
l2r_models.allocator.reuse_freed_memory()
portrait, light, size = l2r.lift(sys.argv[1], "mesh"), l2r.Light.from_hdri(sys.argv[2]), tuple(map(int, sys.argv[3:]))
for yaw in range(-26, 25):
    portrait.render(light, l2r.Camera(yaw + 0.5, window=portrait.bounds, size=size))
    if yaw == -26:
        start_time = time.perf_counter()
print((time.perf_counter() - start_time) / 50)
"""


def print_result(name: str, value: str) -> None:
    """Print one row of the table."""
    print(f"{name:28}{value}")


def benchmark_relight(bpy: Any, name: str) -> None:
    """Time one Relight."""
    start_time = time.perf_counter()
    bpy.ops.l2r.relight()
    print_result(name, f"{time.perf_counter() - start_time:.2f} s")


def wait_for_preview(bpy: Any, addon: Any) -> None:
    """Run the preview's timer until no draft or refinement is pending."""
    live_preview = addon.handlers.live_preview
    live_preview.advance_preview()
    while live_preview.is_preview_busy():
        time.sleep(live_preview.advance_preview())
        bpy.context.view_layer.update()


def benchmark_preview(bpy: Any, addon: Any, name: str, change_scene: Callable[[float], None]) -> None:
    """Call `change_scene` with the time, 60 times a second, and run the preview's timer as Blender would."""
    plane = addon.datablocks.parts.find_part(bpy.context.object, "plane")
    node = addon.datablocks.plane_layers.find_colour_node(plane)
    start_time = timer_due_time = time.perf_counter()
    last_change_time, digests = 0.0, [""]
    timer_durations: list[float] = []
    while (now := time.perf_counter()) < start_time + PREVIEW_DURATION_SECONDS:
        if now > last_change_time + CHANGE_INTERVAL_SECONDS:
            change_scene(last_change_time := now)
            bpy.context.view_layer.update()
        if (now := time.perf_counter()) >= timer_due_time:
            timer_due_time = addon.handlers.live_preview.advance_preview() + time.perf_counter()
            digest = str(node.image["l2r_stamps"].to_dict())
            if digest != digests[-1] and node.image.size[0]:  # reading the size decodes the image
                digests.append(digest)
            timer_durations.append(time.perf_counter() - now)
        time.sleep(EVENT_LOOP_INTERVAL_SECONDS)
    update_count = len(digests) - 2  # without the sentinel and the initial image
    print_result(
        name,
        f"{update_count / PREVIEW_DURATION_SECONDS:.0f} updates a second, "
        f"{1000 * sum(timer_durations) / update_count:.1f} ms of the main thread per update, "
        f"{1000 * np.quantile(timer_durations, 0.99):.1f} ms per timer call (99th percentile)",
    )
    wait_for_preview(bpy, addon)


def wait_for_matte(bpy: Any, addon: Any, matte_preview: Any) -> None:
    """Run the matte preview's timer until it has new pixels."""
    pixels = matte_preview.pixels
    bpy.context.view_layer.update()
    while matte_preview.pixels is pixels:
        interval_seconds = addon.handlers.matte_updates.advance_matte_preview()
        time.sleep(interval_seconds * (matte_preview.pixels is pixels))


def benchmark_picking(bpy: Any, addon: Any) -> None:
    """Time Pick Objects on the sample photo at one megapixel, from a click to the corrected matte."""
    portrait, matte_preview = bpy.context.object, addon.utils.state.get_state(addon.pipeline.matte_preview.MattePreview)
    original_image, image = portrait.l2r.image, portrait.l2r.image.copy()
    image.scale(PICKING_PHOTO_SIZE, PICKING_PHOTO_SIZE)
    portrait.l2r.image = image
    matte_preview.set_portrait(portrait, is_picking=True)
    wait_for_matte(bpy, addon, matte_preview)
    for name, position, is_removal in CLICKS:
        start_time = time.perf_counter()
        bpy.ops.l2r.correct_matte(position=position, remove=is_removal)
        wait_for_matte(bpy, addon, matte_preview)
        print_result(name, f"{time.perf_counter() - start_time:.2f} s")
    matte_preview.set_portrait(None)
    portrait.l2r.image = original_image


def read_resident_mebibytes(pid: int) -> float:
    """Return a process's resident set size."""
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def benchmark_bake(bpy: Any, addon: Any, frame_count: int) -> None:
    """Time a bake under the world's light alone, and print the memory in use at 10, 50 and 100% of it."""
    bpy.context.scene.frame_end, bpy.context.object.l2r.scene_light = frame_count, False
    bpy.ops.l2r.add_orbit()
    checkpoints = {f"Frame {frame_count * percentage // 100}" for percentage in (10, 50, 100)}
    start_time = time.perf_counter()
    for step in addon.pipeline.bake.bake_portrait(bpy.context):
        time.sleep(BAKE_POLL_INTERVAL_SECONDS * step.waiting)
        if (checkpoint := step.text.partition(" of")[0]) in checkpoints and sys.platform == "linux":
            checkpoints.remove(checkpoint)
            backend_pid = addon.pipeline.backend_session.connect_backend().process.pid
            blender_size, backend_size = read_resident_mebibytes(os.getpid()), read_resident_mebibytes(backend_pid)
            print_result(checkpoint, f"Blender {blender_size:.0f} MiB, backend {backend_size:.0f} MiB")
    print_result("Bake", f"{(time.perf_counter() - start_time) / frame_count:.3f} s a frame")


def benchmark_engine(bpy: Any) -> None:
    """Time the engine without the add-on, under the same HDRI and at the size of the baked frames."""
    width, height = bpy.data.images.load(str(next(Path(bpy.data.filepath).parent.rglob("frame_*.exr")))).size
    hdri_path = Path(bpy.utils.system_resource("DATAFILES"), "studiolights/world/sunrise.exr")
    arguments = os.environ["L2R_SAMPLE"], hdri_path, str(width), str(height)
    seconds = float(subprocess.check_output([os.environ["L2R_PYTHON"], "-c", ENGINE_BENCHMARK_SCRIPT, *arguments]))
    print_result("The engine alone", f"{seconds:.3f} s a frame of {width} x {height}")


def main(output_directory: Path, frame_count: int) -> None:
    """Run all benchmarks on the demo scene, at 1920 x 1080."""
    bpy = install_addon()
    addon, scene = sys.modules["bl_ext.user_default.l2r"], bpy.context.scene
    build_demo_scene(bpy)
    scene.render.resolution_x, scene.render.resolution_y = 1920, 1080
    bpy.ops.wm.save_as_mainfile(filepath=str(output_directory / "bench.blend"))
    bpy.ops.l2r.add_portrait(filepath=os.environ["L2R_SAMPLE"])
    bpy.ops.l2r.add_orbit()
    bpy.ops.l2r.relight()
    settings = bpy.context.object.l2r
    world_rotation = scene.world.node_tree.nodes["Mapping"].inputs["Rotation"].default_value

    benchmark_relight(bpy, "Relight")
    world_rotation.z = 1
    benchmark_relight(bpy, "Relight with a new probe")
    wait_for_preview(bpy, addon)
    benchmark_preview(bpy, addon, "Turning the world", lambda now: setattr(world_rotation, "z", now % math.tau))
    benchmark_preview(
        bpy, addon, "Moving the camera", lambda now: setattr(scene.camera.location, "x", math.sin(now) / 2)
    )
    benchmark_preview(bpy, addon, "Dragging a slider", lambda now: setattr(settings, "exposure", math.sin(now)))
    benchmark_picking(bpy, addon)
    benchmark_bake(bpy, addon, frame_count)
    benchmark_engine(bpy)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["BLENDER_USER_RESOURCES"] = temporary_directory
        main(Path(temporary_directory), int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_FRAME_COUNT)
        sys.stdout.flush()
    os._exit(0)
