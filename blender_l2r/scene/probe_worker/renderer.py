"""Cycles renders of the light that a diffuse surface would receive.

A probe of the world alone is an equirectangular panorama. A probe at a head is a panorama of the scene without the
world, plus one render of a white sphere per light or small emitter, which a panorama would miss.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Vector
from numpy.typing import NDArray

from ...protocol import Payload
from .images import EnvironmentCache, restore_unsaved_images
from .light_groups import assign_light_groups, find_light_sources
from .probe_scene import create_probe_scene, create_probe_sphere, link_snapshot_objects, remove_animation
from .shaders import is_emissive, treat_camera_rays_as_diffuse

blender: Any = bpy


@dataclass(frozen=True)
class _RenderSettings:
    height_pixels: int  # of the panorama, which is twice as wide
    sample_count: int
    max_bounces: int
    is_multilayer: bool = False


_WORLD_RENDER = _RenderSettings(height_pixels=256, sample_count=32, max_bounces=0)  # enough to resolve a sun's disc
_SCENE_RENDER = _RenderSettings(height_pixels=64, sample_count=24, max_bounces=4)
_SPHERE_RENDER = _RenderSettings(height_pixels=16, sample_count=96, max_bounces=0, is_multilayer=True)
_WORLD_CLIP_START = 0.01  # scene units
_OUTSIDE_SPHERE_CLIP_RADII, _INSIDE_SPHERE_CLIP_RADII = 1.05, 0.97
_WORLD_SAMPLE_MAP_RESOLUTION = 1024


class ProbeRenderer:
    """Loads the scene snapshot in `directory`, replacing the open file, and renders probes of it."""

    def __init__(self, directory: Path, environment_cache: EnvironmentCache) -> None:
        self.directory = directory
        settings = json.loads((directory / "scene.json").read_bytes())
        blender.ops.wm.open_mainfile(filepath=str(directory / "scene.blend"), use_scripts=settings["use_scripts"])
        if settings["frozen"]:
            remove_animation()
        restore_unsaved_images(directory, settings["unsaved_images"])
        environment_cache.downscale_environments()
        self._scene = scene = create_probe_scene()
        scene.render.fps, scene.render.fps_base = settings["fps"]
        scene.world = next((world for world in blender.data.worlds if world.name_full == settings["world"]), None)
        self._collection = link_snapshot_objects(scene, set(settings["objects"]))
        shaders = *blender.data.worlds, *blender.data.materials
        for tree in filter(None, (*(shader.node_tree for shader in shaders), *blender.data.node_groups)):
            treat_camera_rays_as_diffuse(tree)
        self._emissive_materials = {material for material in blender.data.materials if is_emissive(material.node_tree)}
        self._sphere = create_probe_sphere(scene)

    def render_probe(self, frame: int, head: list[float] | None) -> Payload:
        """Render the probe at `head` (X, Y, Z and radius), or of the world alone if that is None.

        Return the field `radii` (each light group's angular radius in radians), the EXR panorama `file`, and, if there
        are light groups, the multilayer EXR `lamps` of the sphere.
        """
        scene = self._scene
        scene.frame_set(frame)
        blender.context.scene.frame_current = frame  # the render operator copies this
        self._collection.hide_render = self._sphere.hide_render = head is None
        scene.render.film_transparent = head is not None
        if scene.world:
            scene.world.cycles_visibility.camera = True
            scene.world.cycles.sample_map_resolution = _WORLD_SAMPLE_MAP_RESOLUTION
            scene.world.cycles.sampling_method = "MANUAL" if head else "NONE"
        if head is None:
            return {"radii": {}}, {"file": self._render_exr(_WORLD_RENDER, _WORLD_CLIP_START)}

        *position, radius = head
        scene.camera.location = self._sphere.location = position
        self._sphere.scale = [radius] * 3
        view_layer = scene.view_layers[0]
        sources = find_light_sources(view_layer, self._collection, self._emissive_materials, Vector(position))
        angular_radii = assign_light_groups(view_layer, sources, self._sphere)
        files = {"file": self._render_exr(_SCENE_RENDER, _OUTSIDE_SPHERE_CLIP_RADII * radius)}
        if angular_radii:
            files["lamps"] = self._render_exr(_SPHERE_RENDER, _INSIDE_SPHERE_CLIP_RADII * radius)
        return {"radii": angular_radii}, files

    def _render_exr(self, settings: _RenderSettings, clip_start: float) -> NDArray[np.uint8]:
        scene, image_settings = self._scene, self._scene.render.image_settings
        scene.render.resolution_x, scene.render.resolution_y = 2 * settings.height_pixels, settings.height_pixels
        scene.cycles.samples, scene.cycles.max_bounces = settings.sample_count, settings.max_bounces
        scene.camera.data.clip_start = clip_start
        if bpy.app.version >= (5, 0):
            image_settings.media_type = "MULTI_LAYER_IMAGE" if settings.is_multilayer else "IMAGE"
        image_settings.file_format = "OPEN_EXR_MULTILAYER" if settings.is_multilayer else "OPEN_EXR"
        image_settings.color_mode, image_settings.color_depth = "RGBA", "32"
        blender.ops.render.render(scene=scene.name)
        path = self.directory / "probe.exr"
        blender.data.images["Render Result"].save_render(str(path), scene=scene)
        content = np.fromfile(path, np.uint8)
        path.unlink()
        return content
