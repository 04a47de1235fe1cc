"""Scenes whose colours are given and measured in linear Rec. 709, so that they agree in every working space."""

import os
from pathlib import Path

import bpy
import numpy as np
from mathutils import Color
from scene_helpers import (
    add_light,
    add_plane,
    get_background_node,
    get_part,
    get_pixels,
    get_plane_image,
    read_image,
    render_frame,
)

ORANGE, BLUE = (0.9, 0.45, 0.15), (0.2, 0.4, 0.9)


def convert_from_rec709(colour):
    return Color(colour).from_rec709_linear_to_scene_linear()[:]


def measure_mean_colour(pixels):
    return Color(pixels[..., :3].mean((0, 1), np.float64)).from_scene_linear_to_rec709_linear()[:]


def measure_relit_colour(portrait):
    bpy.ops.l2r.relight()
    return measure_mean_colour(get_pixels(get_plane_image(portrait)))


def load_uniform_hdri(path, colour):
    """Return an image of the Rec. 709 `colour`, stored in the working space and wide enough to be downscaled."""
    image = bpy.data.images.new("HDRI", 1040, 2, float_buffer=True)
    image.pixels.foreach_set(np.tile(np.float32([*convert_from_rec709(colour), 1]), 2080))
    bpy.context.scene.render.image_settings.file_format = "OPEN_EXR"
    image.save_render(str(path))
    return bpy.data.images.load(str(path))


def measure_scenarios(directory):
    """Return the person's mean colour by scenario. The scene must be a new test scene."""
    scene, background_colour = bpy.context.scene, get_background_node().inputs["Color"]
    tree = scene.world.node_tree
    scene.render.resolution_x = scene.render.resolution_y = 32
    bpy.ops.l2r.add_portrait(filepath=os.environ["L2R_SAMPLE"])
    portrait, colours = bpy.context.object, {}

    background_colour.default_value = *convert_from_rec709(BLUE), 1
    colours["world colour"] = measure_relit_colour(portrait)
    colours["render"] = measure_mean_colour(render_frame())

    texture = tree.nodes.new("ShaderNodeTexEnvironment")
    texture.image = load_uniform_hdri(directory / "world.exr", ORANGE)
    tree.links.new(texture.outputs[0], background_colour)
    colours["HDRI"] = measure_relit_colour(portrait)
    texture.projection = "MIRROR_BALL"
    colours["world probe"] = measure_relit_colour(portrait)

    tree.links.remove(background_colour.links[0])
    background_colour.default_value = 0, 0, 0, 1
    light = add_light("SUN", (0, -2, 1), 3, color=convert_from_rec709(ORANGE))
    colours["light"] = measure_relit_colour(portrait)
    bpy.data.objects.remove(light)
    add_plane((0, 0, -0.5), 4, colour=convert_from_rec709(BLUE), emission=1)
    colours["emissive floor"] = measure_relit_colour(portrait)

    bpy.ops.l2r.show_as(mode="BUST")
    albedo = get_part(portrait, "bust").active_material.node_tree.nodes["L2R Albedo"].image
    albedo.save_render(str(directory / "albedo.exr"))
    colours["albedo texture"] = measure_mean_colour(read_image(directory / "albedo.exr"))
    return colours


def measure_released_bake():
    """Return the mean values of a stored bake's colour and normal layers, as its material receives them."""
    bpy.ops.wm.open_mainfile(filepath=str(Path(__file__).parents[1] / "fixtures" / "2c28016" / "blend" / "scene.blend"))
    nodes = get_part(bpy.data.objects["Baked"], "plane").active_material.node_tree.nodes
    images = [nodes[name].image for name in ("L2R Picture", "L2R Normal")]
    for image in images:
        image.source = "FILE"  # a sequence has no pixels
    colour, normal = map(get_pixels, images)
    return {"baked colour": measure_mean_colour(colour), "baked normal": normal[..., :3].mean((0, 1)).tolist()}
