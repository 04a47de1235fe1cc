"""Helpers that build small scenes, render them and measure the results."""

import json
import math
import os
import subprocess
import time
from pathlib import Path

import bpy
import numpy as np
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Vector

HDRI_DIRECTORY = Path(bpy.utils.system_resource("DATAFILES"), "studiolights", "world")
# Left and right in the sample photo, in metres from the centre of the head.
CHEEK_POSITIONS = (-0.045, -0.08, -0.04), (0.04, -0.08, -0.04)
# Bounds on cheek contrast over sphere contrast. Cheeks are flatter than a sphere, and receive bounce light and sheen.
MIN_CONTRAST_RATIO, MAX_CONTRAST_RATIO = 0.5, 2
MIN_SPHERE_CONTRAST = 0.5  # below this, the light of a test case is not directional enough to test anything
JOB_TIMEOUT_SECONDS = 300
PREVIEW_TIMEOUT_SECONDS = 120


def create_test_scene():
    """Load an empty file with a white world, a frontal camera and fast Cycles settings."""
    bpy.ops.wm.read_homefile(use_empty=True)
    scene = bpy.context.scene
    scene.render.engine, scene.render.film_transparent, scene.render.dither_intensity = "CYCLES", True, 0
    scene.cycles.samples, scene.cycles.use_denoising = 16, False
    scene.render.resolution_x = scene.render.resolution_y = 160
    if "OCIO" not in os.environ:
        scene.view_settings.view_transform = "Standard"
    scene.frame_start, scene.frame_end = 1, 3
    scene.world = bpy.data.worlds.new("World")
    if scene.world.node_tree is None:
        scene.world.use_nodes = True
    get_background_node().inputs["Color"].default_value = 1, 1, 1, 1
    scene.camera = add_camera((0, -1.2, 0))
    return scene


def get_background_node():
    return bpy.context.scene.world.node_tree.nodes["Background"]


def set_world_hdri(name="sunrise.exr", rotation_degrees=0):
    """Connect one of Blender's bundled HDRIs to the world, and return its Mapping node."""
    tree = bpy.context.scene.world.node_tree
    coordinates, mapping, texture = (
        tree.nodes.new(f"ShaderNode{node_type}") for node_type in ("TexCoord", "Mapping", "TexEnvironment")
    )
    texture.image = bpy.data.images.load(str(HDRI_DIRECTORY / name))
    mapping.inputs["Rotation"].default_value[2] = math.radians(rotation_degrees)
    tree.links.new(coordinates.outputs["Generated"], mapping.inputs["Vector"])
    tree.links.new(mapping.outputs[0], texture.inputs["Vector"])
    tree.links.new(texture.outputs["Color"], get_background_node().inputs["Color"])
    return mapping


def _add_aimed_object(name, object_data, location, target, data_settings):
    aimed_object = bpy.data.objects.new(name, object_data)
    bpy.context.scene.collection.objects.link(aimed_object)
    aimed_object.location = location
    aimed_object.rotation_euler = (Vector(location) - Vector(target)).to_track_quat("Z", "Y").to_euler()
    for attribute, value in data_settings.items():
        setattr(object_data, attribute, value)
    return aimed_object


def add_camera(location, target=(0, 0, 0), **settings):
    return _add_aimed_object("Camera", bpy.data.cameras.new("Camera"), location, target, {"lens": 85} | settings)


def add_light(light_type, location, energy, target=(0, 0, 0), **settings):
    light = bpy.data.lights.new("Light", light_type)
    return _add_aimed_object("Light", light, location, target, {"energy": energy} | settings)


def assign_diffuse_material(mesh_object, colour=(1, 1, 1), emission=0):
    material = mesh_object.active_material = bpy.data.materials.new("Diffuse")
    if material.node_tree is None:
        material.use_nodes = True
    inputs = material.node_tree.nodes["Principled BSDF"].inputs
    inputs["Base Color"].default_value = inputs["Emission Color"].default_value = (*colour, 1)
    inputs["Specular IOR Level"].default_value, inputs["Emission Strength"].default_value = 0, emission
    return mesh_object


def add_plane(location, size, rotation=(0, 0, 0), **material_settings):
    bpy.ops.mesh.primitive_plane_add(size=size, location=location, rotation=rotation)
    return assign_diffuse_material(bpy.context.object, **material_settings)


def replace_with_sphere(portrait, radius=0.1, **sphere_settings):
    """Hide `portrait` from renders, and return a new sphere at its head."""
    for child in portrait.children:
        child.hide_render = True
    bpy.ops.mesh.primitive_uv_sphere_add(radius=radius, location=portrait.matrix_world.translation, **sphere_settings)
    return bpy.context.object


def get_part(portrait, kind):
    return next(child for child in portrait.children if f"l2r_{kind}" in child)


def get_plane_image(portrait):
    return get_part(portrait, "plane").active_material.node_tree.nodes["L2R Picture"].image


def list_datablocks():
    """Return the data-block names by collection, and the current frame, to detect side effects."""
    collection_names = "objects", "meshes", "materials", "images", "actions", "cameras"
    return {name: sorted(getattr(bpy.data, name).keys()) for name in collection_names}, bpy.context.scene.frame_current


def get_pixels(image):
    """Return float32 [height, width, channels], top row first."""
    flat_pixels = np.empty(len(image.pixels), np.float32)
    image.pixels.foreach_get(flat_pixels)
    return flat_pixels.reshape(image.size[1], image.size[0], -1)[::-1]


def read_image(path):
    image = bpy.data.images.load(str(path))
    pixels = get_pixels(image)
    bpy.data.images.remove(image)
    return pixels


def render_frame(frame=None, file_format="OPEN_EXR"):
    scene = bpy.context.scene
    if frame is not None:
        scene.frame_set(frame)
    scene.render.image_settings.file_format, scene.render.image_settings.color_mode = file_format, "RGBA"
    scene.render.filepath = str(Path(bpy.app.tempdir, "render" + scene.render.file_extension))
    bpy.ops.render.render(write_still=True)
    return read_image(scene.render.filepath)


def project_to_pixel(point):
    """Return the (column, row) of a scene point in the render."""
    scene = bpy.context.scene
    bpy.context.view_layer.update()
    x, y, _ = world_to_camera_view(scene, scene.camera, Vector(point))
    return np.array([x * scene.render.resolution_x, (1 - y) * scene.render.resolution_y])


def measure_brightness(image, point):
    """Return the mean RGB value of the 7 x 7 pixels around the projection of a scene point."""
    x, y = project_to_pixel(point).astype(int)
    return image[y - 3 : y + 4, x - 3 : x + 4, :3].mean()


def measure_contrast(image, points=CHEEK_POSITIONS):
    """Return log(brightness at the second point / brightness at the first): positive if the right cheek is lit."""
    first, second = (measure_brightness(image, point) for point in points)
    return math.log(second / first)


def measure_cheek_and_sphere_contrast(portrait, albedo_contrast):
    """Return the left-to-right contrast that the light adds to the cheeks, and that of a Cycles sphere there."""
    portrait_to_scene = portrait.matrix_world
    cheek_contrast = measure_contrast(render_frame(), [portrait_to_scene @ Vector(point) for point in CHEEK_POSITIONS])
    replace_with_sphere(portrait)
    sphere_points = [portrait_to_scene @ Vector((x, -0.083, 0)) for x in (-0.055, 0.055)]
    return cheek_contrast - albedo_contrast, measure_contrast(render_frame(), sphere_points)


def run_job_timer(addon, until=lambda: False):
    """Call the job timer as Blender's event loop would; the `bpy` module has no event loop."""
    deadline = time.monotonic() + JOB_TIMEOUT_SECONDS
    while not until() and (interval_seconds := addon.jobs.runner.advance_job()) is not None:
        assert time.monotonic() < deadline
        time.sleep(interval_seconds)


def run_live_preview(addon, until=lambda: False):
    """Call the live preview's timer until the preview is idle."""
    live_preview, deadline = addon.handlers.live_preview, time.monotonic() + PREVIEW_TIMEOUT_SECONDS
    bpy.context.view_layer.update()
    while not until() and live_preview.advance_preview() is not None and live_preview.is_preview_busy():
        assert time.monotonic() < deadline
        time.sleep(0.002)
        bpy.context.view_layer.update()
    bpy.context.view_layer.update()


def run_in_backend(code, *arguments):
    """Run `code` in the backend's interpreter, and return its standard output parsed as JSON."""
    prelude = "import sys, json, l2r, numpy as np\n"
    return json.loads(subprocess.check_output([os.environ["L2R_PYTHON"], "-c", prelude + code, *map(str, arguments)]))
