"""A noisy, slow or deadlocked backend, and the child processes of a killed Blender."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import bpy
import numpy as np
import pytest
from scene_helpers import get_pixels, get_plane_image

pytestmark = pytest.mark.once

# Writes the protocol's magic number to standard output. An exposure of 1 is busy for 7 s, and one of 2 deadlocks.
FAULTY_BACKEND_SCRIPT = """
import os, threading, time
from l2r.cli.main import main
from l2r.server.session import Session

print("a banner", flush=True)
handle_request = Session.handle_request

def handle_request_with_faults(self, request, progress):
    os.write(1, b"\\x89L2R\\r\\n\\x1a\\n printed by a library")
    exposure, start_time = request.fields.get("look", {}).get("exposure"), time.monotonic()
    while exposure == 1 and time.monotonic() < start_time + 7:
        pass
    if exposure == 2:
        threading.Event().wait()
    return handle_request(self, request, progress)

Session.handle_request = handle_request_with_faults
main(["serve"])
"""

RELIGHT_AND_SLEEP_SCRIPT = """
import os, sys, time, bpy, addon_utils
bpy.ops.wm.read_factory_settings()
addon = addon_utils.enable("bl_ext.user_default.l2r")  # as --addons does
bpy.data.objects.remove(bpy.data.objects["Cube"])
bpy.ops.l2r.add_portrait(filepath=os.environ["L2R_SAMPLE"])
bpy.ops.l2r.relight()
owners = addon.client.backend_process.BackendProcess, addon.scene.probe_process.ProbeProcess
print("children", *(addon.utils.state.get_state(owner).connection.process.pid for owner in owners), flush=True)
time.sleep(600)
"""


@pytest.fixture
def faulty_backend(preferences, backend_process):
    preferences.launch_command = shlex.join([os.environ["L2R_PYTHON"], "-c", FAULTY_BACKEND_SCRIPT])
    yield
    preferences.launch_command = ""
    backend_process.stop()


def is_process_running(pid):
    status_path = Path("/proc", pid, "status")
    return status_path.exists() and "zombie" not in status_path.read_text()


def test_connection_times_out_on_deadlock_but_not_on_noise_or_work(addon, portrait, faulty_backend, monkeypatch):
    assert bpy.ops.l2r.relight() == {"FINISHED"}
    monkeypatch.setattr(addon.client.connection, "SILENCE_TIMEOUT_SECONDS", 5)
    portrait.l2r.exposure = 1
    assert bpy.ops.l2r.relight() == {"FINISHED"}
    portrait.l2r.exposure, expected = 2, get_pixels(get_plane_image(portrait))
    with pytest.raises(RuntimeError, match="did not respond"):
        bpy.ops.l2r.relight()
    assert np.array_equal(get_pixels(get_plane_image(portrait)), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_child_processes_exit_when_blender_is_killed():
    command = [sys.executable, "-c", RELIGHT_AND_SLEEP_SCRIPT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as blender:
        _, *child_pids = next(line for line in blender.stdout if line.startswith("children")).split()
        assert all(map(is_process_running, child_pids))
        blender.kill()
    deadline = time.monotonic() + 60
    while any(map(is_process_running, child_pids)):
        assert time.monotonic() < deadline
        time.sleep(0.1)
