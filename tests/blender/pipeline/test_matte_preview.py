"""Picking objects, the mask input, and the matte's sliders."""

import time

import bpy
import numpy as np
import pytest
from mathutils import Vector
from scene_helpers import JOB_TIMEOUT_SECONDS, run_live_preview

HELMET = 0.8, 0.85


@pytest.fixture
def matte_preview(addon, portrait):
    preview = addon.utils.state.get_state(addon.pipeline.matte_preview.MattePreview)
    preview.set_portrait(portrait, is_picking=True)
    yield preview
    preview.set_portrait(None)


def wait_for_alpha(addon, preview):
    pixels, deadline = preview.pixels, time.monotonic() + JOB_TIMEOUT_SECONDS
    bpy.context.view_layer.update()
    while preview.pixels is pixels or preview.pixels is None:
        assert time.monotonic() < deadline, preview.status_text
        time.sleep(addon.handlers.matte_updates.advance_matte_preview())
    return preview.pixels[..., 3]


def read_subject(addon, portrait):
    return addon.scene.subject.Subject.from_portrait(portrait, addon.scene.fingerprints.FingerprintCache())


def test_click_updates_the_matte_and_can_be_undone(addon, portrait, matte_preview):
    automatic_alpha = wait_for_alpha(addon, matte_preview)
    bpy.ops.ed.undo_push()
    bpy.ops.l2r.correct_matte("EXEC_DEFAULT", True, position=HELMET)
    assert automatic_alpha[380, 440] == 0 and wait_for_alpha(addon, matte_preview)[380, 440] == 255
    bpy.ops.l2r.correct_matte("EXEC_DEFAULT", True, position=(0.44, 0.23), remove=True)  # the face
    wait_for_alpha(addon, matte_preview)
    assert "changed nothing" in matte_preview.status_text
    bpy.ops.ed.undo()
    bpy.ops.ed.undo()
    assert np.array_equal(wait_for_alpha(addon, matte_preview), automatic_alpha)


@pytest.mark.once
def test_relit_portrait_follows_when_picking_ends(addon, portrait, matte_preview):
    portrait.l2r.scene_light = False
    bpy.ops.l2r.relight()
    wait_for_alpha(addon, matte_preview)
    automatic_key = read_subject(addon, portrait).key
    automatic_window = addon.datablocks.parts.get_plane_window(addon.datablocks.parts.find_part(portrait, "plane"))
    bpy.ops.l2r.correct_matte(position=HELMET)
    run_live_preview(addon)
    plane = addon.datablocks.parts.find_part(portrait, "plane")
    assert addon.datablocks.parts.get_plane_window(plane) == automatic_window
    matte_preview.set_portrait(None)
    run_live_preview(addon)
    assert addon.datablocks.parts.get_plane_window(plane)[1] > automatic_window[1] + 0.05
    bpy.ops.l2r.matte_tool(tool="CLEAR")
    assert read_subject(addon, portrait).key == automatic_key


def test_corrections_are_saved_and_dropped_with_their_photo(addon, portrait, blend_directory):
    bpy.ops.l2r.correct_matte(position=HELMET, remove=True)
    with pytest.raises(RuntimeError, match="position is"):
        bpy.ops.l2r.correct_matte(position=(410, 440))
    key = read_subject(addon, portrait).key
    bpy.ops.wm.save_mainfile()
    bpy.ops.wm.revert_mainfile()
    subject = read_subject(addon, bpy.context.object)
    assert subject.key == key and subject.corrections == ({"points": [pytest.approx(HELMET)], "is_removal": True},)
    bpy.context.object.l2r.image = bpy.data.images.new("Other", 8, 8)
    assert read_subject(addon, bpy.context.object).corrections == ()


def test_ray_meets_the_photo_at_its_coordinates(addon, portrait):
    portrait.location, portrait.rotation_euler, portrait.scale = (1, 2, 3), (0.2, 0.1, 0.7), (2, 2, 2)
    bpy.context.view_layer.update()
    photo_plane, origin = addon.scene.photo_plane, Vector((3, -4, 2))
    photo_to_scene = photo_plane.compute_photo_to_scene(portrait, (-1, 3, -2, 1))

    def intersect(x, z):
        return photo_plane.intersect_photo(photo_to_scene, origin, portrait.matrix_world @ Vector((x, 0, z)) - origin)

    assert intersect(0, 0.4) == pytest.approx((0.25, 0.2), abs=1e-5) and intersect(3.1, 0) is None


def test_only_changed_matte_settings_enter_the_key(addon, portrait):
    subject = read_subject(addon, portrait)
    keys = [subject.key]
    assert subject.key == addon.scene.digests.compute_digest(subject.source.key, "auto", 0, None)
    for name, value in {"choke": -1, "feather": 2, "despill": 0.5, "is_face_chosen": 1, "is_group_member": 1}.items():
        setattr(portrait.l2r, name, value)
        keys.append(read_subject(addon, portrait).key)
    assert len(set(keys)) == len(keys) and read_subject(addon, portrait).fields["face"] == 0


@pytest.mark.once
def test_mask_gives_its_stored_values_in_any_state(addon, portrait, matte_preview, tmp_path):
    values = np.zeros((64, 64), np.float32)
    values[:, 8:44], values[:20, 50:] = 1, 128 / 255
    mask = portrait.l2r.mask = bpy.data.images.new("Mask", 64, 64)
    mask.pixels.foreach_set(np.dstack([values[::-1]] * 3 + [np.ones_like(values)]).ravel())
    generated_alpha = wait_for_alpha(addon, matte_preview)
    assert generated_alpha[[50, 400, 400], [480, 200, 480]].tolist() == [128, 255, 0]
    mask.save(filepath=str(tmp_path / "mask.png"))
    mask = portrait.l2r.mask = bpy.data.images.load(str(tmp_path / "mask.png"))
    mask.colorspace_settings.name = "Non-Color"
    assert np.array_equal(wait_for_alpha(addon, matte_preview), generated_alpha)
    portrait.l2r.mask = bpy.data.images.new("Wide", 64, 32)
    with pytest.raises(RuntimeError, match="photo's proportions"):
        bpy.ops.l2r.relight()
