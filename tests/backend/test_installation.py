"""The lock file, provision.py, and installs outside the checkout. These need the package index."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
UV = os.environ.get("L2R_UV")
UV_PLATFORMS = {
    "linux-x64": "x86_64-manylinux_2_28",
    "linux-arm64": "aarch64-manylinux_2_28",
    "macos-arm64": "aarch64-apple-darwin",
    "windows-x64": "x86_64-pc-windows-msvc",
}
pytestmark = pytest.mark.skipif(UV is None, reason="L2R_UV is not set; run the tests with dev.py")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses shell scripts as interpreters")


@pytest.fixture
def provision(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())  # provision.py sets uv's variables
    specification = importlib.util.spec_from_file_location(
        "provision", ROOT / "blender_l2r" / "client" / "provision.py"
    )
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def read_lock():
    return tomllib.loads((ROOT / "uv.lock").read_text())


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_lock_file_is_current_and_names_only_the_public_index():
    subprocess.run([UV, "lock", "--check", "--no-config", "--python", sys.executable], cwd=ROOT, check=True)
    lock = read_lock()
    hosts = {urlsplit(wheel["url"]).hostname for package in lock["package"] for wheel in package.get("wheels", [])}
    assert hosts == {"files.pythonhosted.org"}
    assert lock["requires-python"] == f"=={(ROOT / '.python-version').read_text().strip()}.*"


@pytest.mark.parametrize("platform", tomllib.loads((ROOT / "blender_manifest.toml").read_text())["platforms"])
def test_locked_versions_have_wheels_for_each_declared_platform(provision, tmp_path, platform):
    versions = {package["name"]: package.get("version") for package in read_lock()["package"]}
    constraints = tmp_path / "constraints.txt"
    provision.export_constraints(Path(UV), ROOT, Path(sys.executable), versions, constraints)
    command = [UV, "pip", "compile", ROOT / "pyproject.toml", "--only-binary=:all:", "--constraints", constraints]
    command += ["--python", sys.executable, "--python-platform", UV_PLATFORMS[platform]]
    variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{provision.MIN_MACOS_VERSION}.0"}
    assert f"torch=={versions['torch']}" in subprocess.check_output(command, env=variables, text=True)
    assert "nvidia-" not in "".join(line for line in constraints.read_text().splitlines() if "==" in line)


@pytest.mark.parametrize("system", [("darwin", "x86_64", "15.1"), ("darwin", "arm64", "13.6"), ("win32", "arm64", "")])
def test_platform_without_wheels_is_refused_by_name(provision, system):
    with pytest.raises(SystemExit, match=f"no wheels for {system[0]} {system[1]}"):
        provision.get_wheel_tag(*system)


@posix_only
def test_unselected_pyenv_version_is_found_behind_a_failing_shim(provision, tmp_path):
    write_script(tmp_path / "shims" / "python3.14", "echo 'pyenv: python3.14: command not found' >&2; exit 127")
    expected = write_script(tmp_path / "versions/3.14.1/bin/python3.14", f'exec "{sys.executable}" "$@"')
    os.environ |= {"PATH": str(tmp_path / "shims"), "PYENV_ROOT": str(tmp_path)}
    assert provision.obtain_interpreter(Path(UV), "3.14", tmp_path, "") == expected


@posix_only
def test_interpreter_comes_from_conda_forge_when_uv_cannot_download_one(tmp_path):
    shutil.copytree(Path(UV).parent, tmp_path / "tools" / Path(UV).parent.name)
    write_script(tmp_path / "shims" / "python3.13", "exit 127")
    variables = {"PATH": str(tmp_path / "shims"), "PYENV_ROOT": str(tmp_path), "UV_PYTHON_DOWNLOADS": "never"}
    options = "--project", ROOT, "--tools", tmp_path / "tools", "--environment", tmp_path / "env", "--python", "3.13"
    command = [sys.executable, ROOT / "blender_l2r" / "client" / "provision.py", *options, "tqdm"]
    subprocess.run(command, env=os.environ | variables, check=True)
    code = "import ssl, sys, tqdm; print(sys.base_prefix, sys.version[:5])"
    output = subprocess.check_output([tmp_path / "env/bin/python", "-c", code], text=True)
    assert output.strip() == f"{tmp_path / 'tools' / 'conda-3.13'} 3.13."


@posix_only
@pytest.mark.parametrize(("index_status", "expected"), [(0, "install --torch-backend=auto"), (2, "install")])
def test_default_index_is_used_only_when_pytorchs_is_unreachable(provision, tmp_path, index_status, expected):
    uv = write_script(tmp_path / "uv", f'case "$*" in *--dry-run) exit {index_status};; esac; echo "$*" > "$0.log"')
    provision.install_locked([uv, "install"], "auto")
    assert uv.with_suffix(".log").read_text().strip() == expected


def test_pip_mirror_is_passed_to_uv(provision, monkeypatch, tmp_path):
    os.environ.pop("UV_DEFAULT_INDEX", None)
    monkeypatch.setattr(provision, "read_output", lambda *_: f"global.index-url='{tmp_path.as_uri()}'\nglobal.x='y'")
    provision.adopt_pip_index()
    assert os.environ["UV_DEFAULT_INDEX"] == tmp_path.as_uri()


@pytest.fixture(scope="module")
def tool_directory(tmp_path_factory):
    """One environment for all sources of L2R, so that the libraries' bytecode is compiled once."""
    directory = tmp_path_factory.mktemp("tools")
    yield directory
    shutil.rmtree(directory)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_command_relights_outside_the_checkout(tmp_path, tool_directory, astronaut, hdri, source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this source tree is not a Git repository")
    requirement = f"git+{ROOT.as_uri()}" if source == "git" else next(Path(os.environ["L2R_ZIP"]).parent.glob("*.whl"))
    variables = os.environ | {"UV_TOOL_DIR": str(tool_directory), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    command = [UV, "tool", "install", "--quiet", "--reinstall-package=l2r", "--python", sys.executable, requirement]
    subprocess.run(command, cwd=tmp_path, env=variables, check=True)
    (origin_path,) = tool_directory.glob("l2r/**/l2r-*.dist-info/direct_url.json")
    assert ("vcs_info" in origin_path.read_text()) == (source == "git")
    command = [tmp_path / "bin" / "l2r", "relight", astronaut, "--hdri", hdri, "--yaw", "20", "-o", "relit.png"]
    subprocess.run(command, cwd=tmp_path, check=True)
    relit = Image.open(tmp_path / "relit.png")
    red, _, blue, alpha = relit.getpixel((235, 120))  # on the face
    assert relit.size == (512, 512) and alpha == 255 and red > blue and relit.getpixel((500, 10))[3] == 0
