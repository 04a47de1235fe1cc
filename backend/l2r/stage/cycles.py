"""The client of the Cycles worker, a child process whose Python has the bpy module."""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError, SetupError
from ..core.types import Array
from ..io.hdr import read_exr_layers
from ..protocol import Channel, Message, build_worker_script
from ..scene.camera import Camera
from .dataset import View
from .denoising import denoise_view

_MAX_LIGHTS_PER_RENDER = 64
_MIN_MATTE = 1e-3  # the divisor's lower bound when unpremultiplying
_MIN_NORMAL_LENGTH = 1e-6
_BACKGROUND_DEPTH_METRES = 1e9  # Cycles writes at least this where a ray hits nothing
_COLOUR_CONFIG_VARIABLES = "OCIO", "BLENDER_OCIO"  # without them, Blender renders in linear Rec. 709
_INTERPRETER_REMEDY = "give --blender an interpreter that can import bpy"

Passes = dict[str, Array]
"""Render passes by name, each [height, width, channels]."""


class CyclesClient:
    """Builds and renders the worker's scene. Use `open_cycles` to create one."""

    def __init__(self, channel: Channel, scratch_directory: Path, log_path: Path) -> None:
        self.scratch_directory = scratch_directory
        self._channel, self._log_path = channel, log_path
        self._responses, self._request_ids = channel.receive_messages(), count(1)

    def reset_scene(self, device: str) -> None:
        """Start an empty scene. `device` is "CPU", or a Cycles compute device type such as "OPTIX"."""
        self._call_worker("reset_scene", device)

    def import_person(self, path: Path, seed: int) -> Array:
        """Import a glTF, FBX or OBJ model, and return its bounding box [2, 3]: the minimum and the maximum corner."""
        return np.array(self._call_worker("import_person", str(path.resolve()), seed))

    def build_person(self, path: Path) -> None:
        """Build a generated person from their .npz file."""
        self._call_worker("build_person", str(path))

    def transform_person(self, matrix: Array) -> None:
        """Apply a world-space transform [4, 4] to the person."""
        self._call_worker("transform_person", matrix.tolist())

    def render_under_world(
        self, camera: Camera, sample_count: int, hdri_path: Path | None = None, rotation_degrees: float = 0
    ) -> View:
        """Render a view whose only image is lit by an HDRI, or by uniform white light."""
        self._call_worker("set_world", hdri_path and str(hdri_path.resolve()), math.radians(rotation_degrees))
        passes = self._render_passes(camera, sample_count, 0)
        return _build_view(camera, passes, passes["Combined"][None, ..., :3])

    def render_olat(
        self, camera: Camera, light_directions: Array, light_angle_degrees: float, sample_count: int
    ) -> View:
        """Render and denoise one-light-at-a-time images for `light_directions` [lights, 3].

        `sample_count` is per light. Light groups separate a power of two of lights from a single render.
        """
        renders: list[Passes] = []
        images: list[Array] = []
        while remaining_count := len(light_directions) - len(images):
            light_count = min(1 << (remaining_count.bit_length() - 1), _MAX_LIGHTS_PER_RENDER)
            directions = light_directions[len(images) :][:light_count]
            self._call_worker("set_sun_lights", directions.tolist(), math.radians(light_angle_degrees))
            renders.append(self._render_passes(camera, light_count * sample_count, len(images)))
            images += [renders[-1][f"Combined_light{index}"][..., :3] for index in range(light_count)]
        return denoise_view(_build_view(camera, renders[0], np.stack(images)))

    def _render_passes(self, camera: Camera, sample_count: int, seed: int) -> Passes:
        assert camera.distance
        assert camera.size
        path, camera_to_world = self.scratch_directory / "render.exr", np.eye(4)
        camera_to_world[:3, :3], camera_to_world[:3, 3] = camera.axes, camera.axes[:, 2] * camera.distance
        framing = camera_to_world.tolist(), camera.distance, camera.window, camera.size[0]
        self._call_worker("render_view", *framing, sample_count, seed, str(path))
        return read_exr_layers(path)

    def _call_worker(self, function_name: str, *arguments: Any) -> Any:
        with suppress(OSError):  # the worker has exited, which is reported below
            self._channel.send_message(Message(function_name, next(self._request_ids), {"arguments": arguments}))
        response = next(self._responses, None)
        if response is None:
            raise SetupError(f"Blender's Python stopped ({self._read_last_log_line()}); {_INTERPRETER_REMEDY}.")
        if response.kind == "error":
            raise InputError(f"Blender failed ({response.fields['message'].rstrip('.')}).")
        return response.fields["value"]

    def _read_last_log_line(self) -> str:
        lines = self._log_path.read_text(encoding="utf-8", errors="replace").strip().splitlines()
        return lines[-1].strip() if lines else "no message"


@contextmanager
def open_cycles(python: str | None = None, device: str = "CPU") -> Iterator[CyclesClient]:
    """Start a worker with an empty scene, and kill it on exit.

    `python` is an interpreter with bpy; it defaults to $L2R_BLENDER_PYTHON, and then to this interpreter.
    """
    python = python or os.environ.get("L2R_BLENDER_PYTHON") or sys.executable
    command = [python, "-X", "utf8", "-c", build_worker_script("stage.in_blender.worker")]
    variables = {name: value for name, value in os.environ.items() if name not in _COLOUR_CONFIG_VARIABLES}
    with tempfile.TemporaryDirectory() as scratch_directory:
        log_path = Path(scratch_directory, "worker.log")
        try:
            with log_path.open("wb") as log:
                process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=variables
                )
        except OSError as error:
            raise SetupError(f"Cannot run {python}; {_INTERPRETER_REMEDY}.") from error
        try:
            assert process.stdin
            assert process.stdout
            client = CyclesClient(Channel(process.stdout.fileno(), process.stdin), Path(scratch_directory), log_path)
            client.reset_scene(device)
            yield client
        finally:
            process.kill()
            process.communicate()


def _build_view(camera: Camera, passes: Passes, images: Array) -> View:
    matte = passes["Combined"][..., 3].clip(0, 1)
    diffuse_colour = passes["DiffCol" if "DiffCol" in passes else "Diffuse Color"]  # renamed in Blender 5
    normals, depth = passes["Normal"] @ camera.axes, passes["Depth"][..., 0]
    normal_lengths = np.maximum(np.linalg.norm(normals, axis=-1, keepdims=True), _MIN_NORMAL_LENGTH)
    return View(
        camera,
        np.nan_to_num(images).clip(0),
        matte,
        albedo=(diffuse_colour / np.maximum(matte, _MIN_MATTE)[..., None]).clip(0, 1),
        normals=(normals / normal_lengths).astype(np.float32),
        depth=np.where(depth < _BACKGROUND_DEPTH_METRES, depth, 0),
    )
