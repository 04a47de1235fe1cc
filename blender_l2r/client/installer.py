"""Creates the backend's environment in child processes, and records it in backend.json."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path, PurePath

from ..utils.errors import UserError
from ..utils.steps import Step, Steps
from .connection import build_child_options
from .provision import get_interpreter_path, has_nvidia_driver
from .setup_log import explain_failure, read_progress

_FORMAT = 2  # format 1 has no `lock` digest, and its `environment` is never an absolute path
ENVIRONMENT_PREFIX = "env-"
# Windows limits a path to 259 characters, and an environment's own paths take up to about 170.
MAX_WINDOWS_ROOT_LENGTH = 64
_STOP_TIMEOUT_SECONDS = 10
_STAGE_PROGRESS = 0, 0.6, 0.65, 0.7, 1  # the bounds of the stages on the progress bar
_CUDA_GIGABYTES, _CPU_GIGABYTES = (3.9, 7.4), (0.9, 2.0)


def estimate_gigabytes() -> tuple[float, float]:
    """Return the sizes of the download and of the installed environment, both with the models."""
    return _CUDA_GIGABYTES if has_nvidia_driver() else _CPU_GIGABYTES


def choose_windows_root(home: PurePath, local_app_data: PurePath) -> PurePath:
    """Return the directory for environments: `home` if it is short enough, else a short one that belongs to it."""
    if len(str(home)) <= MAX_WINDOWS_ROOT_LENGTH:
        return home
    return local_app_data / "l2r" / hashlib.sha256(os.fsencode(home)).hexdigest()[:6]


@dataclass(frozen=True)
class Installation:
    """An environment is used only once backend.json names it, so an interrupted set-up changes nothing."""

    home: Path
    wheel: Path  # with uv.lock and pyproject.toml beside it

    @property
    def log_path(self) -> Path:
        return self.home / "setup.log"

    @property
    def root(self) -> Path:
        """The directory of the environments, uv, its cache and downloaded interpreters."""
        if sys.platform == "win32":
            return Path(choose_windows_root(self.home, Path(os.environ["LOCALAPPDATA"])))
        return self.home

    def find_interpreter(self) -> Path | None:
        """Return the interpreter of a finished environment that holds this add-on's wheel and lock file."""
        record = self._read_record()
        is_current = all(record.get(name) == digest for name, digest in self._compute_digests().items())
        return self._find_recorded_interpreter() if is_current else None

    def is_outdated(self) -> bool:
        return self._find_recorded_interpreter() is not None and self.find_interpreter() is None

    def install(self) -> Steps[None]:
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            self.root.mkdir(parents=True, exist_ok=True)
            with _hold_lock(self.home / "setup.lock"):
                yield from self._install()
        except OSError as error:
            raise UserError(
                f"Cannot set up in {self.home} ({error.strerror}); set L2R_HOME to another directory."
            ) from error

    @property
    def _cache_directory(self) -> Path:
        """uv hard-links environments to it, so it takes no further space, and an update downloads nothing twice."""
        return self.root / f"cache-{self._compute_digests()['lock'][:8]}"

    def _install(self) -> Steps[None]:
        self.log_path.write_bytes(b"")
        yield from self._remove_unused(0)
        required = estimate_gigabytes()[1]
        if not self._cache_directory.exists() and shutil.disk_usage(self.root).free < required * 1e9:
            raise UserError(f"Set-up needs {required:g} GB in {self.root}; free some space and click Set Up again.")
        environment = Path(tempfile.mkdtemp(prefix=ENVIRONMENT_PREFIX, dir=self.root))
        python = get_interpreter_path(environment)
        script = Path(__file__).with_name("provision.py")
        options = "--project", self.wheel.parent, "--tools", self.root / "tools", "--environment", environment
        stages: dict[str, list[str | Path]] = {
            "Creating the environment": [sys.executable, "-I", script, *options, self.wheel],
            "Importing PyTorch": [python, "-P", "-c", "import torch"],
            "Importing the libraries": [python, "-P", "-c", "from l2r import lift"],
            "Fetching the models": [python, "-P", "-m", "l2r", "models"],
        }
        for (title, command), (start, end) in zip(stages.items(), pairwise(_STAGE_PROGRESS), strict=True):
            yield from self._run_stage(title, start, end, *command)
        partial = self.home / "backend.json.partial"
        location = environment.name if self.root == self.home else str(environment)
        partial.write_text(json.dumps({"format": _FORMAT, "environment": location} | self._compute_digests()))
        partial.replace(self.home / "backend.json")
        yield from self._remove_unused(1)

    def _remove_unused(self, fraction: float) -> Steps[None]:
        in_use = self.home / self._read_record().get("environment", ""), self._cache_directory
        for root in {self.home, self.root}:
            for unused in {*root.glob(f"{ENVIRONMENT_PREFIX}{'?' * 8}"), *root.glob(f"cache-{'?' * 8}")} - {*in_use}:
                if (unused / "pyvenv.cfg").exists() or (unused / "CACHEDIR.TAG").exists():  # never a user's own files
                    yield from _remove_tree(unused, Step("Removing an unused environment", fraction))
                with suppress(OSError):
                    unused.rmdir()

    def _run_stage(self, title: str, start: float, end: float, *command: str | Path) -> Steps[None]:
        """Run `command` under the supervisor. Its progress fills the bar from `start` to `end`."""
        variables = {
            "PYTHONUNBUFFERED": "1",
            "PYTHONUTF8": "1",
            "NO_COLOR": "1",
            "UV_CACHE_DIR": os.environ.get("UV_CACHE_DIR", str(self._cache_directory)),
            "UV_WORKING_DIR": str(self.root),  # else a uv.toml beside a downloaded .blend could choose the index
        }
        with self.log_path.open("ab") as output, self.log_path.open(encoding="utf-8", errors="replace") as reader:
            reader.seek(0, os.SEEK_END)
            process = subprocess.Popen(
                [sys.executable, "-I", Path(__file__).with_name("supervisor.py"), *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **build_child_options(**variables),
            )
            step, log_text = Step(title, start, waiting=True), ""
            try:
                while process.poll() is None:
                    yield step
                    if appended := reader.read():
                        log_text += appended
                        text, fraction = read_progress(title, log_text)
                        step = Step(text, start + (end - start) * fraction, waiting=True)
            finally:
                process.communicate(timeout=_STOP_TIMEOUT_SECONDS)  # closes the supervisor's standard input
            if process.returncode:
                raise UserError(explain_failure(title, log_text + reader.read(), self.log_path))

    def _find_recorded_interpreter(self) -> Path | None:
        python = get_interpreter_path(self.home / self._read_record().get("environment", "none"))
        return python if python.exists() else None

    def _compute_digests(self) -> dict[str, str]:
        return {"wheel": _hash_file(self.wheel), "lock": _hash_file(self.wheel.with_name("uv.lock"))}

    def _read_record(self) -> dict[str, str]:
        try:
            record: dict[str, str] = json.loads((self.home / "backend.json").read_text())
        except (OSError, ValueError):
            return {}
        return record


def _remove_tree(root: Path, step: Step) -> Steps[None]:
    """Yield `step` after each directory, so that Blender stays responsive. The top-level files go last."""
    for directory, _, _ in os.walk(root, topdown=False):
        shutil.rmtree(directory, ignore_errors=True)
        yield step


@contextmanager
def _hold_lock(path: Path) -> Iterator[None]:
    """SQLite's is the standard library's one lock that works everywhere and ends with its process."""
    import sqlite3

    try:
        database = sqlite3.connect(path, timeout=0)
        database.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise UserError(f"Another Blender is setting up in {path.parent}; wait for it.") from error
        raise UserError(f"Cannot write in {path.parent} ({error}); choose another directory.") from error
    with closing(database):
        yield


@cache
def _hash_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
