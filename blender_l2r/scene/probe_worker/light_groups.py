"""Cycles light groups that separate the contribution of every light and small emitter."""

import math
from typing import Any

import bpy
from mathutils import Vector

blender: Any = bpy
_MAX_GROUP_INDEX = 48  # all further sources use this group
_MAX_EMITTER_RADIUS_RADIANS = 0.15  # the panorama resolves larger emissive meshes


def find_light_sources(
    view_layer: Any, collection: Any, emissive_materials: set[Any], head: Vector
) -> dict[Any, float]:
    """Return the lights and small emissive objects, with their angular radii in radians at the position `head`."""
    angular_radii = {}
    view_layer.update()
    for instance in view_layer.depsgraph.object_instances:
        source = instance.object
        if source.type == "LIGHT" or any(
            slot.material and slot.material.original in emissive_materials for slot in source.material_slots
        ):
            angular_radius = _compute_angular_radius(source, instance.matrix_world, head)
            if source.type == "LIGHT" or angular_radius < _MAX_EMITTER_RADIUS_RADIANS:
                angular_radii[source.original] = angular_radius
    for source in collection.all_objects:  # the depsgraph omits those that are disabled in viewports
        if source.type == "LIGHT" and source not in angular_radii:
            angular_radii[source] = _compute_angular_radius(source, source.matrix_basis, head)
    return angular_radii


def assign_light_groups(view_layer: Any, source_radii: dict[Any, float], probe_sphere: Any) -> dict[str, float]:
    """Give every source a light group and hide it from the camera. Return the angular radii by group name."""
    group_radii, group_names = {}, {}
    for index, source in enumerate(sorted(source_radii, key=lambda source: (source.type != "LIGHT", source.name_full))):
        group_names[source] = f"light{min(index, _MAX_GROUP_INDEX)}"
        group_radii[group_names[source]] = source_radii[source]
    for scene_object in blender.data.objects:
        if scene_object != probe_sphere:
            scene_object.lightgroup = group_names.get(scene_object, "")
            scene_object.visible_camera = scene_object.visible_diffuse and scene_object not in group_names
    for name in group_radii.keys() - set(view_layer.lightgroups.keys()):
        view_layer.lightgroups.add(name=name)
    return group_radii


def _compute_angular_radius(source: Any, object_to_world: Any, head: Vector) -> float:
    """Return the angular radius, in radians, of the disc light that would give the same penumbra."""
    light, centre, scale = source.data, object_to_world.translation, object_to_world.to_scale()
    if source.type != "LIGHT":
        low, high = (object_to_world @ Vector(source.bound_box[corner]) for corner in (0, 6))
        centre, radius = (low + high) / 2, (high - low).length / math.sqrt(12)
    elif light.type == "SUN":
        return float(light.angle / 2)
    elif light.type == "AREA":
        height = light.size_y if light.shape in ("RECTANGLE", "ELLIPSE") else light.size
        radius = math.hypot(light.size * scale.x, height * scale.y) / math.sqrt(6)
    else:
        radius = light.shadow_soft_size
    return math.atan2(radius, (centre - head).length)
