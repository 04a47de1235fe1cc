"""Inspection and rewriting of shader node trees."""

from types import MappingProxyType
from typing import Any

# The Light Path node's outputs for a ray after one diffuse bounce.
_DIFFUSE_RAY_VALUES = MappingProxyType(
    {"Is Camera Ray": 0, "Is Diffuse Ray": 1, "Is Reflection Ray": 1, "Ray Depth": 1, "Diffuse Depth": 1}
)


def treat_camera_rays_as_diffuse(tree: Any) -> None:
    """Rewire the tree's Light Path nodes so that camera rays are shaded as diffuse rays would be."""
    for link in [link for link in tree.links if link.from_node.type == "LIGHT_PATH" and not link.is_muted]:
        if link.from_socket.name in _DIFFUSE_RAY_VALUES:
            mix, source, target = tree.nodes.new("ShaderNodeMix"), link.from_socket, link.to_socket
            mix.inputs[3].default_value = _DIFFUSE_RAY_VALUES[source.name]
            tree.links.new(source.node.outputs["Is Camera Ray"], mix.inputs[0])
            tree.links.new(source, mix.inputs[2])
            tree.links.new(mix.outputs[0], target)


def is_emissive(tree: Any) -> bool:
    """Return whether any node of the tree, or of its groups, can emit light. The tree may be None."""
    return bool(tree) and any(map(_is_emissive_node, tree.nodes))


def _is_emissive_node(node: Any) -> bool:
    if node.type != "BSDF_PRINCIPLED":
        return bool(node.type == "EMISSION" or (node.type == "GROUP" and is_emissive(node.node_tree)))
    colour, strength = node.inputs["Emission Color"], node.inputs["Emission Strength"]
    has_colour = colour.is_linked or any(colour.default_value[:3])
    return bool(has_colour and (strength.is_linked or strength.default_value > 0))
