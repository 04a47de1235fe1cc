"""Colour spaces of images, and conversion between the file's working space and the backend's linear Rec. 709.

Names differ between OpenColorIO configs, so a colour space is identified by how Blender converts sample colours from
it. A `config_key` parameter serves only as a cache key.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from mathutils import Color

from ..utils.lazy_numpy import np
from .colour_config import (
    SAMPLE_COLOURS,
    decode_sample_colours,
    get_config_key,
    get_default_space_name,
    get_working_primaries,
    list_space_names,
)

MatrixRows = list[list[float]]
"""A 3 x 3 matrix for RGB column vectors."""

_TOLERANCE = 1e-3  # linear; Blender's own matrices and those of a config differ by up to 3e-4
_MATRIX_DECIMALS = 4
_REC709_NAME_HINTS = "709", "srgb"
_CACHE_SIZE = 256


@dataclass(frozen=True)
class ColourSpace:
    """The properties of a colour space that the backend can reproduce."""

    name: str
    is_srgb: bool
    is_linear: bool  # also true for non-colour data, which Blender uses as working space values
    rec709_matrix: MatrixRows | None  # of a linear space with other primaries than Rec. 709


def get_colour_space(image: Any) -> ColourSpace:
    """Return the properties of the colour space that is assigned to `image`."""
    settings = image.colorspace_settings
    if not settings.name:
        _ = image.size[0]  # Blender assigns a missing colour space when it decodes the file
    return _measure_colour_space(settings.name or get_default_space_name(is_float=False), get_config_key())


def get_working_space_matrix() -> MatrixRows | None:
    """Return the matrix from the file's working space to linear Rec. 709, or None if that is the working space."""
    return _round_matrix(_find_working_primaries(get_config_key()))


def get_output_matrix() -> MatrixRows | None:
    """Return the matrix from linear Rec. 709 to the space of `assign_linear_colour_space`; None if they are equal."""
    rec709_matrix = _find_linear_space(get_config_key()).rec709_matrix
    return rec709_matrix and _round_matrix(np.linalg.inv(rec709_matrix).T)


def convert_to_rec709(pixels: Any, rec709_matrix: MatrixRows | None) -> None:
    """Multiply the colours of float32 `pixels` [height, width, channels] by `rec709_matrix` in place, unclipped."""
    if rec709_matrix and pixels.shape[2] >= 3:
        transposed_matrix = np.array(rec709_matrix, np.float32).T
        for row in pixels:
            row[:, :3] = row[:, :3] @ transposed_matrix


def assign_linear_colour_space(image: Any) -> None:
    """Mark `image` as the backend's linear output, which Blender then converts to any working space by itself."""
    image.colorspace_settings.name = _find_linear_space(get_config_key()).name


def assign_srgb_colour_space(image: Any) -> None:
    """Mark `image` as sRGB or, in a config without that colour space, as the default of 8-bit images."""
    image.colorspace_settings.name = _find_srgb_space_name(get_config_key())


def assign_data_colour_space(image: Any) -> None:
    """Mark `image` as non-colour data, which Blender does not convert."""
    image.colorspace_settings.is_data = True


@lru_cache(maxsize=_CACHE_SIZE)
def _find_linear_space(config_key: str) -> ColourSpace:
    """Return linear Rec. 709 or, in a config without that colour space, another linear one."""
    linear_spaces = []
    for colour_space in _iterate_colour_spaces(config_key):
        if colour_space.is_linear:
            if colour_space.rec709_matrix is None:
                return colour_space
            linear_spaces.append(colour_space)
    return linear_spaces[0]  # the working space is one


@lru_cache(maxsize=_CACHE_SIZE)
def _find_srgb_space_name(config_key: str) -> str:
    names = (colour_space.name for colour_space in _iterate_colour_spaces(config_key) if colour_space.is_srgb)
    return next(names, None) or get_default_space_name(is_float=False)


def _iterate_colour_spaces(config_key: str) -> Iterator[ColourSpace]:
    """Yield the defaults and the likely names first, since measuring the others may load large lookup tables."""
    names = list_space_names()
    default_names = [name for name in map(get_default_space_name, (False, True)) if name in names]
    for name in [*default_names, *_filter_rec709_names(names), *names]:
        yield _measure_colour_space(name, config_key)


@lru_cache(maxsize=_CACHE_SIZE)
def _measure_colour_space(name: str, config_key: str) -> ColourSpace:
    colours = decode_sample_colours(name) @ _find_working_primaries(config_key)
    is_linear = _is_linear(colours)
    return ColourSpace(name, _is_srgb(colours), is_linear, _round_matrix(colours[:3]) if is_linear else None)


@lru_cache(maxsize=_CACHE_SIZE)
def _find_working_primaries(config_key: str) -> Any:
    """Return the working space's primaries in linear Rec. 709, as the rows of a matrix [3, 3].

    Blender assumes Rec. 709 in a config without an interchange role, such as that of ACES 1.2. Only the names of its
    colour spaces then tell which one is Rec. 709.
    """
    primaries = np.array(get_working_primaries())
    if _round_matrix(primaries) is None and not _is_srgb(decode_sample_colours(get_default_space_name(is_float=False))):
        for colours in map(decode_sample_colours, _filter_rec709_names(list_space_names())):
            if _is_linear(colours):
                return np.linalg.inv(colours[:3])
    return primaries


def _filter_rec709_names(names: list[str]) -> list[str]:
    return [name for hint in _REC709_NAME_HINTS for name in names if hint in name.lower()]


def _is_linear(colours: Any) -> bool:
    """Return whether `colours` are an invertible linear map of SAMPLE_COLOURS."""
    is_invertible = bool(abs(np.linalg.det(colours[:3])) > _TOLERANCE)
    return is_invertible and _is_close(np.array(SAMPLE_COLOURS) @ colours[:3], colours)


def _is_srgb(colours: Any) -> bool:
    """Return whether linear Rec. 709 `colours` are SAMPLE_COLOURS decoded as sRGB."""
    decoded_samples = (Color(sample).from_srgb_to_scene_linear() for sample in SAMPLE_COLOURS)
    return _is_close(colours, [colour.from_scene_linear_to_rec709_linear()[:] for colour in decoded_samples])


def _is_close(first: Any, second: Any) -> bool:
    return np.allclose(first, second, rtol=0, atol=_TOLERANCE)


def _round_matrix(primaries: Any) -> MatrixRows | None:
    """Return the matrix whose columns are the rows of `primaries` [3, 3], or None for the identity."""
    if _is_close(primaries, np.eye(3)):
        return None
    rows: MatrixRows = (np.round(np.transpose(primaries), _MATRIX_DECIMALS) + 0).tolist()  # + 0 turns -0.0 into 0.0
    return rows
