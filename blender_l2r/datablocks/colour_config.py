"""Queries of the active OpenColorIO config. Blender has no API for them, so they load and decode temporary images."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bpy
from mathutils import Color

from ..utils.lazy_numpy import np

SAMPLE_COLOURS = (1, 0, 0), (0, 1, 0), (0, 0, 1), (0.75, 0.5, 0.25), (0.125, 0.125, 0.125)  # the primaries come first
_RADIANCE_EXPONENT, _RADIANCE_UNIT_MANTISSA = 129, 128  # together, the value 1
_WORKING_SPACE_ROLE = "scene_linear"  # listed among the colour spaces, but changes with the file's working space


def get_config_path() -> str | None:
    """Return the path or URI of the active config, in the Blender releases that report it and can change it."""
    return getattr(getattr(bpy.data, "colorspace", None), "ocio_config_path", None) or None


def get_config_key() -> str:
    """Return a cache key that changes with the active config and the working space."""
    return repr((get_config_path(), get_working_primaries()))


def get_working_primaries() -> list[tuple[float, ...]]:
    """Return the working space's primaries in linear Rec. 709, or the identity if the config does not define them."""
    return [Color(primary).from_scene_linear_to_rec709_linear()[:] for primary in SAMPLE_COLOURS[:3]]


def get_default_space_name(is_float: bool) -> str:
    """Return the colour space of a new 8-bit or floating-point image."""
    with _open_temporary_images() as images:
        return str(images.new("Sample", 1, 1, float_buffer=is_float).colorspace_settings.name)


def list_space_names() -> list[str]:
    """Return the colour spaces that can be assigned to an image, except those of non-colour data."""
    names = []
    with _open_temporary_images() as images:
        settings = images.new("Sample", 1, 1).colorspace_settings
        for name in settings.bl_rna.properties["name"].enum_items.keys():  # noqa: SIM118
            settings.name = name
            if name != _WORKING_SPACE_ROLE and not settings.is_data:
                names.append(name)
    return names


def detect_space_name(content: bytes) -> str:
    """Return the colour space that Blender assigns to an image file by its `content` alone, without file rules."""
    with tempfile.TemporaryDirectory() as directory, _open_temporary_images() as images:
        path = Path(directory, "image")
        path.write_bytes(content)
        return str(images.load(str(path)).colorspace_settings.name)


def detect_movie_space_name(path: Path) -> str:
    """Return the colour space that Blender assigns to the movie at `path`. An unreadable file raises RuntimeError."""
    with _open_temporary_images() as images:
        movie = images.load(str(path))
        _ = movie.size[0]  # Blender assigns it when it first decodes a frame
        return str(movie.colorspace_settings.name)


def decode_sample_colours(space_name: str) -> Any:
    """Return SAMPLE_COLOURS [count, 3], converted from the colour space `space_name` to the working space."""
    content = f"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 1 +X {len(SAMPLE_COLOURS)}\n".encode()
    for colour in SAMPLE_COLOURS:
        content += bytes([*(int(value * _RADIANCE_UNIT_MANTISSA) for value in colour), _RADIANCE_EXPONENT])
    with _open_temporary_images() as images:
        image = images.new("Sample", 1, 1)
        image.pack(data=content, data_len=len(content))
        image.source = "FILE"
        image.colorspace_settings.name = space_name
        return np.reshape(image.pixels[:], (len(SAMPLE_COLOURS), -1))[:, :3]


@contextmanager
def _open_temporary_images() -> Iterator[Any]:
    """Yield an image collection outside the open file, which is neither modified nor tagged for an update."""
    blend_data: Any = bpy.data
    with blend_data.temp_data() as temporary_data:
        yield temporary_data.images
