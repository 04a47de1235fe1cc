"""Helpers for building node trees and materials."""

from typing import Any

import bpy

from .parts import GENERATED_KEY


def add_node(tree: Any, node_type: str, location: tuple[float, float], inputs: Any = None, **attributes: Any) -> Any:
    """Add a node with the given `attributes`. `inputs` maps input names or indices to an output socket or a value."""
    node = tree.nodes.new(node_type)
    node.location = location
    for name, value in attributes.items():
        setattr(node, name, value)
    for name, value in (inputs or {}).items():
        if isinstance(value, bpy.types.NodeSocket):
            tree.links.new(value, node.inputs[name])
        else:
            node.inputs[name].default_value = value
    return node


def create_empty_material(name: str) -> Any:
    """Create a material with an empty node tree, dithered transparency and transparent shadows."""
    material: Any = bpy.data.materials.new(name)
    if material.node_tree is None:
        material.use_nodes = True
    material[GENERATED_KEY] = True
    material.surface_render_method = "DITHERED"
    material.use_transparent_shadow = True
    material.node_tree.nodes.clear()
    return material


def get_single_user_material(part: Any, node_name: str) -> Any:
    """Return the material of `part` with the user's additions, copied if shared; None if it lacks node `node_name`."""
    material = part.active_material
    if not (material and material.node_tree and node_name in material.node_tree.nodes):
        return None
    if material.users > 1:
        part.active_material = material.copy()
    return part.active_material
