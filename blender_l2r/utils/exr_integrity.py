"""Detection of truncated and corrupted EXR files, which Blender loads without an error.

Blender 4.2's Python module has no OpenImageIO, so this follows the OpenEXR file layout for single-part scanline files.
"""

import io
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from .file_versions import FileVersion, read_file_version
from .state import get_state

_MAGIC_NUMBER = b"\x76\x2f\x31\x01"
_NON_SCANLINE_FLAGS = 0x200 | 0x800 | 0x1000  # tiled, deep and multi-part
_HALF_PIXEL_TYPE = 1  # of 2 bytes; the other types have 4
_ZLIB_COMPRESSIONS = 2, 3, 5  # ZIPS, ZIP and PXR24, whose streams end with a checksum
_SCANLINES_PER_CHUNK = 1, 1, 1, 16, 32, 16, 32, 32, 32, 256, 256, 32  # by compression


@dataclass
class _VerifiedFiles:
    versions: dict[Path, FileVersion] = field(default_factory=dict)


def is_exr_intact(path: Path) -> bool:
    """Return whether `path` is a readable and complete EXR file. An intact file is read again only if it changes."""
    verified_versions = get_state(_VerifiedFiles).versions
    try:
        version = read_file_version(path)
        if verified_versions.get(path) != version:
            _verify_content(io.BytesIO(path.read_bytes()))
            verified_versions[path] = version
    except (OSError, ValueError, LookupError, OverflowError, struct.error, zlib.error):
        return False
    return True


def _verify_content(stream: io.BytesIO) -> None:
    """Raise an exception unless the offset table leads to every chunk, and every chunk is complete."""
    magic_number, flags = struct.unpack("<4sI", stream.read(8))
    if magic_number != _MAGIC_NUMBER:
        raise ValueError("wrong magic number")
    if flags & _NON_SCANLINE_FLAGS:  # not written by the backend, so the user has replaced the frame
        return
    attributes = _read_attributes(stream)
    min_x, min_y, max_x, max_y = struct.unpack("<4i", attributes[b"dataWindow"])
    compression = attributes[b"compression"][0]
    scanline_bytes = (max_x - min_x + 1) * _sum_channel_bytes(io.BytesIO(attributes[b"channels"]))
    chunk_rows = range(min_y, max_y + 1, _SCANLINES_PER_CHUNK[compression])
    offsets = struct.unpack(f"<{len(chunk_rows)}Q", stream.read(8 * len(chunk_rows)))
    for expected_row, offset in zip(chunk_rows, offsets, strict=True):
        stream.seek(offset)
        row, byte_count = struct.unpack("<iI", stream.read(8))
        chunk = stream.read(byte_count)
        if row != expected_row or not chunk or len(chunk) != byte_count:
            raise ValueError(f"incomplete chunk at row {expected_row}")
        is_compressed = byte_count < scanline_bytes * min(chunk_rows.step, max_y + 1 - row)
        if is_compressed and compression in _ZLIB_COMPRESSIONS:
            zlib.decompress(chunk)


def _read_attributes(stream: io.BytesIO) -> dict[bytes, bytes]:
    attributes = {}
    while name := _read_string(stream):
        _read_string(stream)  # the type's name
        (byte_count,) = struct.unpack("<I", stream.read(4))
        attributes[name] = stream.read(byte_count)
    return attributes


def _sum_channel_bytes(channel_list: io.BytesIO) -> int:
    """Return the size of one uncompressed pixel."""
    pixel_bytes = 0
    while _read_string(channel_list):
        (pixel_type,) = struct.unpack("<i12x", channel_list.read(16))
        pixel_bytes += 2 if pixel_type == _HALF_PIXEL_TYPE else 4
    return pixel_bytes


def _read_string(stream: io.BytesIO) -> bytes:
    """Read a null-terminated string."""
    return b"".join(iter(lambda: stream.read(1).strip(b"\0"), b""))
