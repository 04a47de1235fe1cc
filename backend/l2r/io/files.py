"""Atomic file output, in which a failure never leaves a partial file, and file names that libraries cannot encode."""

import errno
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..core.errors import OutputError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield the path of an empty temporary file, which replaces `path` if the block succeeds.

    The temporary file is in the same directory, which is created if necessary, and has the same suffix in lower case.
    An OSError is raised as OutputError.
    """
    with write_all_atomically([path]) as (temporary_path,):
        yield temporary_path


@contextmanager
def write_all_atomically(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """As `write_atomically`, for files that belong together: none is replaced until all of them are on the disk."""
    temporary_paths = [path.parent / f".l2r-{os.urandom(6).hex()}{path.suffix.lower()}" for path in paths]
    try:
        for path, temporary_path in zip(paths, temporary_paths, strict=True):
            _check_file_name(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path.touch()
        yield temporary_paths
        for temporary_path in temporary_paths:
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())  # a network file system reports a full disk only here
        for path, temporary_path in zip(paths, temporary_paths, strict=True):
            temporary_path.replace(path)
    except OSError as error:
        raise create_output_error(", ".join([str(paths[0]), *(path.name for path in paths[1:])]), error) from error
    finally:
        for temporary_path in temporary_paths:
            with suppress(OSError):
                temporary_path.unlink()


def check_writable(path: Path) -> None:
    """Raise OutputError if `path` cannot be created, and create nothing. Call this before a long computation."""
    try:
        _check_file_name(path)
        tempfile.TemporaryFile(dir=_find_existing_parent(path)).close()
    except OSError as error:
        raise create_output_error(path, error) from error


def create_output_error(path: Path | str, error: OSError) -> OutputError:
    """Return the error for a failure to write `path`, with the remedy for its cause."""
    match error.errno:
        case errno.ENOSPC | errno.EDQUOT:
            remedy = "free some space, or choose another directory"
        case errno.ENAMETOOLONG | errno.EISDIR:
            remedy = "choose another name"
        case _:
            remedy = "choose another directory"
    return OutputError(f"Cannot write {path} ({error.strerror or error}); {remedy}.")


@contextmanager
def alias_as_utf8(path: Path) -> Iterator[str]:
    """Yield a name of `path` for a library, such as OpenImageIO, that accepts only UTF-8 file names.

    If the path has other bytes, the name is that of a temporary symbolic link with the same suffix.
    """
    if str(path).encode(errors="replace") == os.fsencode(path):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as directory:
        link_path = Path(directory, f"file{path.suffix if path.suffix.isascii() else ''}")
        link_path.symlink_to(path.absolute())
        yield str(link_path)


def _find_existing_parent(path: Path) -> Path:
    parents = path.absolute().parents
    return next((directory for directory in parents if directory.exists()), path.parent)


def _check_file_name(path: Path) -> None:
    """Raise OSError if `path` is a directory, or if the file system rejects one of its components as too long."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    existing_parent = _find_existing_parent(path)
    for name in path.absolute().parts[len(existing_parent.parts) :]:
        with suppress(FileNotFoundError):
            (existing_parent / name).lstat()
