"""The Device preference, against a real backend that reports two GPUs for which PyTorch has no kernels."""

import os
import shlex
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import bpy
import pytest

UNSUPPORTED_GPUS_BACKEND_SCRIPT = """
import torch
from l2r.cli.main import main
from l2r.core import devices

def run_trial(device):
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

devices.run_trial, devices._count_gpus = run_trial, lambda: 2
torch.backends.mps.is_available = lambda: False
torch.cuda.get_device_name = lambda device: ("RTX 5090", "RTX 5060")[device.index]
main(["serve"])
"""

SAVE_OR_LOAD_PREFERENCES_SCRIPT = """
import os, sys, bpy
if sys.argv[1] == "save":
    bpy.ops.extensions.package_install_files(
        filepath=os.environ["L2R_ZIP"], repo="user_default", enable_on_install=True
    )
    bpy.context.preferences.addons["bl_ext.user_default.l2r"].preferences.device = "cuda:1"
    bpy.ops.wm.save_userpref()
else:
    bpy.ops.wm.read_userpref()
    device = bpy.context.preferences.addons["bl_ext.user_default.l2r"].preferences.device
    choices = sys.modules["bl_ext.user_default.l2r"].pipeline.devices.get_device_choices()
    print("restored", device, list(choices), flush=True)
os._exit(0)
"""


@pytest.fixture
def unsupported_gpus(addon, preferences, backend_process):
    preferences.launch_command = shlex.join([os.environ["L2R_PYTHON"], "-c", UNSUPPORTED_GPUS_BACKEND_SCRIPT])
    yield
    preferences.launch_command, preferences.device = "", "auto"
    addon.pipeline.devices.record_device_names({})
    backend_process.stop()


def test_stored_values_keep_their_meaning(preferences):
    items = preferences.bl_rna.properties["device"].enum_items
    assert [items[identifier].value for identifier in ("auto", "cpu", "cuda")] == [0, 1, 2]


def test_menu_lists_backend_gpus_by_name(addon, preferences, backend_process, unsupported_gpus):
    get_device_choices = addon.pipeline.devices.get_device_choices
    assert list(get_device_choices()) == ["auto", "cpu", "cuda"]
    bpy.ops.l2r.list_devices()
    menu = SimpleNamespace(layout=MagicMock())
    addon.ui.device_selector.L2R_MT_devices.draw(menu, bpy.context)
    labels = [call.kwargs["text"] for call in menu.layout.prop_enum.call_args_list]
    assert labels == ["Automatic", "CPU", "RTX 5090 (cuda:0)", "RTX 5060 (cuda:1)"] and not backend_process.holds_gpu

    preferences.device = "cuda:3"
    assert get_device_choices()["cuda:3"] == "cuda:3 (not found)"
    preferences.launch_command = "another backend"
    assert list(get_device_choices()) == ["auto", "cpu", "cuda", "cuda:3"]


@pytest.mark.once
def test_panel_explains_fallback_and_named_gpu_fails(addon, preferences, unsupported_gpus, portrait, monkeypatch):
    portrait.l2r.engine = "ot3"
    bpy.ops.l2r.relight()
    paragraphs = []
    monkeypatch.setattr(addon.ui.panel, "draw_paragraph", lambda layout, context, text, icon: paragraphs.append(text))
    addon.ui.panel._draw_portrait_status(MagicMock(), bpy.context, portrait)
    assert paragraphs[0].endswith("ot3 engine on cpu") and "cuda:1" in addon.pipeline.devices.get_device_choices()
    assert all(text in paragraphs[1] for text in ("RTX 5090", "RTX 5060", "no kernels", "Set Up Again"))

    preferences.device = "cuda:1"
    with pytest.raises(RuntimeError, match=r"'cuda:1' is not available.*no kernels"):
        bpy.ops.l2r.relight()
    preferences.device = "cpu"
    bpy.ops.l2r.relight()
    assert portrait.l2r.device_reason == ""


@pytest.mark.skipif(bpy.app.version < (4, 3), reason="bpy 4.2 crashes in read_userpref, also without any add-on")
def test_selected_gpu_survives_restart(tmp_path):
    environment = os.environ | {"BLENDER_USER_RESOURCES": str(tmp_path)}
    for action in ("save", "load"):
        command = [sys.executable, "-c", SAVE_OR_LOAD_PREFERENCES_SCRIPT, action]
        output = subprocess.check_output(command, env=environment, text=True)
    assert "restored cuda:1 ['auto', 'cpu', 'cuda', 'cuda:1']" in output
