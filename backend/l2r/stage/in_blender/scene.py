"""Configure Cycles, the lights and the camera."""

from typing import Any

import bpy
from mathutils import Matrix, Vector

MatrixRows = list[list[float]]

_MAX_BOUNCES = 2
_CLIP_RATIO = 20  # the clipping planes lie at the camera's distance divided and multiplied by this


def reset_scene(device: str) -> None:
    """Start an empty scene that renders multilayer EXRs. `device` is "CPU" or a Cycles compute device type."""
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = get_scene()
    render, cycles, view_layer = scene.render, scene.cycles, scene.view_layers[0]
    render.engine, render.film_transparent, render.use_persistent_data = "CYCLES", True, True
    render.use_compositing = render.use_sequencer = False
    if bpy.app.version >= (5, 0, 0):
        render.image_settings.media_type = "MULTI_LAYER_IMAGE"
    render.image_settings.file_format, render.image_settings.exr_codec = "OPEN_EXR_MULTILAYER", "NONE"
    render.image_settings.color_depth = "32"
    view_layer.use_pass_diffuse_color = view_layer.use_pass_normal = view_layer.use_pass_z = True
    cycles.use_denoising = cycles.use_adaptive_sampling = False
    cycles.caustics_reflective = cycles.caustics_refractive = False
    cycles.max_bounces, cycles.sample_clamp_indirect = _MAX_BOUNCES, 0
    # Without the light tree, the Sobol sequence stratifies a pixel's samples evenly over a power of two of lights.
    cycles.use_light_tree, cycles.light_sampling_threshold, cycles.sampling_pattern = False, 0, "TABULATED_SOBOL"
    if device != "CPU":
        context: Any = bpy.context
        preferences = context.preferences.addons["cycles"].preferences
        preferences.compute_device_type, cycles.device = device, "GPU"
        if not any(candidate.type == device for candidate in preferences.get_devices_for_type(device)):
            raise ValueError(f"Cycles finds no {device} device")
    scene.camera = add_object("Camera", bpy.data.cameras.new("Camera"))


def get_scene() -> Any:
    """Return the active scene."""
    return bpy.context.scene


def add_object(name: str, data: Any) -> Any:
    """Create an object for the datablock `data` (None for an empty) and link it to the scene."""
    new_object = bpy.data.objects.new(name, data)
    get_scene().collection.objects.link(new_object)
    return new_object


def ensure_node_tree(datablock: Any) -> Any:
    """Return the node tree of a material or world, creating it if there is none."""
    if datablock.node_tree is None:
        datablock.use_nodes = True
    return datablock.node_tree


def set_sun_lights(directions: MatrixRows, angle_radians: float) -> None:
    """Replace all light by suns of unit irradiance and diameter `angle_radians`, in light groups light0, light1..."""
    scene = get_scene()
    scene.world, light_groups = None, scene.view_layers[0].lightgroups
    lights = [scene_object for scene_object in scene.objects if scene_object.type == "LIGHT"]
    lights += [add_object("Sun", bpy.data.lights.new("Sun", "SUN")) for _ in directions[len(lights) :]]
    for light in lights:  # deleting a light instead would reorder the others, which changes the noise
        light.data.energy = 0
    for _ in range(len(light_groups)):
        bpy.ops.scene.view_layer_remove_lightgroup()
    for index, (light, direction) in enumerate(zip(lights, directions, strict=False)):
        light.rotation_euler = Vector(direction).to_track_quat("Z", "Y").to_euler()
        light.lightgroup = light_groups.add(name=f"light{index}").name
        light.data.energy, light.data.angle = 1, angle_radians
        light.data.cycles.use_multiple_importance_sampling = False


def set_world(hdri_path: str | None, rotation_radians: float) -> None:
    """Replace all light by an HDRI, rotated about Z as by a Mapping node, or by uniform white."""
    set_sun_lights([], 0)
    get_scene().world = bpy.data.worlds.new("World")
    tree = ensure_node_tree(get_scene().world)
    colour_input = next(node for node in tree.nodes if node.type == "BACKGROUND").inputs["Color"]
    colour_input.default_value = (1, 1, 1, 1)
    if hdri_path:
        texture = tree.nodes.new("ShaderNodeTexEnvironment")
        texture.image, texture.texture_mapping.rotation.z = bpy.data.images.load(hdri_path), rotation_radians
        tree.links.new(texture.outputs["Color"], colour_input)


def render_view(
    camera_to_world: MatrixRows,
    distance: float,
    window: list[float],
    size: int,
    sample_count: int,
    seed: int,
    path: str,
) -> None:
    """Write a square multilayer EXR to `path`. `window` is left, right, bottom, top at `distance` from the camera."""
    scene, (left, right, bottom, top) = get_scene(), window
    camera, width = scene.camera.data, right - left
    scene.camera.matrix_world = Matrix(camera_to_world)
    camera.lens = camera.sensor_width * distance / width
    camera.clip_start, camera.clip_end = distance / _CLIP_RATIO, distance * _CLIP_RATIO
    camera.shift_x, camera.shift_y = (left + right) / 2 / width, (bottom + top) / 2 / width
    scene.render.resolution_x = scene.render.resolution_y = size
    scene.cycles.samples, scene.cycles.seed, scene.render.filepath = sample_count, seed, path
    bpy.ops.render.render(write_still=True)
