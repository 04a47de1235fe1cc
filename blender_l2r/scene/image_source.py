"""A still image as a source that is sent to the backend.

Blender ignores a photo's EXIF orientation and colour profile, so an unmodified image is sent as its file.
"""

import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import bpy

from ..datablocks.colour_spaces import (
    assign_data_colour_space,
    convert_to_rec709,
    get_colour_space,
    get_working_space_matrix,
)
from ..datablocks.handles import DatablockHandle
from ..datablocks.images import get_image_path, read_flat_pixels
from ..protocol import MAX_PAYLOAD_BYTES, Payload
from ..utils.errors import UserError, require_value
from ..utils.lazy_numpy import np
from ..utils.steps import Step, Steps
from .digests import compute_digest
from .file_checksums import compute_file_checksum
from .file_colours import PHOTO_SUFFIXES, get_environment_colour_fields, get_photo_colour_fields
from .fingerprints import FingerprintCache

_MAX_PIXEL_COUNT = 160_000_000
_READ_CHUNK_BYTES = 4 << 20
_READ_PROGRESS_FRACTION = 0.05


class ImageSource:
    """The current content of a photo: its file, its pixels, or both. `key` changes whenever the content does."""

    get_colour_fields = staticmethod(get_photo_colour_fields)
    _metadata_suffixes: tuple[str, ...] = PHOTO_SUFFIXES  # of files sent with the pixels, for orientation and profile

    def __init__(self, image: bpy.types.Image) -> None:
        if image.source not in ("FILE", "GENERATED"):
            raise UserError(f"'{image.name}' is not a still image; choose a single image.")
        self._image = DatablockHandle(image, "images")
        self._path = get_image_path(image)
        suffix = self._path.suffix.lower()
        has_file = image.source == "FILE" and (image.packed_file is not None or self._path.is_file())
        colour_fields = self.get_colour_fields(image) if has_file and not image.is_dirty else None
        self._sends_file = colour_fields is not None or (has_file and suffix in self._metadata_suffixes)
        self._fields: dict[str, Any] = {"name": f"'{image.name}'", "suffix": suffix}
        self._pixels = None
        if colour_fields is None:
            self._pixels = self._read_pixels(image)
            self.key = compute_digest(self._pixels.shape, zlib.crc32(self._pixels.data), suffix)
        else:
            self._fields |= colour_fields
            self.key = compute_digest(*self._compute_checksum(image), *colour_fields.items())

    def load_payload(self) -> Steps[Payload]:
        """Return the request's fields and its arrays: "pixels", "file" or both."""
        arrays = {} if self._pixels is None else {"pixels": self._pixels}
        if self._sends_file:
            image = self._image.get_datablock()
            content = _read_packed_file(image) if image.packed_file else (yield from self._read_file())
            arrays["file"] = np.frombuffer(content, np.uint8)
        return self._fields, arrays

    def _compute_checksum(self, image: bpy.types.Image) -> tuple[int, int]:
        if image.packed_file:
            return image.packed_file.size, zlib.crc32(_read_packed_file(image))
        with _guard_file_read(self._path):
            return compute_file_checksum(self._path)

    def _read_file(self) -> Steps[bytearray]:
        content = bytearray()
        with _guard_file_read(self._path), self._path.open("rb") as file:
            for chunk in iter(partial(file.read, _READ_CHUNK_BYTES), b""):
                content += chunk
                yield Step(f"Reading {self._image.name}", _READ_PROGRESS_FRACTION)
        return content

    def _read_pixels(self, image: Any) -> Any:
        """Return [height, width, channels], top row first, as uint8 sRGB or as float32 linear Rec. 709."""
        width, height = image.size
        if not width or not height:
            raise UserError(f"The file of '{image.name}' is missing or unreadable ({self._path}); open it again.")
        if width * height > _MAX_PIXEL_COUNT:
            raise UserError(f"'{image.name}' has more than {_MAX_PIXEL_COUNT // 10**6} megapixels; use a smaller copy.")
        colour_space = get_colour_space(image)
        needs_conversion = not (image.is_float or colour_space.is_linear or colour_space.is_srgb)
        flat_pixels = _read_scene_linear_pixels(image) if needs_conversion else read_flat_pixels(image)
        pixels = flat_pixels.reshape(height, width, -1)[::-1]
        if image.alpha_mode == "NONE":
            pixels = pixels[..., :3]
        is_scene_linear = self._fields["premultiplied"] = image.is_float or needs_conversion
        self._fields["decoded_as_srgb"] = colour_space.is_srgb  # so the file's profile still has to be applied
        if is_scene_linear or colour_space.is_linear:
            convert_to_rec709(pixels, get_working_space_matrix() if is_scene_linear else colour_space.rec709_matrix)
            return np.ascontiguousarray(pixels)
        flat_pixels *= 255  # in place, so this also scales the view `pixels`
        flat_pixels += 0.5
        return pixels.astype(np.uint8, order="C")


class EnvironmentSource(ImageSource):
    """The current content of a world's image, which has the colours and the orientation that Blender renders."""

    get_colour_fields = staticmethod(get_environment_colour_fields)
    _metadata_suffixes = ()


def read_image_source(
    image: bpy.types.Image, fingerprints: FingerprintCache, source_class: type[ImageSource] = ImageSource
) -> ImageSource:
    """Return the source of `image`, from the cache unless it is sent as an external file.

    An external file is cheap to check and can change without a depsgraph update; pixels in Blender are neither.
    """
    is_external = image.source == "FILE" and not (image.is_dirty or image.packed_file)
    if is_external and source_class.get_colour_fields(image) is not None:
        return source_class(image)
    return fingerprints.read_cached(image, source_class)


def _read_scene_linear_pixels(image: Any) -> Any:
    """Convert through a temporary EXR file: Blender linearises an 8-bit image only when saving it as a render."""
    scene = bpy.data.scenes.new("L2R")
    try:
        scene.render.image_settings.file_format, scene.render.image_settings.color_mode = "OPEN_EXR", "RGBA"
        with tempfile.TemporaryDirectory() as directory:
            exr_path = str(Path(directory, "linear.exr"))
            image.save_render(exr_path, scene=scene)
            linear_image = bpy.data.images.load(exr_path)
            assign_data_colour_space(linear_image)  # a file rule may assign another space than the working space
            flat_pixels = read_flat_pixels(linear_image)
            bpy.data.images.remove(linear_image)
            return flat_pixels
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"Cannot convert the colours of '{image.name}' ({error}); check the temporary directory."
        ) from error
    finally:
        bpy.data.scenes.remove(scene)


@contextmanager
def _guard_file_read(path: Path) -> Iterator[None]:
    """Raise UserError if the file at `path` is too large to send, or if the block raises OSError."""
    try:
        if path.stat().st_size > MAX_PAYLOAD_BYTES:
            raise UserError(f"{path} is larger than {MAX_PAYLOAD_BYTES >> 30} GiB; use a smaller copy.")
        yield
    except OSError as error:
        raise UserError(f"Cannot read {path} ({error.strerror}); check the file.") from error


def _read_packed_file(image: bpy.types.Image) -> bytes:
    content: Any = require_value(image.packed_file).data
    return bytes(content)
