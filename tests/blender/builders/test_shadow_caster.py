"""The shadow that a relit portrait casts."""

import math

import bpy
from scene_helpers import add_camera, add_light, add_plane, get_background_node, measure_brightness, render_frame


def test_shadow_has_person_silhouette_from_front_and_side(scene, portrait):
    get_background_node().inputs["Strength"].default_value = 0
    sun = add_light("SUN", (0, -1, 0), math.pi, angle=0)
    wall = add_plane((0, 1, 0), 4, (math.pi / 2, 0, 0))
    bpy.ops.l2r.relight()
    portrait.l2r.keep_up_to_date = False
    scene.camera = add_camera((0, 0.5, -0.2), (0, 1, -0.2), type="ORTHO", ortho_scale=1.4)
    image = render_frame()
    assert measure_brightness(image, (0, 1, 0)) < 0.02
    assert measure_brightness(image, (0, 1, -0.4)) < 0.02
    assert measure_brightness(image, (0.2, 1, 0.05)) > 0.9, "beside the head, but inside the plane's rectangle"

    sun.rotation_euler = 0, -math.pi / 2, 0
    wall.location, wall.rotation_euler = (1.5, 0, 0), (0, math.pi / 2, 0)
    scene.camera = add_camera((1, 0, -0.2), (2, 0, -0.2), type="ORTHO", ortho_scale=1.4)
    image = render_frame()
    assert max(measure_brightness(image, (1.5, y, 0)) for y in (-0.04, 0.04)) < 0.02, "a plane casts no shadow edge-on"
