"""An unlit material with an 8-bit sRGB texture: the form of a relit plane or a backdrop that glTF can store."""

from typing import Any

import bpy
from mathutils import Color

from ..datablocks.colour_spaces import (
    assign_data_colour_space,
    assign_srgb_colour_space,
    convert_to_rec709,
    get_colour_space,
)
from ..datablocks.images import read_flat_pixels
from ..datablocks.nodes import add_node, create_empty_material
from ..utils.errors import UserError
from ..utils.lazy_numpy import np

_MAX_CODE_VALUE = 255
_MIN_ALPHA = 0.5 / _MAX_CODE_VALUE  # less is stored as 0


def create_gltf_material(name: str, image_node: Any, frame: int) -> tuple[Any, Any]:
    """Return a new material and its packed PNG image, from the EXR that `image_node` shows at the scene's `frame`.

    Blender's exporter maps these nodes to KHR_materials_unlit, with alpha blending if `image_node` outputs alpha.
    """
    premultiplied = _read_frame(image_node, frame)
    height, width, _ = premultiplied.shape
    rgba = np.dstack([_encode_srgb(_unpremultiply(premultiplied)), premultiplied[..., 3]])
    image: Any = bpy.data.images.new(f"{name} glTF", width, height, alpha=True)
    assign_srgb_colour_space(image)
    image.pixels.foreach_set(rgba.ravel())
    image.pack()

    material = create_empty_material(f"{name} glTF")
    material.surface_render_method, tree = "BLENDED", material.node_tree
    surface, alpha = add_node(tree, "ShaderNodeTexImage", (-400, 0), image=image, extension="EXTEND").outputs
    if image_node.outputs["Alpha"].is_linked:
        transparent = add_node(tree, "ShaderNodeBsdfTransparent", (-400, 150)).outputs[0]
        surface = add_node(tree, "ShaderNodeMixShader", (-100, 0), {0: alpha, 1: transparent, 2: surface}).outputs[0]
    add_node(tree, "ShaderNodeOutputMaterial", (100, 0), {"Surface": surface})
    return material, image


def _read_frame(image_node: Any, frame: int) -> Any:
    """Return premultiplied linear Rec. 709 as float32 [height, width, 4], bottom row first."""
    image, image_user = image_node.image.copy(), image_node.image_user
    try:
        if image.source == "SEQUENCE":
            last_frame = image_user.frame_start + image_user.frame_duration - 1
            image_user.frame_current = min(max(frame, image_user.frame_start), last_frame)
            path = image_node.image.filepath_from_user(image_user=image_user)
            image.source, image.filepath = "FILE", path
        rec709_matrix = get_colour_space(image_node.image).rec709_matrix
        assign_data_colour_space(image)
        width, height = image.size
        if not width:
            raise UserError(f"'{image.filepath}' is missing or damaged; Relight or Bake again.")
        pixels = read_flat_pixels(image).reshape(height, width, 4)
        convert_to_rec709(pixels, rec709_matrix)
        return pixels
    finally:
        bpy.data.images.remove(image)


def _unpremultiply(premultiplied: Any) -> Any:
    """Return straight RGB. Transparent texels get a nearby colour (push-pull), or filtering would add a fringe."""
    height, width, _ = premultiplied.shape
    colour, alpha = premultiplied[..., :3], premultiplied[..., 3:]
    is_covered = alpha >= _MIN_ALPHA
    straight = colour / np.maximum(alpha, _MIN_ALPHA)
    if is_covered.all() or height * width == 1:
        return straight
    padded = np.pad(premultiplied * is_covered, ((0, height % 2), (0, width % 2), (0, 0)))
    block_sums = padded[::2, ::2] + padded[1::2, ::2] + padded[::2, 1::2] + padded[1::2, 1::2]
    fill = _unpremultiply(block_sums).repeat(2, axis=0).repeat(2, axis=1)
    return np.where(is_covered, straight, fill[:height, :width])


def _encode_srgb(colours: Any) -> Any:
    """Round linear Rec. 709 `colours` to the nearest 8-bit sRGB value, as float32 in 0..1."""
    boundaries = [
        Color([(code_value + 0.5) / _MAX_CODE_VALUE] * 3).from_srgb_to_scene_linear().g
        for code_value in range(_MAX_CODE_VALUE)
    ]
    return np.searchsorted(np.float32(boundaries), colours).astype(np.float32) / _MAX_CODE_VALUE
