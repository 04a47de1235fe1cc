"""The direction of the light on a portrait, compared with that on a sphere rendered by Cycles."""

import math

import bpy
import pytest
from mathutils import Vector
from scene_helpers import (
    MAX_CONTRAST_RATIO,
    MIN_CONTRAST_RATIO,
    MIN_SPHERE_CONTRAST,
    add_camera,
    measure_cheek_and_sphere_contrast,
    set_world_hdri,
)


@pytest.mark.parametrize(
    ("world_degrees", "yaw_degrees", "roll_degrees"),
    [(0, 0, 0), (120, 0, 0), (200, 170, 0), (170, -50, 0), (0, 0, 180), (290, 90, 30)],
)
def test_light_direction_matches_cycles_sphere(
    scene, portrait, albedo_contrast, world_degrees, yaw_degrees, roll_degrees
):
    set_world_hdri(rotation_degrees=world_degrees)
    portrait.location = 1, 2, 3
    portrait.rotation_euler = 0, math.radians(roll_degrees), math.radians(yaw_degrees)
    bpy.context.view_layer.update()
    scene.camera = add_camera(portrait.matrix_world @ Vector((0.15, -1.2, 0)), portrait.location)
    bpy.ops.l2r.relight()
    cheek_contrast, sphere_contrast = measure_cheek_and_sphere_contrast(portrait, albedo_contrast)
    assert abs(sphere_contrast) > MIN_SPHERE_CONTRAST
    assert MIN_CONTRAST_RATIO < cheek_contrast / sphere_contrast < MAX_CONTRAST_RATIO


@pytest.mark.parametrize("case", ["texture mapping", "mirrored world", "tilted world", "mirrored portrait"])
def test_light_direction_matches_cycles_sphere_under_inverse_and_mirror_transforms(portrait, albedo_contrast, case):
    mapping = set_world_hdri(rotation_degrees={"texture mapping": -120, "mirrored world": 0}.get(case, 120))
    if case == "texture mapping":
        mapping.vector_type = "TEXTURE"
    elif case == "mirrored world":
        mapping.inputs["Scale"].default_value[0] = -1
    elif case == "tilted world":
        mapping.inputs["Rotation"].default_value[1] = math.pi
    else:
        portrait.scale.x = -1
    bpy.ops.l2r.relight()
    cheek_contrast, sphere_contrast = measure_cheek_and_sphere_contrast(portrait, albedo_contrast)
    assert abs(sphere_contrast) > MIN_SPHERE_CONTRAST
    assert MIN_CONTRAST_RATIO < cheek_contrast / sphere_contrast < MAX_CONTRAST_RATIO
