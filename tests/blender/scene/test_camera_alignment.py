"""The alignment of the relit plane with the scene camera."""

import math
import os
import shutil

import bpy
import numpy as np
import pytest
from mathutils import Matrix, Vector
from scene_helpers import (
    HDRI_DIRECTORY,
    add_camera,
    get_background_node,
    get_part,
    project_to_pixel,
    read_image,
    render_frame,
    run_in_backend,
    set_world_hdri,
)

PRINT_EYE_POSITIONS = "print(json.dumps(l2r.lift(sys.argv[1]).eye_positions.tolist()))"
DETECT_EYE_PIXELS = """
from PIL import Image
from l2r.perception.detection.faces import detect_faces, refine_face
from l2r.perception.detection.landmarks import LEFT_EYE, RIGHT_EYE
images = [np.array(Image.open(path).convert("RGB")) for path in sys.argv[1:]]
faces = [refine_face(image, detect_faces(image)[0]) for image in images]  # as a lift measures them
print(json.dumps([[face.landmarks[eye, :2].mean(0).tolist() for eye in (LEFT_EYE, RIGHT_EYE)] for face in faces]))
"""
RENDER_WITH_LIBRARY = """
from dataclasses import replace
camera = l2r.Camera.at((0.3, -1.2, 0.1))
half_size = camera.distance / 4
camera = replace(camera, window=l2r.Window(-half_size, half_size, -half_size, half_size), size=(400, 400))
l2r.lift(sys.argv[1]).render(l2r.Light.from_hdri(sys.argv[2], 40, 0.7), camera).save(sys.argv[3])
print(0)
"""


def test_rendered_eyes_match_projected_3d_positions(scene, portrait, tmp_path):
    portrait.matrix_world = Matrix.Translation((2, 1, 1.5)) @ Matrix.Rotation(0.7, 4, "Z") @ Matrix.Scale(1.5, 4)
    scene.render.resolution_x, scene.render.resolution_y, scene.cycles.samples = 480, 360, 4
    eye_positions = run_in_backend(PRINT_EYE_POSITIONS, os.environ["L2R_SAMPLE"])
    cameras = [
        ((0, -1.2, 0), (0, 0, 0), 0, {}),
        ((0.3, -0.55, 0.1), (0.1, 0, 0), 0, {"lens": 30}),
        ((-1.3, -3, -0.6), (0, 0, 0), 0.4, {"lens": 200, "shift_x": 0.15, "shift_y": -0.1}),
        ((1, -2.5, 0.5), (0.1, 0, 0), 0, {"type": "ORTHO", "ortho_scale": 0.9}),
    ]
    expected_pixels = []
    for index, (location, target, roll_radians, settings) in enumerate(cameras):
        scene.camera = add_camera(*(portrait.matrix_world @ Vector(point) for point in (location, target)), **settings)
        scene.camera.rotation_euler.rotate_axis("Z", roll_radians)
        bpy.ops.l2r.relight()
        render_frame(file_format="PNG")
        shutil.copyfile(scene.render.filepath, tmp_path / f"{index}.png")
        expected_pixels.append([project_to_pixel(portrait.matrix_world @ Vector(eye)) for eye in eye_positions])
    detected_pixels = run_in_backend(DETECT_EYE_PIXELS, *sorted(tmp_path.iterdir()))
    for detected, expected in zip(np.array(detected_pixels), np.array(expected_pixels), strict=True):
        interocular_distance = np.linalg.norm(expected[0] - expected[1])
        assert np.linalg.norm(detected - expected, axis=1).max() / interocular_distance < 0.06


def test_plane_matches_library_render_under_standard_view_transform(scene, portrait, tmp_path):
    set_world_hdri("courtyard.exr", 40)
    get_background_node().inputs["Strength"].default_value = 0.7
    scene.camera = add_camera((0.3, -1.2, 0.1), lens=72)
    scene.render.resolution_x = scene.render.resolution_y = 400
    scene.cycles.filter_width = 1
    bpy.ops.l2r.relight()
    library_path = tmp_path / "library.png"
    run_in_backend(RENDER_WITH_LIBRARY, os.environ["L2R_SAMPLE"], HDRI_DIRECTORY / "courtyard.exr", library_path)
    actual, expected = render_frame(file_format="PNG"), read_image(library_path)
    opaque_mask = expected[..., 3] == 1
    assert np.abs(actual[..., 3] - expected[..., 3]).mean() < 0.002
    assert np.abs(actual - expected)[opaque_mask].mean() < 0.007
    assert actual[opaque_mask].mean(0) == pytest.approx(expected[opaque_mask].mean(0), abs=0.006)


def test_camera_beyond_yaw_limit_is_reported(scene, portrait):
    scene.camera = add_camera((2, -1, 0))
    bpy.ops.l2r.relight()
    assert "held" in portrait.l2r.notice
    assert get_part(portrait, "plane").rotation_euler.z == pytest.approx(math.atan2(2, 1))
