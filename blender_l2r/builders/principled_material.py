"""The Principled BSDF material of the 3D bust and the Principled plane."""

from pathlib import PurePath
from types import MappingProxyType
from typing import Any

from ..datablocks.colour_spaces import assign_data_colour_space, assign_srgb_colour_space
from ..datablocks.images import create_packed_image, replace_node_image
from ..datablocks.nodes import add_node, create_empty_material, get_single_user_material

NamedArrays = dict[str, Any]
"""The arrays of a backend response, by name. A file is a uint8 array under its file name."""

_BSDF_INPUT_NAMES = MappingProxyType({"albedo": "Base Color", "roughness": "Roughness", "alpha": "Alpha"})
_SKIN_INDEX_OF_REFRACTION = 1.4


def assign_textures(part: Any, texture_files: NamedArrays) -> None:
    """Pack files such as "albedo.png" into the image nodes of the part's material, which is created if necessary."""
    paths = sorted(map(PurePath, texture_files))
    if get_single_user_material(part, _format_node_name("albedo")) is None:
        part.active_material = _create_principled_material(part.name, [path.stem for path in paths])
    for path in paths:
        if node := part.active_material.node_tree.nodes.get(_format_node_name(path.stem)):
            image = create_packed_image(f"{part.name} {path.stem}", path.suffix, texture_files[path.name])
            if path.stem == "albedo":
                assign_srgb_colour_space(image)
            else:
                assign_data_colour_space(image)
            replace_node_image(node, image)


def _create_principled_material(name: str, texture_names: list[str]) -> Any:
    """Create one image node per texture. Depth stays unconnected, because the normal map already has its gradients."""
    material = create_empty_material(name)
    tree, bsdf_inputs = material.node_tree, {"IOR": _SKIN_INDEX_OF_REFRACTION}
    for row, texture_name in enumerate(texture_names):
        names = {"name": _format_node_name(texture_name), "label": texture_name.title()}
        colour = add_node(tree, "ShaderNodeTexImage", (-600, 300 - 300 * row), extension="EXTEND", **names).outputs[0]
        if texture_name == "normal":
            bsdf_inputs["Normal"] = add_node(tree, "ShaderNodeNormalMap", (-300, -400), {"Color": colour}).outputs[0]
        elif texture_name in _BSDF_INPUT_NAMES:
            bsdf_inputs[_BSDF_INPUT_NAMES[texture_name]] = colour
    bsdf = add_node(tree, "ShaderNodeBsdfPrincipled", (-50, 200), bsdf_inputs)
    add_node(tree, "ShaderNodeOutputMaterial", (250, 200), {"Surface": bsdf.outputs[0]})
    tree.nodes.active = tree.nodes[_format_node_name("albedo")]
    return material


def _format_node_name(texture_name: str) -> str:
    return f"L2R {texture_name.title()}"
