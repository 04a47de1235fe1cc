"""Device selection, with simulated drivers and GPUs, and on a real GPU where there is one."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from l2r.cli.main import main
from l2r.core import devices
from l2r.core.errors import SetupError
from l2r.core.types import ignore_progress
from l2r.protocol import Message
from l2r.server.session import Session

NO_KERNELS = RuntimeError("CUDA error: no kernel image is available for execution on the device")
requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture
def install_gpus(monkeypatch):
    """Simulate one GPU per trial outcome: True, False for a wrong result, or an exception."""

    def install_mocks(*outcomes, driver=(13, 0), build="13.0", mps=False):
        def run_trial(device):
            if isinstance(outcome := outcomes[device.index or 0], Exception):
                raise outcome
            return outcome

        monkeypatch.setattr(devices, "run_trial", run_trial)
        monkeypatch.setattr(devices, "get_driver_version", lambda: driver)
        monkeypatch.setattr(torch.version, "cuda", build)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(outcomes))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(outcomes))
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: f"Card {device.index}")

    devices._require_trial.cache_clear()
    yield install_mocks
    devices._require_trial.cache_clear()


@pytest.mark.parametrize(
    ("outcome", "expected_reason"),
    [
        (NO_KERNELS, "has no kernels for this GPU; update the NVIDIA driver, then click Set Up Again"),
        (torch.OutOfMemoryError(), "memory is full"),
        (RuntimeError("CUDA error: out of memory"), "memory is full"),
        (RuntimeError("CUDNN_STATUS_NOT_INITIALIZED\nmore"), "failed (CUDNN_STATUS_NOT_INITIALIZED)"),
        (False, "differs from the CPU's"),
    ],
)
def test_auto_falls_back_to_cpu_but_named_device_raises(install_gpus, outcome, expected_reason):
    install_gpus(outcome)
    selection = devices.select_device("auto")
    assert selection.device.type == "cpu" and "Card 0" in selection.reason and expected_reason in selection.reason
    for name in ("cuda", "cuda:0"):
        with pytest.raises(SetupError) as raised:
            devices.select_device(name)
        assert expected_reason in str(raised.value)


def test_auto_selects_first_working_gpu(install_gpus):
    install_gpus(NO_KERNELS, True, True)
    assert str(devices.select_device()).startswith("cuda:1 (Card 1). It passed a trial computation. cuda:0 (Card 0)")
    assert devices.select_device("cuda:2") == devices.DeviceSelection(torch.device("cuda:2"), "")
    assert devices.list_devices() == {"cpu": "CPU", "cuda:0": "Card 0", "cuda:1": "Card 1", "cuda:2": "Card 2"}


def test_failed_trial_is_repeated(install_gpus):
    install_gpus(torch.OutOfMemoryError())
    assert devices.resolve_device().type == "cpu"
    install_gpus(True)
    assert devices.resolve_device() == devices.resolve_device("cuda") == torch.device("cuda:0")


@pytest.mark.parametrize(
    ("system", "expected_reason"),
    [
        ({"driver": None}, "no NVIDIA driver"),
        ({"build": None}, "is built without CUDA"),
        ({"driver": (12, 8)}, "supports CUDA 12.8, but PyTorch needs 13.0"),
        ({}, "CUDA_VISIBLE_DEVICES"),
        ({"driver": None, "mps": True}, "only when you choose it"),
    ],
)
def test_doctor_explains_why_no_gpu_is_used(install_gpus, capsys, system, expected_reason):
    install_gpus(**system)
    assert devices.resolve_device().type == "cpu"
    assert main(["doctor"]) == 0 and expected_reason in capsys.readouterr().out


@pytest.mark.parametrize("name", ["cuda:1", "cuda:-1", "cuda:200", "mps", "gpu", ""])
def test_unavailable_device_raises(install_gpus, name):
    install_gpus(True)
    with pytest.raises(SetupError, match="not available"):
        devices.select_device(name)


def test_trial_detects_wrong_convolution(monkeypatch):
    assert devices.run_trial(torch.device("cpu"))
    convolve, offsets = torch.conv2d, iter([1, 0])
    monkeypatch.setattr(torch, "conv2d", lambda *arguments, **options: convolve(*arguments, **options) + next(offsets))
    assert not devices.run_trial(torch.device("cpu"))


def test_driver_version_comes_from_driver_library(monkeypatch):
    def write_version(pointer):
        pointer._obj.value = 12080
        return 0

    monkeypatch.setattr(devices.ctypes, "CDLL", lambda name: SimpleNamespace(cuDriverGetVersion=write_version))
    assert devices.get_driver_version() == (12, 8)


def test_command_line_reports_fallback(install_gpus, astronaut, hdri, tmp_path, capsys):
    install_gpus(NO_KERNELS)
    command = ["relight", str(astronaut), "--hdri", str(hdri), "--engine", "ot3", "-o", str(tmp_path / "out.png")]
    assert main([*command, "--device", "cuda"]) == 1 and "no kernels" in capsys.readouterr().err
    assert not (tmp_path / "out.png").exists()
    assert main(command) == 0
    output = capsys.readouterr().out
    assert "Device: cpu. cuda:0 (Card 0) is not used" in output and "(ot3 engine, cpu)" in output


def test_server_lists_devices_and_explains_selection(install_gpus, astronaut):
    install_gpus(NO_KERNELS)
    session = Session(fetch_part=None)

    def run_request(kind, arrays=None, **fields):
        response_fields, _ = session.handle_request(Message(kind, 1, fields, arrays or {}), ignore_progress)
        return json.loads(json.dumps(response_fields))

    assert run_request("devices") == {"devices": {"cpu": "CPU", "cuda:0": "Card 0"}}
    arrays = {"file": np.fromfile(astronaut, np.uint8)}
    run_request("lift", arrays, key="auto", engine="ot3", device="auto", name="photo", suffix=".png")
    fields = run_request("lift", key="auto", engine="ot3", device="auto")
    assert fields["device"] == "cpu"
    assert fields["device_reason"].startswith("cuda:0 (Card 0) is not used") and "no kernels" in fields["device_reason"]


@requires_cuda
def test_real_gpu_passes_trial_and_hidden_gpu_is_explained():
    assert devices.resolve_device().type == "cuda" and devices.get_driver_version() >= (11, 0)
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    output = subprocess.check_output([sys.executable, "-m", "l2r", "doctor"], env=environment, text=True)
    assert "cpu. No GPU is used: the NVIDIA driver offers no GPU" in output
