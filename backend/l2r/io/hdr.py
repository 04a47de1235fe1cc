"""Image input and output through OpenImageIO: OpenEXR, Radiance HDR, and other formats at their full bit depth.

`display_name` is the file's name in error messages.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import OpenImageIO as oiio
from PIL import PngImagePlugin

from ..core.errors import InputError
from ..core.types import Array
from ..imaging.colour_spaces import normalise_samples
from .colour_tags import ColourTags
from .exr_writer import write_exr_bands
from .files import alias_as_utf8

HDR_SUFFIXES = ".hdr", ".exr"
MAX_PIXELS = 32768 * 16384
_SUPPORTED_FORMATS = "hdr", "openexr", "jpeg", "png", "tiff", "webp"
_SCANLINE_BLOCK_HEIGHT = 32
_TIFF_PHOTOMETRIC_RGB = 2  # the lower values are grey
_LAYER_CHANNEL_ORDER = tuple("RGBAXYZ")

oiio.attribute("openexr:core", 0)  # only the older OpenEXR API decodes luminance-chroma files


class ImageReader:
    """An open image file, whose values are read as stored: without applying `orientation` or `colour_tags`.

    `is_linear` is true for floating-point files.
    """

    def __init__(self, image_input: oiio.ImageInput, path: Path, display_name: str) -> None:
        self._input, self._display_name = image_input, display_name
        self._spec = spec = image_input.spec()
        self.height, self.width = spec.height, spec.width
        self.block_height = spec.tile_height or _SCANLINE_BLOCK_HEIGHT
        self.orientation: int = spec.get_int_attribute("Orientation", 1)  # as in EXIF
        self.is_premultiplied = not spec.get_int_attribute("oiio:UnassociatedAlpha")
        colour_channel_count = 3 if spec.nchannels >= 3 else 1
        has_alpha = spec.alpha_channel == colour_channel_count  # the next channel can also be depth
        self._channel_count = colour_channel_count + has_alpha
        self.colour_tags = ColourTags.from_spec(spec)
        if image_input.format_name() == "png":  # OpenImageIO does not report cHRM and gAMA
            with suppress(OSError, ValueError, SyntaxError), PngImagePlugin.PngImageFile(path) as header:
                self.colour_tags = self.colour_tags.add_pillow_info(header.info)
        self.is_linear, self.has_colour_tags = self.colour_tags.is_linear, not self.colour_tags.is_empty

    @property
    def is_high_depth(self) -> bool:
        """Whether the file is grey or RGB, with floats or with unsigned integers of more than 8 bits."""
        is_grey_or_rgb = self._spec.get_int_attribute("tiff:PhotometricInterpretation") <= _TIFF_PHOTOMETRIC_RGB
        return is_grey_or_rgb and (self.is_linear or self._spec.format.basetype in (oiio.UINT16, oiio.UINT32))

    def read_rows(self, top: int, bottom: int, sample_type: str = "float") -> Array:
        """Return [bottom - top, width, channels]: grey or RGB, then alpha if the file has it.

        `sample_type` is "float" or "uint16". `top` must be a multiple of `block_height`, and so must `bottom` unless
        it equals `height`.
        """
        x_range = self._spec.x, self._spec.x + self.width
        y_range = self._spec.y + top, self._spec.y + bottom
        channel_range = 0, self._channel_count
        if self._spec.tile_width:
            pixels = self._input.read_tiles(0, 0, *x_range, *y_range, 0, 1, *channel_range, sample_type)
        else:
            pixels = self._input.read_scanlines(0, 0, *y_range, 0, *channel_range, sample_type)
        return self._check_decoded(pixels).reshape(bottom - top, self.width, -1)

    def read_linear_rows(self, top: int, bottom: int, ignore_tags: bool = False) -> Array:
        """Return the result of `read_rows` as float32 linear Rec. 709. Without tags, integers are sRGB."""
        colour_tags = ColourTags(is_linear=self.is_linear) if ignore_tags else self.colour_tags
        pixels = self.read_rows(top, bottom, "float" if self.is_linear else "uint16")
        if colour_tags.is_linear_rec709:
            return pixels
        colours, alpha = split_channels(pixels)
        linear = colour_tags.decode_colours(colours, self._display_name)
        return linear if alpha is None else np.dstack([linear, normalise_samples(alpha)])

    def read_layers(self) -> dict[str, Array]:
        """Return the layers of every part of the file; see `read_exr_layers`."""
        layers: defaultdict[str, dict[str, Array]] = defaultdict(dict)
        part_index = 0
        while self._input.seek_subimage(part_index, 0):
            pixels = self._check_decoded(self._input.read_image("float"))
            for channel_index, full_name in enumerate(self._input.spec().channelnames):
                *layer_path, channel_name = full_name.split(".")
                if layer_path and channel_name in _LAYER_CHANNEL_ORDER:
                    layers[layer_path[-1]][channel_name] = pixels[..., channel_index]
            part_index += 1
        return {
            layer_name: np.dstack([channels[name] for name in _LAYER_CHANNEL_ORDER if name in channels])
            for layer_name, channels in layers.items()
        }

    def _check_decoded(self, pixels: Array | None) -> Array:
        if pixels is None:
            self._input.geterror()  # OpenImageIO prints an error that is never retrieved
            raise InputError(f"{self._display_name} is damaged or truncated; download or export it again.")
        return np.asarray(pixels)


@contextmanager
def open_image_reader(
    path: Path, display_name: str, max_pixels: int = MAX_PIXELS, premultiply: bool = True
) -> Iterator[ImageReader]:
    """Open an EXR, HDR, JPEG, PNG, TIFF or WebP file. Its size is checked from the header, before decoding.

    Straight alpha is premultiplied, as Blender does for a world, unless `premultiply` is false.
    """
    if not path.is_file():
        raise InputError(f"There is no file {display_name}; check the path.")
    options = oiio.ImageSpec()
    options.attribute("oiio:UnassociatedAlpha", int(not premultiply))
    with alias_as_utf8(path) as file_name:
        image_input = oiio.ImageInput.open(file_name, options)
        if image_input is None or image_input.format_name() not in _SUPPORTED_FORMATS or image_input.spec().deep:
            oiio.geterror()  # OpenImageIO prints an error that is never retrieved
            raise InputError(
                f"{display_name} is damaged, or not a readable .hdr, .exr or other image; choose another file."
            )
        try:
            reader = ImageReader(image_input, path, display_name)
            if reader.width * reader.height > max_pixels:
                raise InputError(f"{display_name} has more than {max_pixels // 10**6} megapixels; use a smaller copy.")
            yield reader
        finally:
            image_input.close()


def split_channels(pixels: Array) -> tuple[Array, Array | None]:
    """Return the colour [height, width, 3] of grey or RGB `pixels`, and their alpha [height, width] or None."""
    channel_count = pixels.shape[2]
    colours = pixels[..., :3] if channel_count >= 3 else pixels[..., :1].repeat(3, axis=2)
    return colours, pixels[..., -1] if channel_count in (2, 4) else None


def has_format(path: Path, format_names: Iterable[str]) -> bool:
    """Return whether the file's signature is that of one of OpenImageIO's `format_names`."""
    with alias_as_utf8(path) as file_name:
        image_inputs = (oiio.ImageInput.create(name) for name in format_names)
        return any(image_input and image_input.valid_file(file_name) for image_input in image_inputs)


def read_exr_layers(path: Path) -> dict[str, Array]:
    """Return the layers of a multilayer EXR as float32 [height, width, channels], in the order R, G, B, A, X, Y, Z.

    The channel "ViewLayer.Normal.X" belongs to the layer "Normal". Blender 4 stores all layers in one part of the
    file, and Blender 5 one layer per part.
    """
    with open_image_reader(path, str(path)) as reader:
        return reader.read_layers()


def write_exr(path: Path, pixels: Array, channel_names: list[str], compress: bool = True) -> None:
    """Write `pixels` [height, width, len(channel_names)]; see `write_exr_bands`."""
    write_exr_bands(path, pixels.shape, channel_names, pixels.__getitem__, compress)
