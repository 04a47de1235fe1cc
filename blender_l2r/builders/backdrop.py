"""The backdrop: an unlit plane behind a portrait that shows the clean plate of its reference."""

from typing import Any

import bpy

from ..datablocks.colour_spaces import assign_linear_colour_space
from ..datablocks.images import create_packed_image, replace_node_image
from ..datablocks.nodes import add_node, create_empty_material, get_single_user_material
from ..datablocks.parts import ensure_part, find_part, set_plane_window
from ..datablocks.plane_layers import PLATE_NODE_NAME
from ..utils.errors import UserError
from ..utils.lazy_numpy import np

_DISTANCE_BEHIND_HEAD_METRES = 0.8
_OVERSCAN_FACTOR = 1.1
_MIN_INCIDENCE_COSINE = 0.2  # bounds the intersection of a ray that grazes or misses the backdrop


def build_backdrop(scene: Any, portrait: bpy.types.Object, exr_content: Any) -> None:
    """Build or update a backdrop that covers the current camera view. As the plane's child, it faces the camera."""
    plane = find_part(portrait, "plane")
    if scene.camera is None or plane is None:
        raise UserError("The scene has no camera; add one, or click Add Orbit.")
    image = create_packed_image(f"{portrait.name} plate", ".exr", exr_content)
    assign_linear_colour_space(image)
    backdrop = ensure_part(plane, "backdrop")
    backdrop.location.y = _DISTANCE_BEHIND_HEAD_METRES
    backdrop.visible_shadow = backdrop.visible_diffuse = False
    scene.view_layers[0].update()

    (left, bottom), (right, top) = _compute_visible_bounds(backdrop, scene)
    aspect_ratio = image.size[0] / image.size[1]
    half_width = _OVERSCAN_FACTOR * max(right - left, (top - bottom) * aspect_ratio) / 2
    half_height = half_width / aspect_ratio
    x, z = (left + right) / 2, (bottom + top) / 2
    set_plane_window(backdrop, (x - half_width, x + half_width, z - half_height, z + half_height))

    if get_single_user_material(backdrop, PLATE_NODE_NAME) is None:
        backdrop.active_material = _create_plate_material(backdrop.name)
    replace_node_image(backdrop.active_material.node_tree.nodes[PLATE_NODE_NAME], image)


def _create_plate_material(name: str) -> Any:
    material = create_empty_material(name)
    material.cycles.emission_sampling = "NONE"
    tree = material.node_tree
    plate = add_node(tree, "ShaderNodeTexImage", (-300, 0), name=PLATE_NODE_NAME, extension="EXTEND")
    add_node(tree, "ShaderNodeOutputMaterial", (0, 0), {"Surface": plate.outputs["Color"]})
    return material


def _compute_visible_bounds(backdrop: Any, scene: Any) -> tuple[Any, Any]:
    """Return the minimum and maximum local (X, Z) at which the camera's corner rays meet the plane of `backdrop`."""
    camera = scene.camera
    camera_to_backdrop = np.array(backdrop.matrix_world.inverted_safe() @ camera.matrix_world.normalized())
    linear_part, translation = camera_to_backdrop[:3, :3], camera_to_backdrop[:3, 3]
    corners = np.array(camera.data.view_frame(scene=scene))
    directions = (np.tile([0, 0, -1], (4, 1)) if camera.data.type == "ORTHO" else corners) @ linear_part.T
    origins = corners @ linear_part.T + translation
    min_normal_components = _MIN_INCIDENCE_COSINE * np.linalg.norm(directions, axis=1, keepdims=True)
    normal_components = np.maximum(directions[:, 1:2], min_normal_components)
    intersections = (origins - directions * origins[:, 1:2] / normal_components)[:, ::2]
    return intersections.min(0), intersections.max(0)
