"""Footage that stays with the client, and is fetched in parts on demand."""

import hashlib
import io
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ..core.types import Array
from ..io.clips import Clip, ImageSequence, Movie
from ..io.mask_clips import MaskClip
from ..protocol import MOVIE_PART_BYTES, Message
from .requests import decode_photo, decode_stored_pixels

_CACHED_MOVIE_PART_COUNT = 4

PartFetcher = Callable[[str, int], Message]
"""Requests one part from the client, by footage key and part index, and blocks until it arrives."""


class RemoteFootage:
    """The footage of a `lift` request. A part is one image of a sequence, or MOVIE_PART_BYTES of a movie file.

    The parts of its mask count downwards from -1.
    """

    def __init__(self, fields: dict[str, Any], fetch_part: PartFetcher) -> None:
        self._fields, self._fetch_part = fields, fetch_part
        self.part_digests: dict[int, str] = {}  # SHA-256 by index, of the parts fetched so far

    def open_clip(self) -> Clip:
        """Return a clip that reads through the client."""
        name, lengths = self._fields["name"], self._fields["footage"]
        if "pictures" in lengths:
            return ImageSequence(name, lengths["pictures"], lambda index: decode_photo(self._read_part(index)))
        return _open_movie(name, lengths["bytes"], self._read_part)

    def open_mask(self) -> MaskClip | None:
        """Return the mask if it is a movie or a sequence, which is likewise read through the client."""
        if (lengths := self._fields.get("mask_footage")) is None:
            return None
        name = self._fields["mask_name"]
        if "pictures" in lengths:
            return MaskClip(name, lengths["pictures"], lambda index: decode_stored_pixels(self._read_mask_part(index)))
        return MaskClip.from_movie(_open_movie(name, lengths["bytes"], self._read_mask_part))

    def _read_mask_part(self, index: int) -> Message:
        return self._read_part(-1 - index)

    def _read_part(self, index: int) -> Message:
        part = self._fetch_part(self._fields["key"], index)
        if index not in self.part_digests:
            self.part_digests[index] = hashlib.sha256(part.arrays["file"].data).hexdigest()
        return part


def _open_movie(name: str, byte_count: int, read_part: Callable[[int], Message]) -> Movie:
    read_block = lru_cache(_CACHED_MOVIE_PART_COUNT)(lambda index: read_part(index).arrays["file"])
    return Movie(name, lambda: io.BufferedReader(_BlockReader(read_block, byte_count)))


class _BlockReader(io.RawIOBase):
    """A seekable file of `byte_count` bytes over blocks of MOVIE_PART_BYTES."""

    def __init__(self, read_block: Callable[[int], Array], byte_count: int) -> None:
        self._read_block, self._byte_count, self._position = read_block, byte_count, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = (0, self._position, self._byte_count)[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        if not 0 <= self._position < self._byte_count:
            return 0
        block_index, start = divmod(self._position, MOVIE_PART_BYTES)
        content = self._read_block(block_index)[start : start + len(buffer)]
        buffer[: len(content)] = content.data
        self._position += len(content)
        return len(content)
