"""Replacement of a snapshot's images by unsaved or downscaled pixels."""

import zlib
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from numpy.typing import NDArray

from ...datablocks.colour_config import get_config_key
from ...datablocks.images import get_image_path
from ...utils.file_versions import read_file_version

blender: Any = bpy
_MAX_ENVIRONMENT_WIDTH_PIXELS = 1024

_ImageData = tuple[NDArray[np.float32], bool]
"""Pixels [height, width, channels], and whether they came from a float buffer."""


class EnvironmentCache:
    """Downscaled environment maps, so that a large HDRI is read once for any number of snapshots."""

    def __init__(self) -> None:
        self._entries: dict[object, _ImageData | None] = {}  # None for an image that is small enough

    def downscale_environments(self) -> None:
        """Replace the large image files of all Environment Texture nodes by downscaled copies."""
        trees = filter(None, (*(world.node_tree for world in blender.data.worlds), *blender.data.node_groups))
        for image in {node.image for tree in trees for node in tree.nodes if node.type == "TEX_ENVIRONMENT"}:
            if image is None or image.source != "FILE":
                continue
            path = get_image_path(image)
            packed_file = image.packed_file
            version = zlib.crc32(packed_file.data) if packed_file else path.is_file() and read_file_version(path)
            key = path, version, image.colorspace_settings.name, get_config_key()  # floats are in the working space
            if key not in self._entries:
                self._entries[key] = _downscale_image(image)
            if image_data := self._entries[key]:
                _replace_image(image, *image_data)


def restore_unsaved_images(directory: Path, image_names: list[str]) -> None:
    """Replace the images whose `name_full` is listed, if the snapshot has them, by its `image<index>.npy` files."""
    images_by_name = {image.name_full: image for image in blender.data.images}
    for index, name in enumerate(image_names):
        if image := images_by_name.get(name):
            _replace_image(image, np.load(directory / f"image{index}.npy"), image.is_float)


def _downscale_image(image: Any) -> _ImageData | None:
    width, height = image.size
    if width <= _MAX_ENVIRONMENT_WIDTH_PIXELS:
        return None
    image.scale(_MAX_ENVIRONMENT_WIDTH_PIXELS, max(height * _MAX_ENVIRONMENT_WIDTH_PIXELS // width, 1))
    pixels = np.empty((image.size[1], image.size[0], image.channels), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    return pixels, image.is_float


def _replace_image(image: Any, pixels: NDArray[np.float32], is_float: bool) -> None:
    replacement = blender.data.images.new("Unsaved", pixels.shape[1], len(pixels), alpha=True, float_buffer=is_float)
    if not is_float or image.colorspace_settings.is_data:  # other float buffers are already in the working space
        replacement.colorspace_settings.name = image.colorspace_settings.name
    replacement.alpha_mode = image.alpha_mode
    replacement.pixels.foreach_set(pixels.ravel())
    image.user_remap(replacement)
