"""The connection to a backend, local or behind a launch command."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import bpy
import numpy as np
import pytest
from scene_helpers import HDRI_DIRECTORY, get_pixels, get_plane_image, set_world_hdri

# Like ssh, it prints a banner and relays bytes. It also records what it is sent.
RELAY = """
import os, subprocess, sys
print("Welcome to gpubox", flush=True)
backend = subprocess.Popen([sys.argv[1], "-m", "l2r", "serve"], stdin=subprocess.PIPE, cwd=os.sep, bufsize=0)
with open(sys.argv[2], "wb", 0) as capture:
    while chunk := os.read(0, 65536):
        capture.write(chunk)
        backend.stdin.write(chunk)
"""


@pytest.fixture(autouse=True)
def reset_launch_command(preferences, backend_process):
    yield
    preferences.launch_command = ""
    backend_process.stop()


@pytest.mark.once
def test_launch_command_receives_images_and_no_paths(preferences, tmp_path, monkeypatch):
    photo = shutil.copy(os.environ["L2R_SAMPLE"], tmp_path / "photo.png")
    bpy.ops.l2r.add_portrait(filepath=str(photo))
    set_world_hdri()
    bpy.ops.l2r.relight()
    expected, capture_path = get_pixels(get_plane_image(bpy.context.object)), tmp_path / "captured requests"
    preferences.launch_command = shlex.join([sys.executable, "-c", RELAY, os.environ["L2R_PYTHON"], str(capture_path)])
    monkeypatch.delenv("L2R_PYTHON")
    bpy.ops.l2r.relight()
    assert np.allclose(get_pixels(get_plane_image(bpy.context.object)), expected, atol=1e-3)
    requests = capture_path.read_bytes()
    assert photo.read_bytes() in requests and not any(
        os.fsencode(directory) in requests for directory in (tmp_path, HDRI_DIRECTORY)
    )

    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"), compress=False)
    assert b"gpubox" not in (tmp_path / "scene.blend").read_bytes()


@pytest.mark.once
def test_failing_launch_command_reports_its_last_error_line(preferences, portrait):
    preferences.launch_command = shlex.join([sys.executable, "-c", "raise SystemExit('Permission denied')"])
    with pytest.raises(RuntimeError, match=r"backend stopped \(Permission denied\)"):
        bpy.ops.l2r.relight()


def build_greeting_command(addon, fields):
    hello = b"".join(addon.protocol.Message("hello", fields=fields).encode())
    return [
        sys.executable,
        "-c",
        f"import sys; sys.stdout.buffer.write({hello!r}); sys.stdout.flush(); sys.stdin.read()",
    ]


@pytest.mark.once
@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        (
            {"protocol": 2, "version": "0.1.0"},
            r"is version 0\.1\.0, but .* update the remote computer: install .*\.whl",
        ),
        ({"release": "0.100.0"}, r"is version 0\.100\.0, but .* update this computer: install the add-on 0\.100\.0"),
        ({"build": "0" * 64}, "another build .* update the remote computer"),
    ],
)
def test_handshake_refuses_another_build_and_names_the_computer_to_update(addon, preferences, fields, expected_message):
    if "build" in fields:
        fields = fields | {"release": Path(os.environ["L2R_ZIP"]).stem.removeprefix("l2r-")}
    preferences.launch_command = shlex.join(build_greeting_command(addon, fields))
    for _ in range(2):  # a refused backend is not reused
        with pytest.raises(RuntimeError, match=expected_message):
            bpy.ops.l2r.list_devices()
