"""The second Blender: hangs, and scene data that a .blend file lacks."""

import os
import signal
import subprocess
import sys

import bpy
import numpy as np
import pytest
from scene_helpers import add_light, add_plane, get_background_node, get_pixels, get_plane_image

WORK_ON_EACH_LINE = """
import sys, time
for _ in sys.stdin:
    end = time.process_time() + 0.13
    while time.process_time() < end:
        pass
    print(flush=True)
"""


@pytest.mark.once
@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGSTOP")
def test_frozen_probe_process_is_reported_and_restarted(addon, portrait, monkeypatch):
    light = add_light("SUN", (1, -1, 1), 1)
    bpy.ops.l2r.relight()
    frozen_process = addon.utils.state.get_state(addon.scene.probe_process.ProbeProcess).connection.process
    os.kill(frozen_process.pid, signal.SIGSTOP)
    light.data.energy = 2.5
    with monkeypatch.context() as patch:
        patch.setattr(addon.client.watchdog, "IDLE_TIMEOUT_SECONDS", 2)
        with pytest.raises(RuntimeError, match="light probe process made no progress"):
            bpy.ops.l2r.relight()
    assert frozen_process.poll() is not None
    assert bpy.ops.l2r.relight() == {"FINISHED"}


def test_watchdog_spares_working_process_until_busy_timeout(addon, monkeypatch):
    module = addon.client.watchdog
    for name, seconds in ("SAMPLE_INTERVAL", 2**-40), ("IDLE_TIMEOUT", 2**-40), ("BUSY_TIMEOUT", 3 * 2**-40):
        monkeypatch.setattr(module, f"{name}_SECONDS", seconds)
    command, verdicts = [sys.executable, "-c", WORK_ON_EACH_LINE], []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        watchdog = module.Watchdog(process.pid)
        for _ in range(3):
            process.stdin.write(b"\n")
            process.stdout.readline()
            verdicts.append(watchdog.detect_hang())
    assert verdicts[:2] == [None, None]
    assert "did not finish" in verdicts[2]


@pytest.mark.once
def test_probe_uses_unsaved_pixels_of_material_texture(portrait):
    get_background_node().inputs["Strength"].default_value = 0
    tree = add_plane((0, 0, -0.5), 4, emission=1).active_material.node_tree
    texture = tree.nodes.new("ShaderNodeTexImage")
    texture.image = bpy.data.images.new("Painted", 2, 2)
    texture.image.pixels.foreach_set(np.tile(np.float32([0, 1, 0, 1]), 4))
    tree.links.new(texture.outputs[0], tree.nodes["Principled BSDF"].inputs["Emission Color"])
    bpy.context.view_layer.objects.active = portrait
    bpy.ops.l2r.relight()
    red, green, _, _ = get_pixels(get_plane_image(portrait)).mean((0, 1))
    assert green > max(10 * red, 0.005)
