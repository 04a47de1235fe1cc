"""A world that is lit by an environment map, such as the one estimated from a reference portrait."""

from typing import Any

import bpy
from mathutils import Matrix

from ..datablocks.colour_spaces import assign_linear_colour_space
from ..datablocks.images import create_packed_image
from ..datablocks.nodes import add_node
from ..datablocks.parts import GENERATED_KEY
from ..utils.lazy_numpy import np


def create_environment_world(scene: bpy.types.Scene, name: str, exr_content: Any, scene_to_map: Any) -> None:
    """Assign a new world to `scene`. The previous world gets a fake user, so it stays in the file.

    `exr_content` is an equirectangular EXR file, and `scene_to_map` an orthogonal [3, 3] matrix for directions.
    """
    world: Any = bpy.data.worlds.new(name)
    if world.node_tree is None:
        world.use_nodes = True
    image = create_packed_image(f"{name} light", ".exr", exr_content)
    del image[GENERATED_KEY]  # the image now belongs to the user
    assign_linear_colour_space(image)

    handedness = float(np.sign(np.linalg.det(scene_to_map)))
    transform = {"Rotation": Matrix((scene_to_map * handedness).tolist()).to_euler()[:], "Scale": [handedness] * 3}
    tree = world.node_tree
    coordinates = add_node(tree, "ShaderNodeTexCoord", (-700, 300)).outputs["Generated"]
    mapping = add_node(tree, "ShaderNodeMapping", (-500, 300), {"Vector": coordinates} | transform)
    texture = add_node(tree, "ShaderNodeTexEnvironment", (-300, 300), {"Vector": mapping.outputs[0]}, image=image)
    background = next(node for node in tree.nodes if node.type == "BACKGROUND")
    tree.links.new(texture.outputs[0], background.inputs["Color"])

    if scene.world and not scene.world.library:
        scene.world.use_fake_user = True
    scene.world = world
