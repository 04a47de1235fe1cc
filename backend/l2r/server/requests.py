"""Decoding of the images, lights, probes and edits in a client's requests."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.types import Array
from ..imaging.colour import linear_to_srgb, srgb_to_linear
from ..io.hdr import open_image_reader, read_exr_layers
from ..io.photo import PHOTO_SUFFIXES, Photo, read_edited_photo, read_mask, read_photo
from ..io.stored_image import MAX_PIXELS, apply_orientation, open_stored_image
from ..light_estimation.reference import Reference
from ..perception.selection import Correction, Selection
from ..protocol import Message
from ..scene.edit import Edit
from ..scene.environment import Environment, read_environment
from ..scene.light import Light
from ..scene.light_probe import LightProbe
from .client_colours import transform_colours

_STROKE_VALUES = 0, 1, -1  # by label: unpainted, keep, remove
_MATTE_OPTION_NAMES = "is_group_member", "choke", "feather", "despill"
_ALLOWED_SUFFIXES = *PHOTO_SUFFIXES, ".npy", ".safetensors"


def decode_photo(request: Message) -> Photo:
    """Decode an image sent as a `file`, as `pixels` (8-bit sRGB or linear float), or as both if it was edited."""
    fields, arrays = request.fields, request.arrays
    display_name, is_premultiplied = fields.get("name", "the image"), fields.get("premultiplied", False)
    if "file" in arrays:
        with _write_temporary_file(arrays["file"], fields.get("suffix")) as path:
            if "pixels" in arrays:
                decoded_as_srgb = fields.get("decoded_as_srgb", False)
                photo = read_edited_photo(arrays["pixels"], path, display_name, is_premultiplied, decoded_as_srgb)
            else:
                photo = _read_photo_file(path, display_name, fields)
    elif arrays["pixels"].dtype == np.uint8:
        photo = read_photo(arrays["pixels"])
    else:
        photo = Photo.from_linear(arrays["pixels"], is_premultiplied)
    return replace(photo, strokes=decode_paint(request))


def decode_paint(request: Message) -> Array | None:
    """Decode the painted matte fix, as in `Photo.strokes`."""
    labels = request.arrays.get("strokes")
    return None if labels is None else np.array(_STROKE_VALUES, np.float32)[labels]


def decode_selection(request: Message, photo: Photo | None = None) -> Selection:
    """Decode the choice of a person and their matte. The mask is resized to `photo`, if that is given."""
    fields, mask = request.fields, _decode_mask_pixels(request)
    return Selection(
        person_index=fields.get("face"),
        mask=None if mask is None else read_mask(mask, *(photo.rgb if photo else mask).shape[:2]),
        corrections=tuple(
            Correction(tuple((x, y) for x, y in correction["points"]), correction["is_removal"])
            for correction in fields.get("corrections", ())
        ),
        **{name: fields[name] for name in _MATTE_OPTION_NAMES if name in fields},
    )


def decode_stored_pixels(request: Message) -> Array:
    """Return the stored values of the request's `file`, upright and without colour conversion."""
    with (
        _write_temporary_file(request.arrays["file"], request.fields.get("suffix")) as path,
        open_stored_image(path, request.fields["name"]) as image,
    ):
        return image.read_pixels()


def decode_reference(request: Message) -> Reference:
    """Decode the request's image as a reference portrait."""
    return Reference.read(decode_photo(request), device=request.fields.get("device"))


def decode_light(request: Message) -> Light:
    """Decode an equirectangular environment map, or estimate one if the image is a `reference` portrait."""
    if request.fields.get("reference"):
        return decode_reference(request).light
    if "pixels" not in request.arrays:
        with _write_temporary_file(request.arrays["file"], request.fields.get("suffix")) as path:
            radiance = read_environment(path, request.fields["name"], as_rec709=True).radiance
        return Light(Environment(transform_colours(radiance, request.fields.get("rec709_matrix")).clip(0)))
    pixels = request.arrays["pixels"]
    return Light.from_array(srgb_to_linear(pixels) if pixels.dtype == np.uint8 else pixels)


def decode_light_probe(request: Message) -> LightProbe:
    """Decode the panorama and the per-light sphere renders of a `surroundings` request."""
    rec709_matrix = request.fields.get("rec709_matrix")
    with (
        _write_temporary_file(request.arrays["file"], ".exr") as path,
        open_image_reader(path, "the scene's probe") as reader,
    ):
        panorama = transform_colours(reader.read_rows(0, reader.height), rec709_matrix)
    angular_radii, layers = request.fields["radii"], {}
    if angular_radii:
        with _write_temporary_file(request.arrays["lamps"], ".exr") as path:
            layers = read_exr_layers(path)
    sphere_renders = [
        (transform_colours(layers[f"Combined_{group}"], rec709_matrix), radius)
        for group, radius in angular_radii.items()
    ]
    return LightProbe.from_renders(panorama, sphere_renders)


def decode_edits(request: Message) -> list[Edit]:
    """Decode the semantic edits of a `render` request."""
    edits = []
    for index, edit_fields in enumerate(request.fields.get("edits", ())):
        with _write_temporary_file(request.arrays[f"edit {index}"], edit_fields["suffix"]) as path:
            edits.append(Edit.from_file(path, edit_fields["strength"], edit_fields["name"]))
    return edits


def _decode_mask_pixels(request: Message) -> Array | None:
    """Return the mask's stored values, upright. Edited `mask_pixels` take their orientation from `mask_file`."""
    fields, pixels = request.fields, request.arrays.get("mask_pixels")
    if pixels is not None and fields.get("mask_decoded_as_srgb"):
        pixels = np.dstack([linear_to_srgb(pixels[..., :3]), pixels[..., 3:]])
    if "mask_file" not in request.arrays:
        return pixels
    with (
        _write_temporary_file(request.arrays["mask_file"], fields.get("mask_suffix")) as path,
        open_stored_image(path, fields.get("mask_name", "the mask")) as image,
    ):
        return image.read_pixels() if pixels is None else apply_orientation(pixels, image.orientation)


def _read_photo_file(path: Path, display_name: str, fields: dict[str, Any]) -> Photo:
    """Decode a file by its colour tags or, if it is linear and has none or they are ignored, by `rec709_matrix`."""
    rec709_matrix, ignores_tags = fields.get("rec709_matrix"), fields.get("ignore_colour_tags")
    if rec709_matrix or ignores_tags:
        with open_image_reader(path, display_name, MAX_PIXELS) as reader:
            if ignores_tags or not reader.has_colour_tags:
                pixels = transform_colours(reader.read_rows(0, reader.height), rec709_matrix)
                return Photo.from_linear(pixels, premultiplied=True)
    return read_photo(path, display_name)


@contextmanager
def _write_temporary_file(content: Array, suffix: str | None) -> Iterator[Path]:
    """Yield a file in a private directory, for readers that accept only a path. An unknown `suffix` is dropped."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "file" + (suffix if suffix in _ALLOWED_SUFFIXES else ""))
        path.write_bytes(content.data)
        yield path
