"""Restoring the colour spaces of generated images in a file that was saved under another OpenColorIO config.

Blender clears a name that it cannot map to the active config, and would then assign the default for the file's type.
"""

from typing import Any

import bpy

from ..datablocks.colour_spaces import assign_data_colour_space, assign_linear_colour_space, assign_srgb_colour_space
from ..datablocks.parts import GENERATED_KEY
from ..utils.registration import create_registration

_DATA_NODE_NAMES = "L2R Normal", "L2R Depth", "L2R Roughness", "L2R Alpha"


def _restore_colour_spaces(*_: object) -> None:
    images: list[Any] = [image for image in bpy.data.images if image.get(GENERATED_KEY)]
    for image in images:
        if image.colorspace_settings.name:
            continue
        if _is_data_image(image):
            assign_data_colour_space(image)
        elif image.filepath_raw.endswith(".exr"):
            assign_linear_colour_space(image)
        else:
            assign_srgb_colour_space(image)


def _is_data_image(image: Any) -> bool:
    trees = (material.node_tree for material in bpy.data.materials if material.node_tree)
    return any(getattr(tree.nodes.get(name), "image", None) == image for tree in trees for name in _DATA_NODE_NAMES)


register, unregister = create_registration(load_post=_restore_colour_spaces)
