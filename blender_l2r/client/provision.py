"""Creates or updates a Python environment with uv, at the versions in uv.lock.

Set Up and dev.py both run this file as a script, so it imports only the standard library, on Python 3.11 or newer.
Each stage prints a line that starts with STAGE_PREFIX.
"""

import argparse
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

STAGE_PREFIX = "==> "
# The platforms for which every dependency has a wheel, with the tag of uv's own wheel.
WHEEL_TAGS = {
    "linux x86_64": "manylinux_2_17_x86_64",
    "linux aarch64": "manylinux_2_17_aarch64",
    "darwin arm64": "macosx_11_0_arm64",
    "win32 amd64": "win_amd64",
}
MIN_MACOS_VERSION = 14
_TIMEOUT_SECONDS = 60
# Their versions and hashes depend on the PyTorch build that uv selects.
_TORCH_BUILD_PACKAGES = re.compile(r"torch|triton|cuda-.*|nvidia-.*")
_QUERY_INTERPRETER = """
import platform, sys, sysconfig
print("%d.%d" % sys.version_info[:2] + "t" * bool(sysconfig.get_config_var("Py_GIL_DISABLED")), platform.machine())
"""
_INSTALL_FROM_CONDA_FORGE = """
import asyncio, os, sys, rattler
async def install(version, prefix):
    specs = [f"python {version}.*", f"python_abi {version}.* *_cp{version.replace('.', '')}"]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
asyncio.run(install(*sys.argv[1:]))
os._exit(0)  # rattler's worker threads can crash the interpreter's finalisation
"""


def announce_stage(text: str) -> None:
    print(STAGE_PREFIX + text, flush=True)


def run_command(*command: str | Path) -> None:
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True)


def read_output(*command: str | Path) -> str | None:
    """Return the command's standard output, or None if it fails or cannot start."""
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return None
    return None if result.returncode else os.fsdecode(result.stdout).strip()


def get_wheel_tag(system: str, machine: str, macos_version: str) -> str:
    """Return the tag of uv's wheel for `system` (as sys.platform) and `machine`, or exit if they are unsupported."""
    tag = WHEEL_TAGS.get(f"{system} {machine}")
    if tag is None or (system == "darwin" and int(macos_version.split(".")[0]) < MIN_MACOS_VERSION):
        raise SystemExit(
            f"error: PyTorch has no wheels for {' '.join([system, machine, *macos_version.split()])}: use Linux, "
            f"Windows on x86-64, or macOS {MIN_MACOS_VERSION} or newer on Apple silicon."
        )
    return tag


def adopt_pip_index() -> None:
    """uv does not read pip's configuration, which is where a studio usually names its mirror."""
    configuration = read_output(sys.executable, "-P", "-m", "pip", "config", "list") or ""
    if urls := re.findall(r"^(?:global|install|:env:)\.index-url='(.+)'", configuration, re.MULTILINE):
        os.environ.setdefault("UV_DEFAULT_INDEX", min(urls, key=lambda url: url != os.environ.get("PIP_INDEX_URL")))


def download_uv(package: dict[str, Any], tools_directory: Path) -> Path:
    """Return uv's executable, extracted once from the wheel that `package` (an entry of uv.lock) describes."""
    import urllib.request  # here, since the add-on imports this module when it is enabled

    name = "uv.exe" if sys.platform == "win32" else "uv"
    executable = tools_directory / f"uv-{package['version']}" / name
    if executable.exists():
        return executable
    machine = sysconfig.get_platform().removeprefix("win-") if sys.platform == "win32" else platform.machine()
    tag = get_wheel_tag(sys.platform, machine, platform.mac_ver()[0])
    announce_stage("Downloading uv")
    for previous in tools_directory.glob("uv-*"):
        shutil.rmtree(previous, ignore_errors=True)
    executable.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=executable.parent) as scratch:
        if index_url := os.environ.get("UV_DEFAULT_INDEX"):  # pip handles a mirror's layout and credentials
            os.environ["PIP_INDEX_URL"] = index_url
            requirement = f"uv=={package['version']}"
            run_command(
                sys.executable, "-P", "-m", "pip", "download", "--only-binary=:all:", "-d", scratch, requirement
            )
        else:
            url = next(wheel["url"] for wheel in package["wheels"] if tag in wheel["url"])
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                Path(scratch, "uv.whl").write_bytes(response.read())
        (wheel_path,) = Path(scratch).glob("*.whl")
        digest = f"sha256:{hashlib.sha256(wheel_path.read_bytes()).hexdigest()}"
        if all(wheel["hash"] != digest for wheel in package["wheels"]):
            raise SystemExit(f"error: Hash mismatch for uv: {digest} is not in uv.lock.")
        with zipfile.ZipFile(wheel_path) as archive:
            extracted = Path(archive.extract(f"uv-{package['version']}.data/scripts/{name}", scratch))
        extracted.chmod(0o755)
        extracted.replace(executable)
    return executable


def is_usable_interpreter(interpreter: Path, version: str) -> bool:
    """False for a pyenv shim that does not run, a free-threaded build, and another version or architecture."""
    return read_output(interpreter, "-I", "-c", _QUERY_INTERPRETER) == f"{version} {platform.machine()}"


def list_interpreters(version: str) -> Iterator[Path]:
    """Yield the interpreters named for `version` on PATH, then those of pyenv, whether or not they are selected."""
    pyenv_root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for directory in [*map(Path, os.get_exec_path()), *sorted(pyenv_root.glob("versions/*/bin"), reverse=True)]:
        if directory.is_absolute() and (interpreter := shutil.which(str(directory / f"python{version}"))):
            yield Path(interpreter)


def obtain_interpreter(uv: Path, version: str, tools_directory: Path, rattler_version: str) -> Path:
    """Return Python `version`: an installed one, else uv's build, else conda-forge's."""
    conda_prefix = tools_directory / f"conda-{version}"
    conda_python = conda_prefix / ("python.exe" if sys.platform == "win32" else "bin/python")
    for interpreter in [*list_interpreters(version), conda_python]:
        if is_usable_interpreter(interpreter, version):
            return interpreter
    announce_stage(f"Downloading Python {version}")
    os.environ["UV_PYTHON_INSTALL_DIR"] = str(tools_directory / "python")
    read_output(uv, "python", "install", "--no-bin", "--no-registry", version)
    if managed := read_output(uv, "python", "find", "--managed-python", "--system", "--no-project", version):
        return Path(managed)
    announce_stage(f"Downloading Python {version} from conda-forge")
    shutil.rmtree(conda_prefix, ignore_errors=True)
    options = "--no-project", "--isolated", "--python", sys.executable, "--with", f"py-rattler=={rattler_version}"
    run_command(uv, "run", *options, "python", "-P", "-c", _INSTALL_FROM_CONDA_FORGE, version, conda_prefix)
    return conda_python


def export_constraints(uv: Path, project: Path, interpreter: Path, versions: dict[str, str], output: Path) -> None:
    """Write the lock file's versions and hashes as constraints that accept any build of its PyTorch version."""
    omitted = [f"--no-emit-package={name}" for name in versions if _TORCH_BUILD_PACKAGES.fullmatch(name)]
    options = "--frozen", "--quiet", "--all-extras", "--all-groups", "--no-emit-project", "--python", interpreter
    run_command(uv, "export", "--project", project, *options, *omitted, "--output-file", output)
    with output.open("a", encoding="utf-8") as constraints:
        constraints.write(f"torch=={versions['torch']}\n")


def install_locked(install_command: Sequence[str | Path], torch_backend: str) -> None:
    """Install with uv's PyTorch backend selection or, if PyTorch's index is unreachable, from the default index."""
    announce_stage("Selecting the PyTorch build")
    backend_option = f"--torch-backend={torch_backend}"
    if read_output(*install_command, backend_option, "--dry-run") is None:
        announce_stage("Installing libraries, with the default index's PyTorch")
        run_command(*install_command)
    else:
        announce_stage("Installing libraries")
        run_command(*install_command, backend_option)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--project", type=Path, required=True, help="the directory of uv.lock and pyproject.toml")
    parser.add_argument("--tools", type=Path, required=True, help="the directory for uv and downloaded interpreters")
    parser.add_argument("--environment", type=Path, required=True, help="the virtual environment's directory")
    parser.add_argument("--python", help="another version than the lock file's, for requirements that it lacks")
    parser.add_argument("requirements", nargs="+", help="arguments for `uv pip install`")
    return parser.parse_args()


def has_nvidia_driver() -> bool:
    """Under Flatpak there is no nvidia-smi, so the kernel module counts too. uv reads the same sources."""
    kernel_files = "/sys/module/nvidia/version", "/proc/driver/nvidia/version"
    return bool(shutil.which("nvidia-smi")) or any(os.access(path, os.R_OK) for path in kernel_files)


def get_interpreter_path(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def provision_environment(arguments: argparse.Namespace) -> None:
    lock = tomllib.loads((arguments.project / "uv.lock").read_text(encoding="utf-8"))
    packages = {package["name"]: package for package in lock["package"]}
    versions = {name: package["version"] for name, package in packages.items() if "version" in package}
    version = arguments.python or lock["requires-python"].strip("=.*")
    # `auto` would also pick multi-gigabyte ROCm and XPU builds, for any Intel laptop, that L2R does not use.
    torch_backend = os.environ.pop("UV_TORCH_BACKEND", "auto" if has_nvidia_driver() else "cpu")
    os.environ.setdefault("UV_SYSTEM_CERTS", "1")
    os.environ.setdefault("UV_COMPILE_BYTECODE", "1")
    adopt_pip_index()
    uv, python = download_uv(packages["uv"], arguments.tools), get_interpreter_path(arguments.environment)
    if not is_usable_interpreter(python, version):
        interpreter = obtain_interpreter(uv, version, arguments.tools, versions["py-rattler"])
        run_command(uv, "venv", "--quiet", "--clear", "--no-project", "--python", interpreter, arguments.environment)
    install_command: list[str | Path] = [uv, "pip", "install", "--python", python, "--only-binary=:all:"]
    install_command += arguments.requirements
    if arguments.python:
        announce_stage("Installing libraries")
        return run_command(*install_command)
    constraints = arguments.environment / "constraints.txt"
    export_constraints(uv, arguments.project, python, versions, constraints)
    # As a URL, because uv splits this option's value at spaces.
    install_locked([*install_command, "--constraints", constraints.absolute().as_uri()], torch_backend)


if __name__ == "__main__":
    try:
        provision_environment(parse_arguments())
    except subprocess.CalledProcessError as error:  # the command has printed the cause
        raise SystemExit(error.returncode) from None
    except OSError as error:
        raise SystemExit(f"error: {type(error).__name__}: {error}") from None
