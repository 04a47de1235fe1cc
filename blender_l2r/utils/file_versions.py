"""File metadata that changes whenever the content does, as the key of memoised results."""

from pathlib import Path
from typing import NamedTuple


class FileVersion(NamedTuple):
    """The inode and the status change time reveal a replacement that preserves the size and the modification time."""

    byte_count: int
    modified_nanoseconds: int
    status_changed_nanoseconds: int
    inode: int


def read_file_version(path: Path) -> FileVersion:
    """Return the version of the file at `path`, or raise OSError."""
    status = path.stat()
    return FileVersion(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
