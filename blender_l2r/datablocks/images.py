"""Reading image data-blocks, and managing the generated images that are packed into the .blend file."""

from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bpy

from ..utils.lazy_numpy import np
from ..utils.state import get_state
from .parts import GENERATED_KEY

_RECENT_ADDRESS_COUNT = 3


@dataclass
class _ReservedAddresses:
    """Memory addresses that a new image must not have.

    Cycles identifies a packed image by its address alone, and keeps the old pixels when a new image reuses one.
    """

    rendered: set[int] = field(default_factory=set)
    recent: deque[int] = field(default_factory=lambda: deque(maxlen=_RECENT_ADDRESS_COUNT))


def get_image_path(image: Any) -> Path:
    """Return the absolute path of the file of `image`, which may be linked from a library."""
    return Path(bpy.path.abspath(image.filepath, library=image.library))


def read_flat_pixels(image: Any) -> Any:
    """Return the pixels of any image as float32 [height * width * channels], bottom row first."""
    flat_pixels = np.empty(len(image.pixels), np.float32)
    image.pixels.foreach_get(flat_pixels)
    return flat_pixels


def record_rendered_images() -> None:
    """Reserve the addresses of the generated images that a render is about to use."""
    addresses = {image.as_pointer() for image in bpy.data.images if image.get(GENERATED_KEY)}
    get_state(_ReservedAddresses).rendered = addresses


def create_packed_image(name: str, suffix: str, content: Any) -> Any:
    """Create a generated image from `content`, the bytes of a file of type `suffix`."""
    image = _allocate_image()
    image.name = name
    image.filepath_raw = f"//{bpy.path.clean_name(name)}{suffix}"
    image[GENERATED_KEY] = True
    repack_image(image, content)
    image.source = "FILE"
    return image


def repack_image(image: Any, content: Any) -> None:
    """Replace the packed file of `image` in place. EEVEE picks the change up immediately; Cycles does not."""
    image.pack(data=bytes(content), data_len=len(content))
    image.buffers_free()
    image.update_tag()


def remove_unused_image(image: Any, replacement: Any = None) -> None:
    """Remove `image` if it is generated and has no users. `replacement` takes its name, without a numeric suffix."""
    if image and GENERATED_KEY in image and not image.users:
        name = image.name
        bpy.data.images.remove(image)
        if replacement and replacement.name.startswith(name):
            replacement.name = name


def replace_node_image(node: Any, image: Any) -> None:
    """Assign `image` to an image texture node, and remove the previous image if that leaves it unused."""
    previous_image, node.image = node.image, image
    remove_unused_image(previous_image, image)


def _allocate_image() -> Any:
    """Create a 1 x 1 image at an address that is not reserved."""
    reserved = get_state(_ReservedAddresses)
    addresses, rejected_images = {*reserved.rendered, *reserved.recent}, []
    while (image := bpy.data.images.new("L2R", 1, 1, alpha=True)).as_pointer() in addresses:
        rejected_images.append(image)
    for rejected_image in rejected_images:
        bpy.data.images.remove(rejected_image)
    reserved.recent.append(image.as_pointer())
    return image
