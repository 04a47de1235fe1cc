"""Checksums of the textures and other files that shaders and volumes read."""

import zlib
from pathlib import Path
from typing import Any

from ..datablocks.images import get_image_path, read_flat_pixels
from .file_checksums import FileChecksum, compute_file_checksum, find_numbered_files

_FIRST_UDIM_NUMBER = 1001
_UDIM_COLUMN_COUNT = 10


def compute_image_checksums(image: Any) -> object:
    """Return values that identify the pixels of `image`, in all its tiles and frames, before colour management."""
    unsaved_checksum = image.is_dirty and zlib.crc32(read_flat_pixels(image).data)
    return unsaved_checksum, _compute_source_checksums(image)


def compute_path_checksums(path: Path, is_sequence: bool = False) -> dict[int, FileChecksum] | None:
    """Return the checksums of a sequence's files by number, or of one file under 0; None if any is unreadable."""
    try:
        paths = (is_sequence and find_numbered_files(path)) or {0: path}
        return {number: compute_file_checksum(numbered_path) for number, numbered_path in paths.items()}
    except OSError:
        return None


def _compute_source_checksums(image: Any) -> object:
    if image.source == "GENERATED":
        size = image.generated_width, image.generated_height
        return image.generated_type, image.generated_color[:], size, image.use_generated_float
    if image.packed_files:
        files = [entry.packed_file for entry in image.packed_files]
        return [{0: FileChecksum(file.size, zlib.crc32(file.data))} for file in files]
    path = get_image_path(image)
    if image.source == "TILED":
        return [compute_path_checksums(_get_tile_path(path, tile.number)) for tile in image.tiles]
    return [compute_path_checksums(path, image.source == "SEQUENCE")]


def _get_tile_path(path: Path, udim_number: int) -> Path:
    row, column = divmod(udim_number - _FIRST_UDIM_NUMBER, _UDIM_COLUMN_COUNT)
    return Path(str(path).replace("<UDIM>", str(udim_number)).replace("<UVTILE>", f"u{column + 1}_v{row + 1}"))
