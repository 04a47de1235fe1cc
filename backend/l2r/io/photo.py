"""Decoding of photos and masks to upright, scene-linear pixels.

`display_name` is the file's name in error messages.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.errors import InputError
from ..core.types import Array, PathLike
from ..imaging.colour import compute_luminance, linear_to_srgb, linear_to_srgb_bytes
from ..imaging.colour_spaces import normalise_samples
from ..imaging.filters import resize_image, scale_shape
from .colour_tags import ColourTags
from .hdr import split_channels
from .stored_image import apply_orientation, check_image_size, open_stored_image

PHOTO_SUFFIXES = ".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".heic", ".heif", ".exr", ".hdr"
ImageSource = PathLike | Image.Image | Array

_PREVIEW_BACKGROUND = 0.3  # linear grey
_MIN_UNPREMULTIPLY_ALPHA = 1e-4
_OPAQUE_ALPHA_THRESHOLD = 0.5  # an alpha channel that never falls below this is not a matte, and is dropped
_MASK_ASPECT_TOLERANCE = 0.01  # relative


@dataclass(frozen=True)
class Photo:
    """A decoded photo, top row first. A colour outside the Rec. 709 gamut has negative components."""

    rgb: Array  # float32 [height, width, 3], linear Rec. 709, straight alpha
    alpha: Array | None = None  # float32 [height, width]; None if the photo is opaque
    strokes: Array | None = None  # matte corrections at any resolution: 1 for foreground, -1 for background, else 0

    @classmethod
    def from_linear(cls, pixels: Array, premultiplied: bool = False) -> "Photo":
        """Convert linear Rec. 709 `pixels` [height, width, 1 to 4 channels]; see `_decode_pixels`."""
        return _decode_pixels(pixels.astype(np.float32, copy=False), ColourTags(is_linear=True), premultiplied)

    def create_preview(self, max_side: int) -> Array:
        """Return uint8 sRGB [height, width, 3] of at most `max_side` pixels a side, composited over grey."""
        photo = self.limit_size(max_side)
        if photo.alpha is None:
            return linear_to_srgb_bytes(photo.rgb)
        return linear_to_srgb_bytes(_PREVIEW_BACKGROUND + photo.alpha[..., None] * (photo.rgb - _PREVIEW_BACKGROUND))

    def rotate_quarter_turns(self, quarter_turns: int) -> "Photo":
        """Return the photo rotated anticlockwise by `quarter_turns` times 90 degrees."""
        return self.transform_layers(lambda layer: np.rot90(layer, quarter_turns)) if quarter_turns else self

    def transform_layers(self, transform: Callable[[Array], Array]) -> "Photo":
        """Return the photo with a geometric `transform` applied to `rgb`, `alpha` and `strokes`."""
        alpha, strokes = (
            None if layer is None else np.ascontiguousarray(transform(layer)) for layer in (self.alpha, self.strokes)
        )
        return Photo(np.ascontiguousarray(transform(self.rgb)), alpha, strokes)

    def limit_size(self, max_side: int) -> "Photo":
        """Return the photo, downsampled if a side exceeds `max_side` pixels. `strokes` keep their resolution."""
        if max(self.rgb.shape) <= max_side:
            return self
        shape = scale_shape(self.rgb.shape, max_side / max(self.rgb.shape))
        alpha = None if self.alpha is None else resize_image(self.alpha, shape)
        return Photo(resize_image(self.rgb, shape), alpha, self.strokes)


def read_photo(source: ImageSource | Photo, display_name: str | None = None) -> Photo:
    """Decode a file, a PIL image or an sRGB array (uint8, uint16, or floats in 0..1).

    The EXIF orientation and the colour tags are applied.
    """
    if isinstance(source, Photo):
        return source
    if isinstance(source, np.ndarray):
        return _decode_pixels(source, ColourTags())
    display_name = display_name or _get_display_name(source)
    with open_stored_image(source, display_name) as image:
        if image.read_cmyk and image.colour_tags.has_cmyk_profile:
            return Photo(image.colour_tags.decode_colours(image.read_cmyk(), display_name))
        return _decode_pixels(image.read_pixels(), image.colour_tags, image.is_premultiplied, display_name)


def read_edited_photo(
    pixels: Array, original_path: Path, display_name: str, premultiplied: bool = False, decoded_as_srgb: bool = False
) -> Photo:
    """Decode RGBA `pixels` that were loaded from `original_path` without its metadata, and possibly modified.

    The file's EXIF orientation is applied, and for uint8 pixels its colour tags. Other pixels are linear Rec. 709;
    if the loader made them so by taking the file for sRGB, `decoded_as_srgb` undoes that and applies the tags.
    """
    with open_stored_image(original_path, display_name) as original:
        pixels, colour_tags = apply_orientation(pixels, original.orientation), original.colour_tags
    if pixels.dtype == np.uint8:
        return _decode_pixels(pixels, colour_tags, display_name=display_name)
    photo = Photo.from_linear(pixels, premultiplied)
    if not decoded_as_srgb or colour_tags == ColourTags():
        return photo
    return Photo(colour_tags.decode_colours(linear_to_srgb(photo.rgb), display_name), photo.alpha)


def read_mask(source: ImageSource, height: int, width: int, target_name: str = "photo") -> Array:
    """Return coverage in 0..1, resized to [height, width]: the mask's alpha if it has one, else its grey level."""
    if isinstance(source, np.ndarray):
        pixels = source.astype(np.float32) if source.dtype == bool else source
    else:
        with open_stored_image(source, _get_display_name(source)) as image:
            pixels = image.read_pixels()
    colour, alpha = _split_alpha(pixels)
    mask = _normalise_range(colour[..., 1]) if alpha is None else alpha
    if abs(mask.shape[1] * height / (mask.shape[0] * width) - 1) > _MASK_ASPECT_TOLERANCE:
        raise InputError(
            f"The mask is {mask.shape[1]} x {mask.shape[0]} but the {target_name} is {width} x {height}; "
            f"use a mask with the {target_name}'s proportions."
        )
    return np.array(Image.fromarray(mask).resize((width, height), Image.Resampling.BILINEAR))


def _get_display_name(source: PathLike | Image.Image) -> str:
    return "the image" if isinstance(source, Image.Image) else str(source)


def _decode_pixels(
    pixels: Array, colour_tags: ColourTags, premultiplied: bool = False, display_name: str = "the image"
) -> Photo:
    """Convert upright `pixels`. NaN becomes 0, infinity 1, and a colour of negative luminance is clipped to 0."""
    colour, alpha = _split_alpha(pixels)
    if colour.dtype.kind == "u" and (alpha is None or not premultiplied):
        return Photo(colour_tags.decode_colours(colour, display_name), alpha)
    rgb = np.nan_to_num(normalise_samples(colour), copy=False, posinf=1, neginf=0)
    if premultiplied and alpha is not None:
        rgb /= np.maximum(alpha, _MIN_UNPREMULTIPLY_ALPHA)[..., None]
    if not colour_tags.is_linear_rec709:
        rgb = colour_tags.decode_colours(rgb, display_name)
    if rgb.min() < 0:
        np.maximum(rgb, 0, out=rgb, where=compute_luminance(rgb)[..., None] <= 0)
    return Photo(rgb, alpha)


def _split_alpha(pixels: Array) -> tuple[Array, Array | None]:
    """Validate `pixels`; return colour [height, width, 3] in their type, and alpha in 0..1 or None if opaque."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    is_supported_type = pixels.dtype.kind == "f" or pixels.dtype in (np.uint8, np.uint16)
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or not pixels.size or not is_supported_type:
        raise InputError(
            f"A {pixels.dtype} array of shape {pixels.shape} is not an image; "
            "pass [height, width, 1 to 4 channels] of uint8, uint16 or float."
        )
    check_image_size(*pixels.shape[:2])
    colour, stored_alpha = split_channels(pixels)
    alpha = None if stored_alpha is None else _normalise_range(stored_alpha)
    return colour, alpha if alpha is not None and alpha.min() < _OPAQUE_ALPHA_THRESHOLD else None


def _normalise_range(values: Array) -> Array:
    """Return float32 in 0..1: unsigned integers divided by their type's maximum, or floats clipped."""
    normalised: Array = np.nan_to_num(normalise_samples(values), copy=False).clip(0, 1)
    return normalised
