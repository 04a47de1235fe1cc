"""The image layers of the relit plane, and the names of their nodes and AOVs."""

from types import MappingProxyType
from typing import Any

COLOUR_LAYER = "exr"  # the relit RGBA image; layers are named as the arrays of a render response
LAYER_NODE_NAMES = MappingProxyType(
    {
        COLOUR_LAYER: "L2R Picture",
        "albedo": "L2R Albedo",
        "specular": "L2R Specular",
        "normal": "L2R Normal",
        "depth": "L2R Depth",
    }
)
PLATE_NODE_NAME = "L2R Plate"  # the image node of the backdrop
AOV_TYPES = MappingProxyType(
    {
        "L2R Matte": "VALUE",
        "L2R Diffuse": "COLOR",
        "L2R Specular": "COLOR",
        "L2R Albedo": "COLOR",
        "L2R Normal": "COLOR",
        "L2R Depth": "VALUE",
    }
)


def find_colour_node(plane: Any) -> Any:
    """Return the image node of the colour layer, or None if the user has replaced the material."""
    return find_material_node(plane, LAYER_NODE_NAMES[COLOUR_LAYER])


def find_material_node(part: Any, node_name: str) -> Any:
    """Return the node named `node_name` of the material of `part`, or None."""
    tree = part.active_material and part.active_material.node_tree
    return tree.nodes.get(node_name) if tree else None
