"""A truncated or corrupted baked frame is detected, never reused, and rendered again."""

import shutil

import bpy
import numpy as np
import pytest
from bake_helpers import RELEASED_PROJECT, get_bake_directory, get_baked_inodes
from scene_helpers import render_frame

pytestmark = pytest.mark.once


def read_frame_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*.exr")}


def truncate_file(path, fraction):
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])


def test_exr_check_rejects_truncated_and_zero_filled_files(addon, tmp_path):
    """A copy that allocates the whole file first leaves zeros where it was interrupted."""
    is_exr_intact, rng = addon.utils.exr_integrity.is_exr_intact, np.random.default_rng(0)
    for path in RELEASED_PROJECT.glob("l2r_frames/*/*.exr"):
        assert is_exr_intact(path)
        content = path.read_bytes()
        for length in {0, 8, len(content) - 4, *rng.integers(len(content) - 4, size=8)}:
            for padding in (0, len(content) - length):
                damaged_path = tmp_path / f"{length}_{padding}_{path.name}"
                damaged_path.write_bytes(content[:length] + bytes(padding))
                assert not is_exr_intact(damaged_path), damaged_path.name


@pytest.mark.parametrize("codec", ["NONE", "ZIP", "ZIPS", "PXR24", "PIZ", "DWAA"])
def test_exr_check_accepts_incompressible_frame_saved_by_blender(addon, scene, codec, tmp_path):
    image = bpy.data.images.new("Noise", 7, 37, float_buffer=True)
    image.pixels.foreach_set(np.exp(np.random.default_rng(0).uniform(-9, 9, 7 * 37 * 4)).astype(np.float32))
    scene.render.image_settings.file_format, scene.render.image_settings.exr_codec = "OPEN_EXR", codec
    image.save_render(str(tmp_path / "frame.exr"))
    assert addon.utils.exr_integrity.is_exr_intact(tmp_path / "frame.exr")
    truncate_file(tmp_path / "frame.exr", 0.999)
    assert not addon.utils.exr_integrity.is_exr_intact(tmp_path / "frame.exr")


def test_damaged_frames_are_redrawn_by_render_and_bake(scene, portrait, blend_directory):
    portrait.l2r.passes, scene.render.resolution_percentage = True, 40
    for frame in (1, 3):
        portrait.l2r.exposure = -frame / 2
        portrait.l2r.keyframe_insert("exposure", frame=frame)
    bpy.ops.l2r.bake()
    directory, expected_render = get_bake_directory(portrait), render_frame(2)
    expected_files, inodes = read_frame_files(directory), get_baked_inodes(portrait)

    truncate_file(directory / "frame_0002.exr", 0.5)
    truncate_file(directory / "normal_0003.exr", 0)
    assert np.abs(render_frame(2) - expected_render).max() < 1e-3

    scene.frame_end = 4  # another bake, which inherits the frames with equal digests
    bpy.ops.l2r.bake()
    assert get_bake_directory(portrait) != directory
    assert expected_files.items() <= read_frame_files(get_bake_directory(portrait)).items()
    assert get_baked_inodes(portrait)["frame_0001.exr"] == inodes["frame_0001.exr"]

    scene.frame_end = 3
    bpy.ops.l2r.bake()
    assert get_bake_directory(portrait) == directory and read_frame_files(directory) == expected_files


@pytest.mark.parametrize("file_name", ["frame_0002.exr", "specular_0002.exr"])
def test_render_of_released_bake_warns_only_about_damaged_frame(addon, file_name, tmp_path, caplog):
    shutil.copytree(RELEASED_PROJECT, tmp_path, dirs_exist_ok=True)
    truncate_file(next(tmp_path.rglob(file_name)), 0.9)
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "scene.blend"))
    scene, bpy.data.objects["Baked"].l2r.keep_up_to_date = bpy.context.scene, False
    for frame in (1, 3, 2):
        assert caplog.messages == []
        scene.frame_set(frame)
        addon.handlers.render_guard._begin_render(scene)
        addon.handlers.render_guard._prepare_frame(scene)
    assert f"{file_name} is missing or damaged" in caplog.text


def test_save_as_replaces_damaged_copy_of_frame(tmp_path):
    for name in ("source", "target"):
        shutil.copytree(RELEASED_PROJECT, tmp_path / name)
    target_directory = next(tmp_path.glob("target/l2r_frames/*"))
    expected_files = read_frame_files(target_directory)
    truncate_file(target_directory / "frame_0002.exr", 0.5)
    truncate_file(next(tmp_path.glob("source/l2r_frames/*/frame_0003.exr")), 0.5)
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "source" / "scene.blend"))
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "target" / "scene.blend"))
    assert read_frame_files(target_directory) == expected_files
