"""The scene in which probes are rendered: a panoramic camera, a white sphere and the snapshot's objects."""

import math
from typing import Any

import bmesh
import bpy

blender: Any = bpy
_CLIP_END = 1e6  # scene units
_SPHERE_SUBDIVISIONS = 4


def create_probe_scene() -> Any:
    """Create an empty Cycles scene whose camera renders in the layout of an Environment Texture."""
    scene = blender.data.scenes.new("Probe")
    scene.render.engine, scene.render.use_persistent_data = "CYCLES", True
    scene.render.use_simplify, scene.render.simplify_subdivision_render = True, 1
    scene.cycles.pixel_filter_type, scene.cycles.filter_width, scene.cycles.film_transparent_glass = "BOX", 1, True
    scene.cycles.use_denoising = scene.cycles.use_adaptive_sampling = False
    camera = blender.data.cameras.new("Probe")
    camera.type, camera.panorama_type, camera.clip_end = "PANO", "EQUIRECTANGULAR", _CLIP_END
    scene.camera = blender.data.objects.new("Probe", camera)
    scene.camera.rotation_euler = math.pi / 2, 0, -math.pi / 2  # +X at the image's centre
    scene.collection.objects.link(scene.camera)
    return scene


def create_probe_sphere(scene: Any) -> Any:
    """Add a translucent unit sphere. From its centre, every direction shows the irradiance on that outward normal."""
    geometry, mesh, material = bmesh.new(), blender.data.meshes.new("Sphere"), blender.data.materials.new("Sphere")
    bmesh.ops.create_icosphere(geometry, subdivisions=_SPHERE_SUBDIVISIONS, radius=1)
    geometry.to_mesh(mesh)
    if material.node_tree is None:
        material.use_nodes = True
    shader = material.node_tree.nodes.new("ShaderNodeBsdfTranslucent")
    shader.inputs["Color"].default_value = 1, 1, 1, 1
    material.node_tree.links.new(shader.outputs[0], material.node_tree.get_output_node("ALL").inputs["Surface"])
    mesh.materials.append(material)
    sphere = blender.data.objects.new("Sphere", mesh)
    sphere.visible_shadow = sphere.visible_diffuse = sphere.visible_glossy = sphere.visible_transmission = False
    scene.collection.objects.link(sphere)
    return sphere


def link_snapshot_objects(scene: Any, object_names: set[str]) -> Any:
    """Link the objects whose `name_full` is listed into a new collection, and return it. Hide the add-on's objects."""
    collection = blender.data.collections.new("Snapshot")
    scene.collection.children.link(collection)
    for scene_object in blender.data.objects:
        if scene_object.name_full in object_names:
            collection.objects.link(scene_object)
        scene_object.is_holdout = scene_object.is_shadow_catcher = False
        scene_object.hide_render |= any(key.startswith("l2r_") for key in scene_object.keys())  # noqa: SIM118
    return collection


def remove_animation() -> None:
    """Delete all actions, except those of objects that are disabled in viewports and so were never evaluated."""
    unevaluated_actions = {
        scene_object.animation_data.action
        for scene_object in blender.data.objects
        if scene_object.hide_viewport and scene_object.animation_data
    }
    blender.data.batch_remove(set(blender.data.actions) - unevaluated_actions)
