"""A least-recently-used cache of arrays on disk, keyed by the content of their inputs and shared by all processes."""

import hashlib
import logging
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import safetensors.numpy

from ..core.errors import OutputError, SetupError
from ..core.types import Array
from .files import write_atomically
from .model_files import get_home_directory

_DEFAULT_CAPACITY_MEGABYTES = 1000
_MIN_ENTRY_BYTES = 200_000  # what an entry counts for at least, which bounds the number of files
_SUFFIX, _CHECKSUM_BYTES = ".entry", 4  # an entry is a CRC-32, then a safetensors file
_OWNER_ONLY_MODE = 0o700

_logger = logging.getLogger(__name__)
_is_bypassed = ContextVar("is_bypassed", default=False)


def load_or_compute(inputs: Sequence[object], compute: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """Return the result of `compute`, which must depend on `inputs` alone: arrays, and values with a stable `repr`.

    A damaged entry is computed again, and a cache that cannot be written is skipped.
    """
    capacity_bytes = _get_capacity_bytes()
    if not capacity_bytes or _is_bypassed.get():
        return compute()
    path = get_home_directory() / "cache" / f"{_compute_key(inputs)}{_SUFFIX}"
    if (arrays := _read_entry(path)) is not None:
        return arrays
    arrays = compute()
    try:
        path.parent.mkdir(_OWNER_ONLY_MODE, parents=True, exist_ok=True)
        content = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            file.writelines([_compute_checksum(content), content])
        _evict_entries(path.parent, capacity_bytes)
    except (OSError, OutputError) as error:
        _logger.info("Cannot cache a result in %s: %s", path.parent, error)
    return arrays


@contextmanager
def bypass_cache() -> Iterator[None]:
    """Neither read nor write the cache inside the block: for benchmarks, and for inputs that never recur."""
    token = _is_bypassed.set(True)
    try:
        yield
    finally:
        _is_bypassed.reset(token)


def _read_entry(path: Path) -> dict[str, Array] | None:
    """Return the arrays in `path` and mark it as used, or return None if it is missing or damaged."""
    try:
        with path.open("rb") as file:
            checksum, content = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if not content or checksum != _compute_checksum(content):
        return None
    with suppress(OSError):
        os.utime(path)
    return safetensors.numpy.load(content)


def _compute_checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


def _get_capacity_bytes() -> int:
    megabytes = os.environ.get("L2R_CACHE_MEGABYTES") or str(_DEFAULT_CAPACITY_MEGABYTES)
    if not megabytes.isdecimal():
        raise SetupError(f"L2R_CACHE_MEGABYTES is '{megabytes}'; set it to a whole number, or to 0 for no cache.")
    return int(megabytes) * 10**6


def _compute_key(inputs: Sequence[object]) -> str:
    digest = hashlib.sha256()
    for value in inputs:
        if isinstance(value, np.ndarray):
            digest.update(repr((value.dtype.str, value.shape)).encode())
            digest.update(np.ascontiguousarray(value).data)
        else:
            digest.update(repr((value,)).encode())
    return digest.hexdigest()


def _evict_entries(directory: Path, capacity_bytes: int) -> None:
    """Delete the least recently used files beyond `capacity_bytes`. Another process may be doing the same."""
    statuses = {}
    for path in directory.glob(f"*{_SUFFIX}"):
        with suppress(FileNotFoundError):
            statuses[path] = path.stat()
    total_bytes = 0
    for path in sorted(statuses, key=lambda path: statuses[path].st_mtime_ns, reverse=True):
        total_bytes += max(statuses[path].st_size, _MIN_ENTRY_BYTES)
        if total_bytes > capacity_bytes:
            path.unlink(missing_ok=True)
