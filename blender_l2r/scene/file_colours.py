"""Whether the backend can decode an image's file in the colour space that the image has in Blender.

The `get_*_colour_fields` functions return the fields to send with the file (see docs/protocol.md), or None if only
Blender can decode it.
"""

from functools import lru_cache
from pathlib import Path
from typing import Any

from ..datablocks.colour_config import detect_movie_space_name, detect_space_name, get_config_key
from ..datablocks.colour_spaces import MatrixRows, get_colour_space
from ..datablocks.images import get_image_path
from ..utils.file_versions import FileVersion, read_file_version

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp")
HEIF_SUFFIXES = (".heic", ".heif")  # Blender cannot decode these, but the backend can
_HDR_SUFFIXES = (".hdr", ".exr")
_TIFF_SUFFIXES = (".tif", ".tiff")
_DETECTION_CACHE_SIZE = 64

ColourFields = dict[str, Any]


def get_photo_colour_fields(image: Any) -> ColourFields | None:
    """The file's own colour metadata decides, unless the user or a file rule has assigned another colour space.

    sRGB never counts as such a choice, because Blender 4 assigns it whatever the file's profile.
    """
    suffix = get_image_path(image).suffix.lower()
    if suffix in HEIF_SUFFIXES:
        return {}
    if suffix not in PHOTO_SUFFIXES + _HDR_SUFFIXES or image.alpha_mode == "NONE":
        return None
    colour_space = get_colour_space(image)
    if suffix in _HDR_SUFFIXES and colour_space.is_linear:
        override_fields = {} if _has_detected_colour_space(image) else {"ignore_colour_tags": True}
        return create_matrix_fields(colour_space.rec709_matrix) | override_fields
    return {} if (suffix in PHOTO_SUFFIXES and colour_space.is_srgb) or _has_detected_colour_space(image) else None


def get_footage_colour_fields(image: Any) -> ColourFields | None:
    """A sequence is treated as its image would be. A movie is decoded by its tags."""
    if image.alpha_mode == "NONE":
        return None
    if image.source == "SEQUENCE" and (fields := get_photo_colour_fields(image)) is not None:
        return fields
    return {} if get_colour_space(image).is_srgb or _has_tagged_movie_colour_space(image) else None


def get_environment_colour_fields(image: Any) -> ColourFields | None:
    """The assigned colour space decides, since the scene's objects are lit by the same image."""
    suffix, colour_space = get_image_path(image).suffix.lower(), get_colour_space(image)
    if image.alpha_mode == "NONE":
        return None
    if suffix in _HDR_SUFFIXES:
        return create_matrix_fields(colour_space.rec709_matrix) if colour_space.is_linear else None
    is_integer = suffix in PHOTO_SUFFIXES and not (suffix in _TIFF_SUFFIXES and image.is_float)
    return {} if is_integer and colour_space.is_srgb else None


def create_matrix_fields(rec709_matrix: MatrixRows | None) -> ColourFields:
    """Return the fields of a linear file whose colours `rec709_matrix` converts; none for Rec. 709."""
    return {"rec709_matrix": rec709_matrix} if rec709_matrix else {}


def _has_tagged_movie_colour_space(image: Any) -> bool:
    """Return whether `image` is a movie with the colour space that Blender derives from its tags."""
    try:
        return bool(
            image.source == "MOVIE" and image.colorspace_settings.name == detect_movie_space_name(get_image_path(image))
        )
    except RuntimeError:
        return True  # reading the file reports the cause


def _has_detected_colour_space(image: Any) -> bool:
    """Return whether `image` has the colour space that Blender derives from the content of its file."""
    if image.packed_file:
        detected_name = detect_space_name(image.packed_file.data)
    else:
        path = get_image_path(image)
        try:
            detected_name = _detect_file_space_name(path, read_file_version(path), get_config_key())
        except OSError:
            return False
    return bool(image.colorspace_settings.name == detected_name)


@lru_cache(maxsize=_DETECTION_CACHE_SIZE)
def _detect_file_space_name(path: Path, version: FileVersion, config_key: str) -> str:
    """`version` and `config_key` serve only as cache keys."""
    return detect_space_name(path.read_bytes())
