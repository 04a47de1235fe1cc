"""Opening of a still image with the library that reads its full bit depth: Pillow, libheif or OpenImageIO.

`display_name` is the file's name in error messages.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps

from ..core.errors import InputError
from ..core.types import Array, PathLike
from .colour_tags import ColourTags
from .hdr import HDR_SUFFIXES, ImageReader, has_format, open_image_reader

MAX_PIXELS = 160_000_000

_UINT16_MAX = 65535
_EXIF_ORIENTATION_TRANSFORMS: Mapping[int, Callable[[Array], Array]] = {
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: np.rot90(pixels, -1),
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: np.rot90,
}

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_PIXELS) if Image.MAX_IMAGE_PIXELS else None


@dataclass(frozen=True)
class StoredImage:
    """The metadata of an open image, and functions that return its upright pixels without colour management."""

    colour_tags: ColourTags
    orientation: int  # as in EXIF
    read_pixels: Callable[[], Array]  # grey or RGB, then alpha if there is one; uint8, uint16 or float32
    read_cmyk: Callable[[], Array] | None = None  # only for a CMYK image
    is_premultiplied: bool = False


@contextmanager
def open_stored_image(source: PathLike | Image.Image, display_name: str) -> Iterator[StoredImage]:
    """Open `source`. Pixels are decoded lazily, so decoding errors inside the block are also raised as InputError."""
    try:
        if isinstance(source, Image.Image):
            yield _wrap_pillow_image(source, ColourTags())
            return
        path, colour_tags = Path(source), ColourTags()
        if path.suffix.lower() in HDR_SUFFIXES or has_format(path, ("png", "tiff")):
            with open_image_reader(path, display_name, MAX_PIXELS, premultiply=False) as reader:
                if reader.is_high_depth:
                    yield _wrap_image_reader(reader, path)
                    return
                colour_tags = ColourTags(cicp_codes=reader.colour_tags.cicp_codes)  # which Pillow does not read
        with Image.open(path) as image:
            check_image_size(image.height, image.width)
            stored_image = _wrap_pillow_image(image, colour_tags)
            yield _add_heif_depth(stored_image, path) if image.info.get("bit_depth", 8) > 8 else stored_image
    except FileNotFoundError:
        raise InputError(f"There is no file {display_name}; check the path.") from None
    except Image.DecompressionBombError:
        raise _create_size_error() from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged or not an image"
        raise InputError(
            f"Cannot read {display_name} ({cause}); choose a JPEG, PNG, TIFF, WebP, HEIC or EXR file."
        ) from error


def apply_orientation(pixels: Array, orientation: int) -> Array:
    """Return an upright view of `pixels`, which are stored with the EXIF `orientation`."""
    return _EXIF_ORIENTATION_TRANSFORMS.get(orientation, np.asarray)(pixels)


def check_image_size(height: int, width: int) -> None:
    """Raise InputError if an image of this size exceeds MAX_PIXELS."""
    if height * width > MAX_PIXELS:
        raise _create_size_error()


def _create_size_error() -> InputError:
    return InputError(f"The image has more than {MAX_PIXELS // 10**6} megapixels; use a smaller copy.")


def _wrap_image_reader(reader: ImageReader, path: Path) -> StoredImage:
    orientation = reader.orientation
    if has_format(path, ["png"]):  # OpenImageIO misses EXIF data that follows the pixels
        with Image.open(path) as image:
            orientation = _get_exif_orientation(image)

    def read_pixels() -> Array:
        pixels = reader.read_rows(0, reader.height, "float" if reader.is_linear else "uint16")
        return apply_orientation(pixels, orientation)

    return StoredImage(reader.colour_tags, orientation, read_pixels, is_premultiplied=reader.is_premultiplied)


def _wrap_pillow_image(image: Image.Image, colour_tags: ColourTags) -> StoredImage:
    return StoredImage(
        colour_tags.add_pillow_info(image.info).add_exif_colour_space(image.getexif()),
        _get_exif_orientation(image),
        partial(_read_pillow_pixels, image),
        (lambda: np.asarray(_load_upright_image(image))) if image.mode == "CMYK" else None,
    )


def _add_heif_depth(stored_image: StoredImage, path: Path) -> StoredImage:
    """Replace the pixels, which Pillow reduces to 8 bits, by 16-bit ones. libheif returns them upright."""
    heif_file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)

    def read_pixels() -> Array:
        levels = np.asarray(heif_file)
        scale = _UINT16_MAX / (2 ** heif_file.info["bit_depth"] - 1)
        return cv2.addWeighted(levels, scale, levels, 0, 0)

    return replace(stored_image, read_pixels=read_pixels, is_premultiplied=heif_file.premultiplied_alpha)


def _get_exif_orientation(image: Image.Image) -> int:
    orientation: int = image.getexif().get(ExifTags.Base.Orientation, 1)
    return orientation


def _load_upright_image(image: Image.Image) -> Image.Image:
    """Return the upright image, without a copy if it is upright already."""
    image.load()
    return ImageOps.exif_transpose(image) if _get_exif_orientation(image) != 1 else image


def _read_pillow_pixels(image: Image.Image) -> Array:
    """Return uint16 or float grey, or uint8 RGB or RGBA."""
    image = _load_upright_image(image)
    if image.mode.startswith("I"):
        return np.asarray(image).astype(np.uint16)
    if image.mode == "F":
        return np.asarray(image)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode))
