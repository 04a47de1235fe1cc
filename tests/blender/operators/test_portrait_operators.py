"""Add Portrait and Add Orbit."""

import math
import os

import bpy
import pytest
from scene_helpers import list_datablocks


def test_add_portrait_is_life_size_at_cursor(scene):
    scene.cursor.location = 0.1, 0, 0.05
    bpy.ops.l2r.add_portrait(filepath=os.environ["L2R_SAMPLE"])
    portrait = bpy.context.view_layer.objects.active
    bpy.ops.l2r.relight()
    assert portrait.location == scene.cursor.location and portrait.l2r.made_with.startswith("mesh engine on")
    assert max(vertex.co.z for vertex in portrait.children[0].data.vertices) == pytest.approx(0.16, abs=0.05)


def test_add_portrait_rejects_unreadable_file(tmp_path):
    (tmp_path / "notes.jpg").write_text("not an image")
    datablocks = list_datablocks()
    for name in ("notes.jpg", "missing.jpg"):
        with pytest.raises(RuntimeError, match=name):
            bpy.ops.l2r.add_portrait(filepath=str(tmp_path / name))
    assert list_datablocks() == datablocks


def test_add_orbit_animates_camera_yaw(scene, portrait):
    bpy.ops.l2r.add_orbit(degrees=20)
    for frame, expected_yaw_degrees in [(1, -20), (2, 0), (3, 20)]:
        scene.frame_set(frame)
        x, y, _ = scene.camera.matrix_world.translation
        assert math.degrees(math.atan2(x, -y)) == pytest.approx(expected_yaw_degrees, abs=0.01)
