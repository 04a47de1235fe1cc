"""The relit plane's material: emission with alpha, and optionally the passes as AOVs."""

from collections.abc import Iterable
from typing import Any

from ..datablocks.nodes import add_node, create_empty_material, get_single_user_material
from ..datablocks.plane_layers import AOV_TYPES, COLOUR_LAYER, LAYER_NODE_NAMES


def ensure_layer_nodes(plane: Any, layers: Iterable[str]) -> dict[str, Any]:
    """Return the image node of every layer in `layers`, creating the material and the pass nodes if necessary."""
    if get_single_user_material(plane, LAYER_NODE_NAMES[COLOUR_LAYER]) is None:
        plane.active_material = _create_unlit_material(plane.name)
    tree = plane.active_material.node_tree
    if any(LAYER_NODE_NAMES[layer] not in tree.nodes for layer in layers):
        _add_pass_nodes(tree)
    return {layer: tree.nodes[LAYER_NODE_NAMES[layer]] for layer in layers}


def _create_unlit_material(name: str) -> Any:
    material = create_empty_material(name)
    material.cycles.emission_sampling = "NONE"  # the shadow caster around the plane would occlude the light samples
    tree = material.node_tree
    colour_node = tree.nodes.active = _ensure_image_node(tree, COLOUR_LAYER, 0)
    emission = add_node(tree, "ShaderNodeEmission", (-150, -100), {"Color": colour_node.outputs["Color"]})
    transparent = add_node(tree, "ShaderNodeBsdfTransparent", (-150, 50))
    mix_inputs = colour_node.outputs["Alpha"], transparent.outputs[0], emission.outputs[0]
    mix = add_node(tree, "ShaderNodeMixShader", (50, 0), dict(enumerate(mix_inputs)))
    add_node(tree, "ShaderNodeOutputMaterial", (250, 0), {"Surface": mix.outputs[0]})
    return material


def _ensure_image_node(tree: Any, layer: str, row: int) -> Any:
    name, location = LAYER_NODE_NAMES[layer], (-500, -300 * row)
    return tree.nodes.get(name) or add_node(tree, "ShaderNodeTexImage", location, name=name, extension="EXTEND")


def _add_pass_nodes(tree: Any) -> None:
    """Add the image nodes of the passes and replace the AOV outputs.

    Every AOV is premultiplied, which is what an image node outputs when its alpha socket is unconnected.
    """
    colour_node, albedo, specular, normal, depth = (
        _ensure_image_node(tree, layer, row) for row, layer in enumerate(LAYER_NODE_NAMES)
    )
    colour, alpha = colour_node.outputs
    premultiplied = _add_vector_math(tree, "SCALE", (-150, -300), {0: colour, "Scale": alpha})
    diffuse = _add_vector_math(tree, "SUBTRACT", (50, -300), {0: premultiplied.outputs[0], 1: specular.outputs[0]})
    camera_depth = _add_camera_depth_nodes(tree, depth.outputs[0], alpha)
    sockets = alpha, *(node.outputs[0] for node in (diffuse, specular, albedo, normal)), camera_depth

    for previous_output in [node for node in tree.nodes if node.type == "OUTPUT_AOV" and node.aov_name in AOV_TYPES]:
        tree.nodes.remove(previous_output)
    for row, ((name, aov_type), socket) in enumerate(zip(AOV_TYPES.items(), sockets, strict=True)):
        add_node(tree, "ShaderNodeOutputAOV", (250, -200 - 200 * row), {aov_type.title(): socket}, aov_name=name)


def _add_camera_depth_nodes(tree: Any, depth_offset: Any, alpha: Any) -> Any:
    """Return a socket for premultiplied view depth: `depth_offset` * object scale + the plane's depth * `alpha`."""
    unit_y = add_node(tree, "ShaderNodeVectorTransform", (-700, -1500), {0: (0, 1, 0)}, convert_from="OBJECT")
    unit_y.convert_to = "WORLD"
    object_scale = _add_vector_math(tree, "LENGTH", (-500, -1500), {0: unit_y.outputs[0]}).outputs["Value"]
    plane_depth = add_node(tree, "ShaderNodeCameraData", (-500, -1700)).outputs["View Z Depth"]
    premultiplied_depth = _add_scalar_math(tree, "MULTIPLY", (-150, -1500), plane_depth, alpha)
    return _add_scalar_math(tree, "MULTIPLY_ADD", (50, -1200), depth_offset, object_scale, premultiplied_depth)


def _add_vector_math(tree: Any, operation: str, location: tuple[int, int], inputs: Any) -> Any:
    return add_node(tree, "ShaderNodeVectorMath", location, inputs, operation=operation)


def _add_scalar_math(tree: Any, operation: str, location: tuple[int, int], *inputs: Any) -> Any:
    """Return the output socket of a new Math node."""
    return add_node(tree, "ShaderNodeMath", location, dict(enumerate(inputs)), operation=operation).outputs[0]
