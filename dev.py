#!/usr/bin/env python3
"""Development tasks, for any Python from 3.11. uv, other interpreters and the environments are set up on first use.

setup   create .venv, with the `l2r` command; further arguments name extras, such as `people`
demo    relight a sample photo in Blender and render a short orbit
test    run the tests; further arguments go to pytest
bench   time the add-on; a further argument is the length of its bake
lint    run ruff, import-linter and mypy
build   write the extension zip and the wheel to dist/
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ADDON = ROOT / "blender_l2r"
PROVISION_SCRIPT = ADDON / "client" / "provision.py"
TOOLS_DIRECTORY = ROOT / ".venv-tools"
LOCK_FILES = ROOT / "pyproject.toml", ROOT / "uv.lock"
NEWEST_BLENDER = "5.3.1"
PYTEST_NOTHING_SELECTED = 5
SECOND_BACKEND_SHARD = "tests/backend/engines", "tests/backend/models"


def run_command(*command: str | Path, **variables: str) -> None:
    if status := subprocess.run(command, cwd=ROOT, env=os.environ | variables).returncode:
        raise SystemExit(status)


def ensure_environment(name: str, provision_arguments: list[str], force: bool = False) -> Path:
    """Return the interpreter of the virtual environment `name`, which is updated when its inputs have changed."""
    directory = ROOT / name
    python = directory / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    inputs = [repr((str(ROOT), provision_arguments)).encode(), *(path.read_bytes() for path in LOCK_FILES)]
    digest_file, digest = directory / "requirements.sha256", hashlib.sha256(b"".join(inputs)).hexdigest()
    if force or not (python.exists() and digest_file.exists() and digest_file.read_text() == digest):
        print(f"Setting up {name}", flush=True)
        options = "--project", ROOT, "--tools", TOOLS_DIRECTORY, "--environment", directory
        run_command(sys.executable, "-I", PROVISION_SCRIPT, *options, *provision_arguments)
        digest_file.write_text(digest)
    return python


def ensure_backend(extras: Sequence[str] = ()) -> Path:
    requirements = ["--editable", f".[{','.join(extras)}]" if extras else ".", "--no-binary=l2r", "--group=dev"]
    return ensure_environment(".venv", ["--", *requirements], force=bool(extras))


def ensure_blenders() -> list[Path]:
    """Return an interpreter for each release in L2R_BLENDER. Each release of bpy is built for one Python version."""
    interpreters = []
    for release in os.environ.get("L2R_BLENDER", "").split() or [NEWEST_BLENDER]:
        version = "3.13" if tuple(map(int, release.split("."))) >= (5, 1) else "3.11"
        arguments = ["--python", version, f"bpy=={release}", "pytest", "tqdm"]
        interpreters.append(ensure_environment(f".venv-bpy-{release}", arguments))
    return interpreters


def set_up(*extras: str) -> None:
    python = ensure_backend(extras)
    run_command(python, "-m", "l2r", "models")
    print(f"The command is {python.with_name('l2r')}, and the library's interpreter is {python}")


def build_extension() -> Path:
    dist = ROOT / "dist"
    shutil.rmtree(dist, ignore_errors=True)
    run_command(ensure_backend(), "-m", "hatchling", "build", "--target", "wheel", "--directory", dist)
    manifest = ROOT / "blender_manifest.toml"
    files = {path.relative_to(ADDON).as_posix(): path for path in ADDON.rglob("*.py")}
    files |= {path.name: path for path in (manifest, ROOT / "LICENSE", ROOT / "CREDITS.md")}
    files |= {f"wheel/{path.name}": path for path in (*dist.glob("*.whl"), *LOCK_FILES)}
    # In the checkout the add-on's protocol.py is a link, which Git on Windows leaves as a text file.
    files["protocol.py"] = ROOT / "backend" / "l2r" / "protocol.py"
    extension = dist / f"l2r-{tomllib.loads(manifest.read_text())['version']}.zip"
    with zipfile.ZipFile(extension, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, path in sorted(files.items()):
            archive.write(path, name)
    print(f"Built {extension}", flush=True)
    return extension


def prepare_blender_variables() -> dict[str, str]:
    """Return the environment variables with which a script in Blender installs the add-on and finds the backend."""
    python = ensure_backend()
    run_command(python, "-m", "l2r", "models")
    code = "import skimage, pathlib; print(pathlib.Path(skimage.__file__).parent / 'data' / 'astronaut.png')"
    photo = subprocess.check_output([python, "-X", "utf8", "-c", code], encoding="utf-8").strip()
    return {"L2R_PYTHON": str(python), "L2R_ZIP": str(build_extension()), "L2R_SAMPLE": photo}


def run_demo() -> None:
    run_command(ensure_blenders()[0], ROOT / "tools" / "demo.py", ROOT / "demo_output", **prepare_blender_variables())


def run_benchmark(*arguments: str) -> None:
    run_command(ensure_blenders()[0], ROOT / "tools" / "bench_blender.py", *arguments, **prepare_blender_variables())


def run_tests(*arguments: str) -> None:
    """The suites run in parallel, each on one thread, and each one's output is printed when it ends."""
    first, *others = blenders = ensure_blenders()
    os.environ["L2R_HOME"] = str(ROOT / ".venv" / "l2r_home")  # your own imported weights would change `auto`
    variables = prepare_blender_variables()
    uv = next(TOOLS_DIRECTORY.glob("uv-*/uv*"))
    variables |= {
        "L2R_BLENDER_PYTHON": str(blenders[-1]),
        "L2R_UV": str(uv),
        "UV_CACHE_DIR": os.fsdecode(subprocess.check_output([uv, "cache", "dir", "--color=never"])).strip(),
    }
    suites: list[tuple[str, Path, list[str]]] = [("backend", ensure_backend(), []), ("blender", first, [])]
    suites += [("blender", python, ["-m", "not once"]) for python in others]
    named = {
        parts[1] for parts in (Path(argument).parts for argument in arguments) if parts[1:] and parts[0] == "tests"
    }
    commands: list[list[str | Path]] = [
        [python, "-m", "pytest", *([] if named else [f"tests/{suite}"]), *options, *arguments]
        for suite, python, options in suites
        if suite in named or not named
    ]
    if not named:  # the backend's suite is the longest, so it runs as two processes
        commands[0] += [f"--ignore={directory}" for directory in SECOND_BACKEND_SHARD]
        commands.append([ensure_backend(), "-m", "pytest", *SECOND_BACKEND_SHARD, *arguments])
    if len(commands) == 1:
        return run_command(*commands[0], **variables)

    def run_buffered(command: list[str | Path]) -> int:
        one_thread = os.environ | variables | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        result = subprocess.run(command, cwd=ROOT, env=one_thread, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        sys.stdout.buffer.write(os.fsencode(command[0]) + b"\n" + result.stdout)
        sys.stdout.flush()
        return result.returncode

    print(f"Running {len(commands)} test processes, which takes several minutes", flush=True)
    with ThreadPoolExecutor(len(commands)) as pool:
        statuses = set(pool.map(run_buffered, commands))
    if statuses - {0, PYTEST_NOTHING_SELECTED} or 0 not in statuses:
        raise SystemExit(1)


def run_linters() -> None:
    for tool, *arguments in (["ruff", "check"], ["ruff", "format", "--check"], ["lint-imports"], ["mypy"]):
        run_command(ensure_backend().with_name(tool), *arguments)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["setup" | "test" | "bench" as task, *rest]:
            {"setup": set_up, "test": run_tests, "bench": run_benchmark}[task](*rest)
        case ["demo" | "lint" | "build" as task]:
            {"demo": run_demo, "lint": run_linters, "build": build_extension}[task]()
        case _:
            raise SystemExit(__doc__)
