"""Set Up: the installer, its supervisor and its log."""

import json
import os
import shutil
import socket
import subprocess
import sys
import venv
from contextlib import suppress
from pathlib import Path, PureWindowsPath

import bpy
import pytest
from linked_home import link_models_and_cache
from scene_helpers import run_job_timer

DEVELOPMENT_PYTHON = os.environ["L2R_PYTHON"]
LIST_VERSIONS = """
import importlib.metadata, json, sys
versions = {package.name: package.version for package in importlib.metadata.distributions()}
print(json.dumps(versions | {"python": sys.version_info[:2]}))
"""
RUN_STAGE = """
import bpy, sys
bpy.ops.preferences.addon_enable(module="bl_ext.user_default.l2r")
addon = sys.modules["bl_ext.user_default.l2r"]
installation = addon.properties.locations.get_installation()
addon.jobs.runner.exhaust_steps(installation._run_stage("Stage", 0, 1, sys.executable, "-c", sys.argv[1]))
"""


@pytest.fixture
def empty_home(monkeypatch, tmp_path):
    monkeypatch.delenv("L2R_PYTHON")
    monkeypatch.setenv("L2R_HOME", str(tmp_path))
    yield tmp_path
    bpy.context.preferences.system.use_online_access = False
    shutil.rmtree(tmp_path)  # an environment is several gigabytes


def test_set_up_fetches_nothing_without_online_access(empty_home, portrait):
    with pytest.raises(RuntimeError, match="Allow Online Access"):
        bpy.ops.l2r.set_up()
    with pytest.raises(RuntimeError, match="not set up"):
        bpy.ops.l2r.relight()
    assert not any(empty_home.iterdir())


@pytest.mark.once
def test_backend_fetches_no_models_without_online_access(backend_process, portrait, monkeypatch, tmp_path):
    monkeypatch.setenv("L2R_HOME", str(tmp_path))
    backend_process.stop()
    with pytest.raises(RuntimeError, match="online access is off"):
        bpy.ops.l2r.relight()
    backend_process.stop()


@pytest.mark.once
def test_update_from_format_1_survives_cancel_and_keeps_models_and_weights(
    addon, empty_home, portrait, monkeypatch, job_state, backend_process
):
    """Installs for real, from the package index."""
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setenv("UV_COMPILE_BYTECODE", "0")  # only the imported modules are compiled
    old_environment = empty_home / "env-0ld0ld0l"
    venv.create(old_environment, symlinks=sys.platform != "win32")
    (empty_home / "backend.json").write_text(
        json.dumps({"format": 1, "environment": old_environment.name, "wheel": "0"})
    )
    user_files = [
        empty_home / "lite2relight" / "weights-0" / "afa.safetensors",
        empty_home / "env-lighting" / "sky.exr",
    ]
    for path in user_files:
        path.parent.mkdir(parents=True)
        path.write_text("user data")
    link_models_and_cache(empty_home)
    model_times = {path: path.stat().st_mtime_ns for path in (empty_home / "models").rglob("*.tflite")}
    installation = addon.properties.locations.get_installation()
    assert installation.is_outdated() and model_times

    bpy.context.preferences.system.use_online_access = True
    addon.jobs.runner.start_job(installation.install(), None)
    run_job_timer(addon, until=lambda: "Installing libraries" in job_state.current_job.step.text)
    bpy.ops.l2r.cancel()
    assert installation.is_outdated() and len(list(empty_home.glob("env-*/pyvenv.cfg"))) == 2

    bpy.ops.l2r.set_up()
    (configuration,) = empty_home.glob("env-*/pyvenv.cfg")
    assert installation.find_interpreter().is_relative_to(configuration.parent) and not old_environment.exists()
    assert all(path.read_text() == "user data" for path in user_files)
    assert model_times == {path: path.stat().st_mtime_ns for path in model_times}
    versions = [
        json.loads(subprocess.check_output([python, "-c", LIST_VERSIONS]))
        for python in (installation.find_interpreter(), DEVELOPMENT_PYTHON)
    ]
    assert versions[0]["python"] == [3, 14] and versions[0].items() <= versions[1].items()
    assert bpy.ops.l2r.relight() == {"FINISHED"}
    backend_process.stop()


def run_failing_stage(addon, directory, title, code):
    installation = addon.client.installer.Installation(directory, addon.properties.locations.get_installation().wheel)
    with pytest.raises(addon.utils.errors.UserError) as failure:
        addon.jobs.runner.exhaust_steps(installation._run_stage(title, 0, 1, sys.executable, "-c", code))
    return str(failure.value)


@pytest.mark.parametrize(
    ("title", "code", "expected"),
    [
        ("Importing PyTorch", "import networkx_missing", "Importing PyTorch failed (ModuleNotFoundError: No module"),
        (
            "Setup",
            "print('==> Installing\\n + networkx==3.7'); exit('error: bad RECORD')",
            "Installing failed (bad REC",
        ),
        ("Setup", "print('Failed to fetch\\n==> Installing'); exit('error: bad RECORD')", "Installing failed (bad REC"),
        ("Setup", "raise OSError(28, 'No space left on device')", "Setup failed: the disk is full"),
    ],
)
def test_failure_names_its_stage_and_cause(addon, tmp_path, title, code, expected):
    assert run_failing_stage(addon, tmp_path, title, code).startswith(expected)


@pytest.mark.once
@pytest.mark.parametrize(("status", "expected"), [(503, "check the network"), (404, "no wheel for this computer")])
def test_index_errors_from_uv_are_explained(addon, tmp_path, status, expected):
    code = f"""
import http.server, os, subprocess, sys, threading
class Index(http.server.BaseHTTPRequestHandler):
    def do_GET(self): self.send_error({status})
    def log_message(self, *_): pass
server = http.server.HTTPServer(("127.0.0.1", 0), Index)
threading.Thread(target=server.serve_forever, daemon=True).start()
options = "--no-config", "--dry-run", "--python", sys.executable, f"--default-index=http://127.0.0.1:{{server.server_port}}"
environment = os.environ | {{"UV_HTTP_RETRIES": "0"}}
sys.exit(subprocess.run([os.environ["L2R_UV"], "pip", "install", *options, "networkx"], env=environment).returncode)
"""
    assert expected in run_failing_stage(addon, tmp_path, "Installing", code)


def test_progress_names_the_largest_pending_download(addon):
    log_text = "==> Installing\nDownloading torch (1.0GiB)\nDownloading av (300.0MiB)\nDownloading numpy (9.0MiB)\n"
    assert addon.client.setup_log.read_progress("", log_text) == ("Downloading torch (1024 MiB)", 0)
    assert addon.client.setup_log.read_progress("", log_text + " Downloaded av\n")[1] == 0.5


def test_progress_shows_the_last_complete_line_of_the_model_download(addon):
    log_text = "Downloading models: 41%, 183 of 446 MB\nDownloading models: 42%, 188 of 446 MB\nDownloading models: 4"
    assert addon.client.setup_log.read_progress("", log_text) == ("Downloading models: 42%, 188 of 446 MB", 0.42)


@pytest.mark.once
def test_set_up_stops_when_blender_is_killed(tmp_path):
    """The stage's grandchild holds a connection to this test, which closes when that process ends."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        worker = f"import socket; socket.create_connection({server.getsockname()}).recv(1)"
        stage = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {worker!r}])"
        blender = subprocess.Popen(
            [sys.executable, "-c", RUN_STAGE, stage], env=os.environ | {"L2R_HOME": str(tmp_path)}
        )
        connection, _ = server.accept()
        blender.kill()
        blender.wait()
        with connection, suppress(ConnectionResetError):
            connection.settimeout(30)
            assert connection.recv(1) == b""


@pytest.mark.once
def test_longest_windows_path_is_within_the_limit(addon, tmp_path):
    """Unpacks the real Windows wheels. The user name has Windows' maximum of 20 characters."""
    wheel = addon.properties.locations.get_installation().wheel
    options = "--quiet", "--python-platform=x86_64-pc-windows-msvc", "--only-binary=:all:", "--target", tmp_path
    constraints = (Path(DEVELOPMENT_PYTHON).parents[1] / "constraints.txt").as_uri()
    command = [os.environ["L2R_UV"], "pip", "install", "--python", DEVELOPMENT_PYTHON, "--constraints", constraints]
    subprocess.run([*command, *options, wheel], check=True)
    paths = [path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")]
    shutil.rmtree(tmp_path)
    assert "torch/lib/torch_cpu.dll" in paths
    bytecode_suffix, build_suffix = "__pycache__/c.cpython-314", "+cu132"
    longest = max(len(path + (bytecode_suffix if path.endswith(".py") else build_suffix)) for path in paths)

    app_data = PureWindowsPath("C:/Users", "u" * 20, "AppData")
    default_home = app_data / "Roaming/Blender Foundation/Blender/4.2/extensions/.user/user_default/l2r"
    longest_own_home = PureWindowsPath("D:/".ljust(addon.client.installer.MAX_WINDOWS_ROOT_LENGTH, "d"))
    for home in (default_home, longest_own_home):
        root = addon.client.installer.choose_windows_root(home, app_data / "Local")
        assert (root == home) == (home == longest_own_home)
        assert len(f"{root}/{addon.client.installer.ENVIRONMENT_PREFIX}12345678/Lib/site-packages/") + longest < 260
