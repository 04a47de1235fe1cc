"""Content checksums of input files, memoised so that an unchanged file is read once."""

import json
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..properties.locations import get_home_directory
from ..utils.file_versions import FileVersion, read_file_version
from ..utils.state import get_state
from .digests import compute_digest

_READ_CHUNK_BYTES = 4 << 20
_MIN_PERSISTED_FILE_BYTES = 1 << 20  # the checksum of a smaller file is memoised only in memory
_MEMO_DIRECTORY_NAME = "checksums"


class FileChecksum(NamedTuple):
    """The identity of a file's content. It is equal for all copies, whatever their names and modification times."""

    byte_count: int
    crc32: int


@dataclass
class _ChecksumMemo:
    entries: dict[Path, tuple[FileVersion, FileChecksum]] = field(default_factory=dict)
    has_unreported_change: bool = False


def compute_file_checksum(path: Path) -> FileChecksum:
    """Return the checksum of the file at `path`, or raise OSError."""
    memo, version = get_state(_ChecksumMemo), read_file_version(path)
    if path not in memo.entries or memo.entries[path][0] != version:
        memo.has_unreported_change |= path in memo.entries
        is_large = version.byte_count >= _MIN_PERSISTED_FILE_BYTES
        crc32 = _read_persisted_crc32(path, version) if is_large else _compute_crc32(path)
        memo.entries[path] = version, FileChecksum(version.byte_count, crc32)
    return memo.entries[path][1]


def poll_file_changes() -> bool:
    """Return whether a file whose checksum was computed has been modified or deleted since the previous call."""
    memo = get_state(_ChecksumMemo)
    current_entries = {}
    for path, entry in memo.entries.items():
        with suppress(OSError):
            if read_file_version(path) == entry[0]:
                current_entries[path] = entry
    has_change = memo.has_unreported_change or len(current_entries) < len(memo.entries)
    memo.entries, memo.has_unreported_change = current_entries, False
    return has_change


def find_numbered_files(path: Path) -> dict[int, Path]:
    """Return, by ascending number, the files whose names differ from that of `path` only in their last number.

    The result is empty if the name has no number. An unreadable directory raises OSError.
    """
    if not (stem_match := re.fullmatch(r"(.*?)\d+(\D*)", path.stem)):
        return {}
    pattern = re.compile(rf"{re.escape(stem_match[1])}(\d+){re.escape(stem_match[2] + path.suffix)}")
    matches = ((pattern.fullmatch(sibling.name), sibling) for sibling in path.parent.iterdir())
    return dict(sorted((int(match[1]), sibling) for match, sibling in matches if match))


def _read_persisted_crc32(path: Path, version: FileVersion) -> int:
    """Memoise in the home directory, since a render farm starts one Blender per frame."""
    memo_path = get_home_directory() / _MEMO_DIRECTORY_NAME / f"{compute_digest(str(path))}.json"
    with suppress(OSError, ValueError, TypeError):  # absent, or being written by another Blender
        stored_version, stored_crc32 = json.loads(memo_path.read_bytes())
        if tuple(stored_version) == version:
            return int(stored_crc32)
    crc32 = _compute_crc32(path)
    with suppress(OSError):  # a read-only home directory
        memo_path.parent.mkdir(parents=True, exist_ok=True)
        memo_path.write_text(json.dumps([version, crc32]))
    return crc32


def _compute_crc32(path: Path) -> int:
    crc32 = 0
    with path.open("rb") as file:
        for chunk in iter(partial(file.read, _READ_CHUNK_BYTES), b""):
            crc32 = zlib.crc32(chunk, crc32)
    return crc32
