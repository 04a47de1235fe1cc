"""The images of a matting run: cutouts of portraits, procedural cutouts, and background photos."""

import logging
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.types import Array
from ...imaging.colour import linear_to_srgb_bytes
from ...imaging.filters import resize_image, scale_shape
from ...io.files import write_atomically
from ...io.photo import read_photo
from ...perception.matting.foreground import bleed_colours, estimate_foreground
from .examples import MattingExamples, Source
from .hair import add_hair
from .labels import label_portrait
from .shapes import draw_shapes

_PHOTO_SUFFIXES = ".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".heic"
_MAX_PORTRAIT_SIDE_PIXELS, _MAX_BACKGROUND_SIDE_PIXELS = 900, 1400
_HAIR_PORTRAIT_SIDE_PIXELS, _HAIR_MARGIN_PIXELS = 560, 90
_HAIR_CUTOUTS_PER_PORTRAIT, _SHAPE_CUTOUTS_PER_PORTRAIT = 0.8, 0.35

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MattingPhotos:
    """The files that a matting run reads."""

    portrait_paths: list[Path]
    background_paths: list[Path]

    @property
    def source_names(self) -> list[str]:
        return [path.name for path in (*self.portrait_paths, *self.background_paths)]

    @property
    def identity(self) -> dict[str, Any]:
        """The entries of the checkpoint's identity that describe the data."""
        return {
            "portraits": compute_files_checksum(self.portrait_paths),
            "backgrounds": compute_files_checksum(self.background_paths),
        }


def find_photos(directories: Sequence[Path]) -> list[Path]:
    """Return the image files in `directories` and their subdirectories; each directory must contain one."""
    photo_paths = []
    for directory in directories:
        paths = [path for path in sorted(directory.rglob("[!.]*")) if path.suffix.lower() in _PHOTO_SUFFIXES]
        if not paths:
            raise InputError(f"{directory} is not a directory of photos; name one with JPEG or PNG files.")
        photo_paths += paths
    return photo_paths


def compute_files_checksum(paths: Sequence[Path]) -> int:
    """Return a CRC-32 of the files' contents, in order."""
    checksum = 0
    for path in paths:
        checksum = zlib.crc32(path.read_bytes(), checksum)
    return checksum


def load_examples(photos: MattingPhotos, cache_directory: Path) -> MattingExamples:
    """Return the data set. Cutouts are stored in `cache_directory`, so that a resumed run does not recompute them."""
    backgrounds = [
        linear_to_srgb_bytes(_limit_size(read_photo(path).rgb, _MAX_BACKGROUND_SIDE_PIXELS))
        for path in photos.background_paths
    ]

    def load_cached(name: str, create_cutout: Callable[[], Array]) -> Array:
        path = cache_directory / f"{name}.npy"
        if not path.exists():
            with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
                np.save(file, create_cutout())
        return np.asarray(np.load(path))

    keys = [f"{compute_files_checksum([path]):08x}" for path in photos.portrait_paths]
    candidates = {
        key: load_cached(f"portrait_{key}", partial(_cut_out_portrait, path))
        for key, path in zip(keys, photos.portrait_paths, strict=True)
    }
    portraits = {key: cutout for key, cutout in candidates.items() if cutout.size}
    if not portraits:
        raise InputError("No portrait has an alpha channel or a plain backdrop that differs from the person; add some.")
    logger.info("Training on %d of %d portraits; the others have no plain backdrop", len(portraits), len(candidates))
    cutouts = list(portraits.values())
    for key in list(portraits)[: math.ceil(len(portraits) * _HAIR_CUTOUTS_PER_PORTRAIT)]:
        cutouts.append(load_cached(f"hair_{key}", partial(_create_hair_cutout, portraits[key], int(key, 16))))
    for seed in range(math.ceil(len(portraits) * _SHAPE_CUTOUTS_PER_PORTRAIT)):
        cutouts.append(load_cached(f"shapes_{seed}", partial(_create_shape_cutout, backgrounds, seed)))
    return MattingExamples(list(map(Source.from_image, cutouts)), list(map(Source.from_image, backgrounds)))


def _cut_out_portrait(path: Path) -> Array:
    """Return straight 8-bit sRGB with alpha, or an empty array if the photo at `path` cannot be labelled."""
    photo = read_photo(path)
    if photo.alpha is not None:
        rgb = _limit_size(bleed_colours(photo.rgb, photo.alpha), _MAX_PORTRAIT_SIDE_PIXELS)
        return np.dstack([linear_to_srgb_bytes(rgb), _quantise_values(resize_image(photo.alpha, rgb.shape))])
    rgb = _limit_size(photo.rgb, _MAX_PORTRAIT_SIDE_PIXELS)
    alpha = label_portrait(linear_to_srgb_bytes(rgb))
    if alpha is None:
        return np.empty(0, np.uint8)
    return np.dstack([linear_to_srgb_bytes(estimate_foreground(rgb, alpha)), _quantise_values(alpha)])


def _create_hair_cutout(portrait: Array, seed: int) -> Array:
    cutout = resize_image(portrait, scale_shape(portrait.shape, _HAIR_PORTRAIT_SIDE_PIXELS / max(portrait.shape)))
    cutout = np.pad(cutout, ((_HAIR_MARGIN_PIXELS, 0), (_HAIR_MARGIN_PIXELS,) * 2, (0, 0)), "edge")
    return _encode_cutout(add_hair(np.random.default_rng(seed), cutout / np.float32(255)))


def _create_shape_cutout(textures: list[Array], seed: int) -> Array:
    return _encode_cutout(draw_shapes(np.random.default_rng(seed), textures))


def _encode_cutout(cutout: Array) -> Array:
    colour, alpha = np.ascontiguousarray(cutout[..., :3]), np.ascontiguousarray(cutout[..., 3])
    return _quantise_values(np.dstack([bleed_colours(colour, alpha), alpha]))


def _limit_size(image: Array, max_side_pixels: int) -> Array:
    return resize_image(image, scale_shape(image.shape, min(max_side_pixels / max(image.shape[:2]), 1)))


def _quantise_values(values: Array) -> Array:
    return np.asarray(np.rint(values.clip(0, 1) * 255), np.uint8)
