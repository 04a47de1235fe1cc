"""Compositor nodes that grade the portraits' diffuse and specular light and write their passes, on Blender 4 and 5."""

from typing import Any

import bpy

from ..datablocks.nodes import add_node
from ..datablocks.plane_layers import AOV_TYPES

_FILE_OUTPUT_NODE_NAME = "L2R Passes"
_ASSIGNED_PATH_KEY = "l2r_path"  # on the node: the path that it was last given, to recognise one that the user types
_PASSES_SUFFIX = "passes_"
_FRAME_PLACEHOLDER = "####"
_USES_NODE_GROUP = bpy.app.version >= (5, 0)  # the compositor is a node group instead of the scene's embedded tree


def set_up_compositor(scene: Any, view_layer: Any) -> None:
    """Add the AOVs, and insert gain nodes and a file output after the Render Layers node, unless they exist.

    The composite is unchanged while both gains are white.
    """
    for name, aov_type in AOV_TYPES.items():
        if name not in view_layer.aovs:
            aov = view_layer.aovs.add()
            aov.name, aov.type = name, aov_type
    tree = _ensure_compositor_tree(scene)
    scene.render.use_compositing = True
    if _FILE_OUTPUT_NODE_NAME in tree.nodes:
        return
    render_layers = _ensure_render_layers_node(tree, scene, view_layer.name)
    image, (x, y) = render_layers.outputs["Image"], render_layers.location
    target_sockets = [link.to_socket for link in image.links] or _ensure_output_sockets(tree, (x + 400, y))
    render_layers.location.x = x = x - 1100  # makes room for the new nodes

    result = image
    for index, component_name in enumerate(("Diffuse", "Specular")):
        component, column_x = render_layers.outputs[f"L2R {component_name}"], x + 350 + 500 * index
        graded = _add_mix_node(tree, "MULTIPLY", (column_x, y - 250 * (index + 1)), component, (1, 1, 1, 1))
        graded.node.name = graded.node.label = f"L2R {component_name} Gain"
        remainder = _add_mix_node(tree, "SUBTRACT", (column_x, y), result, component)
        result = _add_mix_node(tree, "ADD", (column_x + 250, y), remainder, graded)
    for target_socket in target_sockets:
        tree.links.new(result, target_socket)
    layer_sockets = {"Image": result} | {name: render_layers.outputs[name] for name in AOV_TYPES}
    _add_file_output(tree, scene, (x + 350, y - 600), layer_sockets)


def find_outdated_outputs(scene: Any) -> list[Any]:
    """Return the scene's passes nodes whose path was derived from an earlier output path of the render."""
    if _USES_NODE_GROUP:
        trees = [tree for tree in bpy.data.node_groups if tree.type == "COMPOSITING" and scene.user_of_id(tree)]
    else:
        trees = [scene.node_tree] if scene.node_tree else []
    nodes = (node for tree in trees for node in tree.nodes if node.type == "OUTPUT_FILE" and _has_derived_path(node))
    return [node for node in nodes if node.get(_ASSIGNED_PATH_KEY) != _derive_path_prefix(scene)]


def update_output_paths(scene: Any) -> None:
    """Make the passes follow the render's output path, except in a node whose path the user has changed."""
    for node in find_outdated_outputs(scene):
        _assign_path_prefix(node, _derive_path_prefix(scene))


def _derive_path_prefix(scene: Any) -> str:
    return f"{scene.render.filepath}{_PASSES_SUFFIX}"


def _has_derived_path(node: Any) -> bool:
    path_prefix: str = (node.directory + node.file_name if _USES_NODE_GROUP else node.base_path).removesuffix(
        _FRAME_PLACEHOLDER
    )
    if _ASSIGNED_PATH_KEY in node:
        return bool(path_prefix == node[_ASSIGNED_PATH_KEY])
    return node.name == _FILE_OUTPUT_NODE_NAME and path_prefix.endswith(_PASSES_SUFFIX)  # set up by version 0.1.0


def _assign_path_prefix(node: Any, path_prefix: str) -> None:
    node[_ASSIGNED_PATH_KEY] = path_prefix
    if _USES_NODE_GROUP:
        file_name = bpy.path.basename(path_prefix)
        node.directory = path_prefix.removesuffix(file_name)
        node.file_name = file_name if "#" in file_name else file_name + _FRAME_PLACEHOLDER
    else:
        node.base_path = path_prefix


def _ensure_compositor_tree(scene: Any) -> Any:
    if not _USES_NODE_GROUP:
        scene.use_nodes = True
        return scene.node_tree
    if scene.compositing_node_group is None:
        scene.compositing_node_group = bpy.data.node_groups.new("Compositing", "CompositorNodeTree")
    return scene.compositing_node_group


def _ensure_render_layers_node(tree: Any, scene: Any, view_layer_name: str) -> Any:
    node = next((node for node in tree.nodes if node.type == "R_LAYERS" and node.layer == view_layer_name), None)
    node = node or add_node(tree, "CompositorNodeRLayers", (0, 0), scene=scene, layer=view_layer_name)
    node.layer = view_layer_name  # the assignment refreshes the node's AOV sockets
    return node


def _ensure_output_sockets(tree: Any, location: tuple[float, float]) -> list[Any]:
    """Return the image input of the tree's output node as a list, which is empty if the user has connected it."""
    node_type = "NodeGroupOutput" if _USES_NODE_GROUP else "CompositorNodeComposite"
    if _USES_NODE_GROUP and not tree.interface.items_tree:
        tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    node = next((node for node in tree.nodes if node.bl_idname == node_type), None)
    node = node or add_node(tree, node_type, location)
    return [] if node.inputs[0].is_linked else [node.inputs[0]]


def _add_mix_node(tree: Any, blend_type: str, location: tuple[float, float], first: Any, second: Any) -> Any:
    """Return the output socket of a new colour Mix node with a factor of 1."""
    if _USES_NODE_GROUP:
        inputs = {0: 1, 6: first, 7: second}  # the factor, and the RGBA variants of A and B
        return add_node(tree, "ShaderNodeMix", location, inputs, data_type="RGBA", blend_type=blend_type).outputs[2]
    return add_node(tree, "CompositorNodeMixRGB", location, {1: first, 2: second}, blend_type=blend_type).outputs[0]


def _add_file_output(tree: Any, scene: Any, location: tuple[float, float], layer_sockets: dict[str, Any]) -> None:
    """Add a node that writes one multilayer EXR file per frame, in the render's output directory."""
    node = add_node(
        tree, "CompositorNodeOutputFile", location, name=_FILE_OUTPUT_NODE_NAME, label=_FILE_OUTPUT_NODE_NAME
    )
    _assign_path_prefix(node, _derive_path_prefix(scene))
    if _USES_NODE_GROUP:
        node.format.media_type = "MULTI_LAYER_IMAGE"
    else:
        node.format.file_format = "OPEN_EXR_MULTILAYER"
        node.layer_slots.clear()
    for layer, socket in layer_sockets.items():
        if _USES_NODE_GROUP:
            node.file_output_items.new("FLOAT" if socket.type == "VALUE" else "RGBA", layer)
        else:
            node.layer_slots.new(layer)
        tree.links.new(socket, node.inputs[layer])
