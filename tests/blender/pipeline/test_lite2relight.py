"""Importing Lite2Relight weights, and relighting with them."""

import math
import os
import shutil
import subprocess

import bpy
import numpy as np
import pytest
from linked_home import link_models_and_cache
from scene_helpers import (
    CHEEK_POSITIONS,
    add_camera,
    get_pixels,
    get_plane_image,
    measure_brightness,
    render_frame,
    set_world_hdri,
)

pytestmark = pytest.mark.once

# Prints the yaw in degrees from which every given image shows the face, from the outer corners of the eyes.
ESTIMATE_YAW_SCRIPT = """
import sys, numpy as np
from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.perception.detection.faces import detect_faces
for rgba in map(np.load, sys.argv[1:]):
    face = detect_faces(linear_to_srgb_bytes(rgba[..., :3] + 0.2 * (1 - rgba[..., 3:])))[0]
    x_offset, _, depth_offset = face.landmarks[263] - face.landmarks[33]
    print(-np.degrees(np.arctan2(depth_offset, x_offset)))
"""


@pytest.fixture
def home_directory(backend_process, tmp_path, monkeypatch):
    """A temporary L2R_HOME that has the pretrained models and no weights."""
    link_models_and_cache(tmp_path)
    monkeypatch.setenv("L2R_HOME", str(tmp_path))
    backend_process.stop()
    yield tmp_path
    backend_process.stop()
    shutil.rmtree(tmp_path)


@pytest.fixture
def backend_tests_directory(pytestconfig):
    return pytestconfig.rootpath / "tests" / "backend"


def test_imported_weights_relight_and_bake_keyframed_edit(
    preferences, scene, portrait, home_directory, backend_tests_directory
):
    set_world_hdri()
    portrait.l2r.engine = "lite2relight"
    with pytest.raises(RuntimeError, match="has no weights"):
        bpy.ops.l2r.relight()
    edit_path = home_directory / "age.npy"
    bpy.ops.l2r.import_weights(filepath=str(backend_tests_directory / "miniature"))
    assert "their self-check" in preferences.weights_report and "Reconstruction:" in preferences.weights_report

    bpy.ops.l2r.relight()
    assert portrait.l2r.made_with.startswith("lite2relight")
    unedited_pixels, unedited_render = get_pixels(get_plane_image(portrait)), render_frame()
    np.save(edit_path, np.random.default_rng(0).normal(size=(1, 64)).astype(np.float32))
    bpy.ops.l2r.add_edit(filepath=str(edit_path))
    edit_path.unlink()
    bpy.ops.l2r.relight()
    assert np.array_equal(get_pixels(get_plane_image(portrait)), unedited_pixels)

    scene.frame_end, edit = 2, portrait.l2r.edits["age"]
    for frame in (1, 2):
        edit.strength = frame - 1
        edit.keyframe_insert("strength", frame=frame)
    bpy.ops.l2r.bake()
    assert np.abs(render_frame(1) - unedited_render).mean() < 0.2 * np.abs(render_frame(2) - unedited_render).mean()

    portrait.l2r.engine = "mesh"  # which refuses an active edit
    bpy.ops.l2r.remove_edit(index=0)
    bpy.ops.l2r.relight()
    assert portrait.l2r.made_with.startswith("mesh")


def test_trained_weights_follow_light_direction_and_camera_yaw(
    scene, portrait, home_directory, backend_tests_directory
):
    bpy.ops.l2r.import_weights(filepath=str(backend_tests_directory / "miniature"))
    portrait.l2r.engine = "lite2relight"
    texture = next(node for node in set_world_hdri().id_data.nodes if node.type == "TEX_ENVIRONMENT")
    scene.world.cycles.sampling_method, image_paths = "NONE", []
    for yaw_degrees in (-20, 0, 20):
        yaw_radians = math.radians(yaw_degrees)
        scene.camera = add_camera((0.7 * math.sin(yaw_radians), -0.7 * math.cos(yaw_radians), 0))
        cheek_brightness = []
        for column in (29, 18):  # a light on the left, then one on the right
            radiance = np.full((16, 32, 4), 0.15, np.float32)
            radiance[8:10, column - 1 : column + 1] = 25
            texture.image = bpy.data.images.new("Environment", 32, 16, float_buffer=True, is_data=True)
            texture.image.pixels.foreach_set(radiance.ravel())
            bpy.ops.l2r.relight()
            image = render_frame()
            cheek_brightness.append([measure_brightness(image, position) for position in CHEEK_POSITIONS])
        (lit_left, shaded_right), (shaded_left, lit_right) = cheek_brightness
        assert lit_left > shaded_left and lit_right > shaded_right
        assert lit_left * lit_right > 1.5 * shaded_left * shaded_right
        assert portrait.l2r.made_with.startswith("lite2relight")
        image_paths.append(home_directory / f"{yaw_degrees}.npy")
        np.save(image_paths[-1], image)
    output = subprocess.check_output([os.environ["L2R_PYTHON"], "-c", ESTIMATE_YAW_SCRIPT, *image_paths], text=True)
    assert np.diff(np.array(output.split(), float)) == pytest.approx([20, 20], abs=10)
