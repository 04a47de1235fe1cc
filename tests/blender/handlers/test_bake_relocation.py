"""Baked frames follow a .blend file that is saved in another directory."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import bpy
import numpy as np
import pytest
from bake_helpers import RELEASED_PROJECT, get_frame_inodes
from scene_helpers import get_plane_image, read_image, render_frame

RENDER_WITHOUT_ADDON_SCRIPT = """
import os, sys, bpy
bpy.ops.wm.open_mainfile(filepath=sys.argv[1])
assert not hasattr(bpy.types.Object, "l2r")
scene = bpy.context.scene
scene.frame_start, scene.render.filepath, scene.render.image_settings.file_format = 0, "//out_", "OPEN_EXR"
bpy.ops.render.render(animation=True)
os._exit(0)
"""


def list_sequence_paths():
    return sorted(image.filepath_raw for image in bpy.data.images if image.source == "SEQUENCE")


@pytest.mark.parametrize("is_saved_before_bake", [True, False])
def test_moved_bake_renders_equally_without_addon(scene, portrait, is_saved_before_bake, tmp_path):
    blend_path = tmp_path / "first" / "scene.blend"
    blend_path.parent.mkdir()
    if is_saved_before_bake:
        bpy.ops.wm.save_as_mainfile(filepath=str(blend_path))
    bpy.ops.l2r.add_orbit()
    bpy.ops.l2r.bake()
    expected = {frame: render_frame(frame) for frame in (1, 2, 3)}
    bpy.ops.wm.save_as_mainfile(filepath=str(blend_path))
    assert get_plane_image(portrait).filepath.startswith("//l2r_frames")

    moved_directory = Path(shutil.move(blend_path.parent, tmp_path / "moved é"))
    command = [sys.executable, "-c", RENDER_WITHOUT_ADDON_SCRIPT, moved_directory / blend_path.name]
    subprocess.run(command, check=True, capture_output=True)
    for frame, image in (expected | {0: expected[1]}).items():
        assert np.abs(read_image(moved_directory / f"out_{frame:04}.exr") - image).mean() < 2e-3
    assert np.abs(expected[1] - expected[3]).mean() > 0.02


def test_save_copy_keeps_paths_of_open_file(portrait, tmp_path):
    bpy.ops.l2r.bake()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "copy.blend"), copy=True)
    assert Path(get_plane_image(portrait).filepath).is_file()
    assert len(list(tmp_path.glob("l2r_frames/*/*.exr"))) == 3


def test_save_as_copies_frames_to_new_directory(portrait, blend_directory, tmp_path):
    bpy.ops.l2r.bake()
    expected, portrait.l2r.keep_up_to_date = render_frame(2), False
    (tmp_path / "next").mkdir()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "next" / "scene.blend"))
    assert len(get_frame_inodes(blend_directory)) == 3
    shutil.rmtree(blend_directory)
    bpy.ops.wm.revert_mainfile()
    assert get_plane_image(bpy.context.object).filepath.startswith("//l2r_frames")
    assert np.array_equal(render_frame(2), expected)


@pytest.mark.parametrize("is_copy", [False, True])
@pytest.mark.parametrize("remaps_paths", [False, True])
def test_saved_file_refers_to_frames_beside_it(remaps_paths, is_copy, tmp_path):
    source_path = shutil.copytree(RELEASED_PROJECT, tmp_path / "source") / "scene.blend"
    bpy.ops.wm.open_mainfile(filepath=str(source_path))
    user_image = bpy.data.images.new("Unrelated", 1, 1)
    user_image.source, user_image.filepath_raw, user_image.use_fake_user = "FILE", "//wall.png", True
    expected_paths = list_sequence_paths()
    target_path = tmp_path / "other" / "depth" / "scene.blend"
    target_path.parent.mkdir(parents=True)
    target_path.write_bytes(b"previous version")

    bpy.ops.wm.save_as_mainfile(filepath=str(target_path), relative_remap=remaps_paths, copy=is_copy, compress=is_copy)
    assert bpy.data.filepath == str(source_path if is_copy else target_path) and list_sequence_paths() == expected_paths
    assert target_path.with_suffix(".blend1").read_bytes() == b"previous version"
    assert target_path.read_bytes().startswith(b"BLENDER") != is_copy
    bpy.ops.wm.open_mainfile(filepath=str(target_path))
    assert list_sequence_paths() == expected_paths and len(expected_paths) == 5
    assert all(Path(bpy.path.abspath(path)).is_file() for path in expected_paths)
    assert bpy.data.images["Unrelated"].filepath_raw == ("//../../source/wall.png" if remaps_paths else "//wall.png")


@pytest.mark.parametrize("uses_relative_paths", [True, False])
def test_photo_path_follows_relative_paths_preference(uses_relative_paths, tmp_path, monkeypatch):
    monkeypatch.setattr(bpy.context.preferences.filepaths, "use_relative_paths", uses_relative_paths)
    photo_path = shutil.copyfile(os.environ["L2R_SAMPLE"], tmp_path / "photo.png")
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"))
    bpy.ops.l2r.add_portrait(filepath=str(photo_path))
    assert bpy.context.object.l2r.image.filepath_raw == ("//photo.png" if uses_relative_paths else str(photo_path))
