"""A movie or image sequence as a source that the backend requests part by part."""

import copy
from pathlib import Path
from typing import Any

import bpy

from ..datablocks.colour_spaces import get_colour_space
from ..datablocks.images import get_image_path
from ..properties.portrait_settings import PortraitSettings
from ..protocol import MOVIE_PART_BYTES, Payload
from ..utils.errors import UserError
from ..utils.lazy_numpy import np
from .digests import compute_digest, round_values
from .file_checksums import compute_file_checksum, find_numbered_files
from .file_colours import ColourFields, get_footage_colour_fields


def is_footage(image: bpy.types.Image | None) -> bool:
    """Return whether `image` is a movie or an image sequence."""
    return image is not None and image.source in ("MOVIE", "SEQUENCE")


def is_movie(image: bpy.types.Image | None) -> bool:
    """Return whether `image` is a movie, which unlike an image sequence has timestamps."""
    return image is not None and image.source == "MOVIE"


def read_footage_position(scene: bpy.types.Scene, settings: PortraitSettings) -> dict[str, float]:
    """Return the field of a render request that selects the current frame: "time" in seconds, or "index"."""
    elapsed_frames = max(scene.frame_current - settings.first_frame, 0) if is_footage(settings.image) else 0
    if is_movie(settings.image) and settings.use_movie_timing:
        return {"time": round_values(elapsed_frames * scene.render.fps_base / scene.render.fps)}
    return {"index": elapsed_frames}


class FootageSource:
    """The current files of a movie or sequence. `key` identifies their content; `fields` go into a lift request."""

    def __init__(self, image: bpy.types.Image) -> None:
        path = get_image_path(image)
        self._is_movie = is_movie(image)
        colour_fields = self.get_colour_fields(image)
        if colour_fields is None:
            raise UserError(
                f"The footage '{image.name}' has the colour space {get_colour_space(image).name} and the alpha mode "
                f"{image.alpha_mode}, but is decoded by its file's metadata; open it again to restore both."
            )
        try:
            self._paths = [path] if self._is_movie else _list_sequence_paths(path)
            checksums = [compute_file_checksum(part_path) for part_path in self._paths]
        except OSError as error:
            raise UserError(f"Cannot read the footage {path} ({error.strerror}); open it again.") from error
        self._colour_fields = colour_fields
        self._mask: MaskFootageSource | None = None
        self.key = compute_digest(checksums, *colour_fields.items())
        length = {"bytes": checksums[0].byte_count} if self._is_movie else {"pictures": len(checksums)}
        self.fields: dict[str, Any] = {"name": f"'{image.name}'", "footage": length} | colour_fields

    @staticmethod
    def get_colour_fields(image: Any) -> ColourFields | None:
        """Return how the backend decodes the files, or None if it cannot follow the settings of `image`."""
        return get_footage_colour_fields(image)

    def copy_with_mask(self, mask: "MaskFootageSource") -> "FootageSource":
        """Return a source whose key, fields and parts include `mask`."""
        masked = copy.copy(self)
        masked._mask, masked.key = mask, compute_digest(self.key, mask.key)
        masked.fields = self.fields | {f"mask_{name}": value for name, value in mask.fields.items()}
        return masked

    def read_part(self, index: int) -> Payload:
        """Return block `index` of a movie or file `index` of a sequence; on a read error, a "message" field.

        The parts of the mask count downwards from -1.
        """
        if index < 0 and self._mask:
            return self._mask.read_part(-1 - index)
        path = self._paths[0 if self._is_movie else index]
        try:
            with path.open("rb") as stream:
                stream.seek(index * MOVIE_PART_BYTES if self._is_movie else 0)
                content = stream.read(MOVIE_PART_BYTES if self._is_movie else -1)
        except OSError as error:
            return {"message": f"Cannot read {path} ({error.strerror}); check the file."}, {}
        fields = {"name": path.name, "suffix": path.suffix.lower()} | self._colour_fields
        return fields, {"file": np.frombuffer(content, np.uint8)}


class MaskFootageSource(FootageSource):
    """A movie or sequence of masks. Its stored values count, whatever its colour space."""

    @staticmethod
    def get_colour_fields(image: Any) -> ColourFields | None:
        return None if image.alpha_mode == "NONE" else {}


def _list_sequence_paths(frame_path: Path) -> list[Path]:
    """Return the files whose names differ from `frame_path` only in the last number, which must be consecutive."""
    frame_path.stat()  # raises OSError if the file is missing
    if not (paths := find_numbered_files(frame_path)):
        raise UserError(f"{frame_path.name} has no frame number; number the images, or set the image to Single Image.")
    first_missing = next(number for number in range(min(paths), max(paths) + 2) if number not in paths)
    if first_missing < max(paths):
        raise UserError(f"Number {first_missing} is missing from the sequence of {frame_path.name}; export it again.")
    return [paths[number] for number in sorted(paths)]
