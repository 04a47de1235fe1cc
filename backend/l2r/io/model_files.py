"""Location, installation and SHA-256 verification of the pretrained models."""

import hashlib
import logging
import os
import shutil
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from ..core.errors import SetupError
from .model_catalogue import HUB_FILE_NAME, MEDIAPIPE_REQUIREMENT, MEDIAPIPE_WHEEL, MODELS, PinnedFile, list_downloads
from .model_downloads import ByteCountCallback, create_download_error, download_checkpoint, download_wheel
from .model_progress import BYTES_PER_MEGABYTE, report_waiting, track_download

SAMPLE_PHOTO_PATH = Path(__file__).with_name("sample.jpg")  # Eileen Collins, by NASA: public domain
_LOCK_POLL_SECONDS = 0.25
_WAITING_TEXT = "Waiting for another process to install the models"
_CHECKSUM_MISMATCH = "the SHA-256 checksum is wrong"

_logger = logging.getLogger(__name__)
_fetch_in_progress = threading.Event()


def get_home_directory() -> Path:
    """Return the directory of L2R's data: L2R_HOME, or the platform's user data directory."""
    return Path(os.environ.get("L2R_HOME") or platformdirs.user_data_dir("l2r", appauthor=False))


def get_model_path(name: str) -> Path:
    """Return the path of the model `name`, a key of MODELS. The file need not exist."""
    return get_home_directory() / "models" / MODELS[name].relative_path


def ensure_checkpoint(name: str) -> Path:
    """Return the path of the intact model `name`. If it is missing or damaged, all such models are downloaded."""
    if not _is_installed(name):
        ensure_models()
    return get_model_path(name)


def ensure_models(source_directory: Path | None = None) -> None:
    """Install the missing and damaged models from the files under `source_directory`, or else download them."""
    if not (missing_names := _list_missing_models()):
        return
    if source_directory is None and os.environ.get("L2R_OFFLINE"):
        raise SetupError(
            f"Models must be downloaded ({describe_faults(missing_names)}), but online access is off; "
            "allow it in Blender or unset L2R_OFFLINE, or run `l2r models --from DIRECTORY`."
        )
    if source_directory is not None and not source_directory.is_dir():
        raise SetupError(f"{source_directory} is not a directory; name the directory that holds the models.")
    try:
        with _hold_install_lock():
            if source_directory is None:
                _download_models()
            else:
                _copy_models(source_directory)
    except OSError as error:
        raise SetupError(
            f"Cannot store the models in {get_home_directory()} ({error.strerror or error}); make it writable with "
            f"{count_download_megabytes(missing_names)} MB free, or set L2R_HOME to another directory."
        ) from error
    if missing_names := _list_missing_models():
        sources = ", ".join(
            f"{file.repository}/{HUB_FILE_NAME}" if file.repository else file.relative_path
            for file in list_downloads(missing_names)
        )
        raise SetupError(f"Found no intact copy of {sources} in {source_directory}; add that and try again.")


def verify_models() -> list[str]:
    """Hash every model, even if its file appears unchanged, and return the names of the missing and damaged ones."""
    return [name for name in MODELS if not _verify_model(name)]


def describe_faults(names: list[str]) -> str:
    """Return a clause that says which of the faulty models `names` are missing, and which are damaged."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault("damaged" if get_model_path(name).exists() else "missing", []).append(name)
    return " and ".join(
        f"{'all' if len(group) == len(MODELS) else ', '.join(group)} {'is' if len(group) == 1 else 'are'} {fault}"
        for fault, group in groups.items()
    )


def count_download_megabytes(names: list[str]) -> int:
    """Return the size of the download that installs the models `names`."""
    return round(sum(file.size_bytes for file in list_downloads(names)) / BYTES_PER_MEGABYTE)


def is_fetching_models() -> bool:
    """Return whether a thread of this process is installing models, where it can wait without using CPU time."""
    return _fetch_in_progress.is_set()


def _list_missing_models() -> list[str]:
    return [name for name in MODELS if not _is_installed(name)]


def _is_installed(name: str) -> bool:
    """Hash the model only if its file has changed since it was last verified."""
    with suppress(OSError):
        if _get_stamp_path(name).read_bytes() == _create_stamp(name):
            return True
    return _verify_model(name)


def _verify_model(name: str) -> bool:
    """Hash the model, and record the result unless the directory is read-only."""
    try:
        stamp = _create_stamp(name)
    except OSError:
        return False
    is_intact = _has_content(get_model_path(name), MODELS[name])
    with suppress(OSError):
        _get_stamp_path(name).write_bytes(stamp if is_intact else b"")
    return is_intact


def _get_stamp_path(name: str) -> Path:
    return get_model_path(name).with_suffix(".verified")


def _create_stamp(name: str) -> bytes:
    status = get_model_path(name).stat()
    return f"{MODELS[name].sha256} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()


def _has_content(path: Path, expected: PinnedFile) -> bool:
    """Return whether `path` is readable, and has the size and the checksum of `expected`."""
    with suppress(OSError):
        if path.stat().st_size == expected.size_bytes:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == expected.sha256
    return False


@contextmanager
def _hold_install_lock() -> Iterator[None]:
    lock = FileLock(get_home_directory() / "models" / "install.lock")
    try:
        _fetch_in_progress.set()
        if not _try_acquire(lock):
            _logger.warning(_WAITING_TEXT)
            while not _try_acquire(lock):
                report_waiting(_WAITING_TEXT)
        yield
    finally:
        lock.release()
        _fetch_in_progress.clear()


def _try_acquire(lock: FileLock) -> bool:
    try:
        lock.acquire(_LOCK_POLL_SECONDS)
    except Timeout:
        return False
    return True


def _download_models() -> None:
    names_by_file = {MODELS[name]: name for name in _list_missing_models()}
    downloads, completed_bytes = list_downloads(names_by_file.values()), 0
    with track_download(sum(file.size_bytes for file in downloads)) as report_total_bytes:

        def report_bytes(byte_count: int) -> None:
            report_total_bytes(completed_bytes + byte_count)

        for file in downloads:
            if file.repository:
                _download_checkpoint_verified(names_by_file[file], report_bytes)
            else:
                _download_mediapipe_models(report_bytes)
            completed_bytes += file.size_bytes


def _download_checkpoint_verified(name: str, report_bytes: ByteCountCallback) -> None:
    """Resume an earlier download, and start again if its bytes turn out to be damaged."""
    partial_path = _prepare_partial_path(name)
    for _ in range(2 if partial_path.exists() else 1):
        download_checkpoint(MODELS[name], partial_path, report_bytes)
        if _commit_partial_file(name):
            return
    raise create_download_error(MODELS[name].repository, _CHECKSUM_MISMATCH)


def _download_mediapipe_models(report_bytes: ByteCountCallback) -> None:
    with tempfile.TemporaryDirectory() as directory:
        download_wheel(Path(directory), report_bytes)
        _copy_models(Path(directory))
    if MEDIAPIPE_WHEEL in list_downloads(_list_missing_models()):
        raise create_download_error(MEDIAPIPE_REQUIREMENT, _CHECKSUM_MISMATCH)


def _copy_models(source_directory: Path) -> None:
    """Install each missing model that is under `source_directory`, under any name, by itself or in the wheel."""
    missing_names = _list_missing_models()
    for path in _walk_files(source_directory):
        if MEDIAPIPE_WHEEL in list_downloads(missing_names) and _has_content(path, MEDIAPIPE_WHEEL):
            _extract_models(path, [name for name in missing_names if not MODELS[name].repository])
        elif name := next((name for name in missing_names if _has_content(path, MODELS[name])), None):
            shutil.copyfile(path, _prepare_partial_path(name))
            _commit_partial_file(name)
        else:
            continue
        if not (missing_names := _list_missing_models()):
            return


def _extract_models(wheel_path: Path, names: list[str]) -> None:
    with zipfile.ZipFile(wheel_path) as archive:
        for name in names:
            entry = next(entry for entry in archive.namelist() if entry.endswith(f"/{name}.tflite"))
            _prepare_partial_path(name).write_bytes(archive.read(entry))
            _commit_partial_file(name)


def _walk_files(root: Path) -> Iterator[Path]:
    """Yield the files under `root`. Symbolic links are followed, to each directory once."""
    visited_directories = set()
    for directory, directory_names, file_names in root.walk(follow_symlinks=True):
        if directory.resolve() in visited_directories:
            directory_names.clear()
            continue
        visited_directories.add(directory.resolve())
        directory_names.sort(key=lambda name: name != "models")  # an L2R home also holds a large environment
        yield from (directory / name for name in sorted(file_names))


def _prepare_partial_path(name: str) -> Path:
    """Return the path at which the model is assembled, after creating its directory."""
    path = get_model_path(name).with_suffix(".partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _commit_partial_file(name: str) -> bool:
    """Install the model's partial file if it is intact, and else delete it."""
    partial_path = _prepare_partial_path(name)
    if not _has_content(partial_path, MODELS[name]):
        partial_path.unlink()
        return False
    with partial_path.open("rb+") as file:
        os.fsync(file.fileno())
    partial_path.replace(get_model_path(name))
    _get_stamp_path(name).write_bytes(_create_stamp(name))
    return True
