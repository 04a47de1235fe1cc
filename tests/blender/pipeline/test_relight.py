"""Relight: its inputs, its result, and its errors."""

import os
import shutil
import subprocess
from pathlib import Path

import bpy
import numpy as np
import pytest
from scene_helpers import (
    get_background_node,
    get_pixels,
    get_plane_image,
    list_datablocks,
    render_frame,
    run_job_timer,
    set_world_hdri,
)

SAMPLE_PATH = os.environ["L2R_SAMPLE"]

# Rotates the pixels, and sets the orientation tag that undoes the rotation.
ROTATE_WITH_EXIF_SCRIPT = """
import sys
from PIL import ExifTags, Image
exif = Image.Exif()
exif[ExifTags.Base.Orientation] = 6
Image.open(sys.argv[1]).transpose(Image.Transpose.ROTATE_90).save(sys.argv[1], exif=exif)
"""


def relight_to_pixels():
    assert bpy.ops.l2r.relight() == {"FINISHED"}
    return get_pixels(get_plane_image(bpy.context.view_layer.objects.active))


def add_image_empty(image):
    empty = bpy.data.objects.new("Reference", None)
    empty.empty_display_type = "IMAGE"
    empty.data = image
    bpy.context.scene.collection.objects.link(empty)
    bpy.context.view_layer.objects.active = empty
    return empty


def count_green_pixels(image):
    return (image[..., 1] > 4 * image[..., 0] + 0.2).sum()


@pytest.mark.parametrize("source", ["packed", "generated", "float", "plane", "editor", "rotated by EXIF"])
def test_relight_is_independent_of_image_source(portrait, source, tmp_path):
    expected = relight_to_pixels()
    for scene_object in (*portrait.children, portrait):
        bpy.data.objects.remove(scene_object)
    path = shutil.copy(SAMPLE_PATH, tmp_path / "photo.png")
    if source == "rotated by EXIF":
        subprocess.run([os.environ["L2R_PYTHON"], "-c", ROTATE_WITH_EXIF_SCRIPT, path], check=True)
    image = bpy.data.images.load(str(path))
    if source == "packed":
        image.pack()
        Path(path).unlink()
    elif source in ("generated", "float"):
        pixels = get_pixels(image)[::-1]
        if source == "float":
            pixels = np.where(pixels <= 0.04045, pixels / 12.92, ((pixels + 0.055) / 1.055) ** 2.4)
        image = bpy.data.images.new("Generated", 512, 512, float_buffer=source == "float")
        image.pixels.foreach_set(pixels.ravel())
    if source == "plane":
        bpy.ops.mesh.primitive_plane_add()
        material = bpy.context.object.active_material = bpy.data.materials.new("Photo")
        if material.node_tree is None:
            material.use_nodes = True
        material.node_tree.nodes.new("ShaderNodeTexImage").image = image
    elif source == "editor":
        area = bpy.context.window_manager.windows[0].screen.areas[0]
        area.type = "IMAGE_EDITOR"
        area.spaces.active.image = image
    else:
        add_image_empty(image)
    assert np.abs(relight_to_pixels() - expected).mean() < 2e-3


def test_relight_uses_unsaved_paint(portrait):
    unpainted, image = relight_to_pixels(), portrait.l2r.image
    pixels = get_pixels(image)[::-1].copy()
    pixels[100:160, 130:190, :3] = 0, 1, 0
    image.pixels.foreach_set(pixels.ravel())
    assert count_green_pixels(unpainted) < 50 and count_green_pixels(relight_to_pixels()) > 2500


@pytest.mark.once
def test_relight_under_new_light_does_not_lift_again(addon, portrait):
    initial = relight_to_pixels()
    get_background_node().inputs["Strength"].default_value = 2
    step_texts = {step.text for step in addon.pipeline.relight.relight_portrait(bpy.context)}
    assert "Relighting" in step_texts and "Finding the person" not in step_texts
    assert np.allclose(get_pixels(get_plane_image(portrait))[..., :3], 2 * initial[..., :3], rtol=0.01, atol=1e-3)


def test_relight_is_unaffected_by_reroutes_value_nodes_and_packing(scene, portrait):
    set_world_hdri(rotation_degrees=30)
    background_inputs = get_background_node().inputs
    background_inputs["Strength"].default_value = 0.5
    expected, tree = relight_to_pixels(), scene.world.node_tree
    texture = tree.nodes["Environment Texture"]
    texture.image.pack()
    value, reroute, muted = (tree.nodes.new(kind) for kind in ("ShaderNodeValue", "NodeReroute", "ShaderNodeGamma"))
    value.outputs[0].default_value, background_inputs["Strength"].default_value, muted.mute = 0.5, 9, True
    tree.links.new(value.outputs[0], background_inputs["Strength"])
    tree.links.new(texture.outputs[0], reroute.inputs[0])
    tree.links.new(reroute.outputs[0], muted.inputs[0])
    tree.links.new(muted.outputs[0], background_inputs["Color"])
    assert np.allclose(relight_to_pixels(), expected, atol=1e-3)


def test_relight_supports_undo_and_redo(addon, portrait):
    initial_objects = list_datablocks()[0]["objects"]
    bpy.ops.ed.undo_push(message="Before")
    addon.jobs.runner.start_job(addon.pipeline.relight.relight_portrait(bpy.context), "Relight")
    run_job_timer(addon)
    relit_objects, expected = list_datablocks()[0]["objects"], render_frame()
    bpy.ops.ed.undo()
    assert list_datablocks()[0]["objects"] == initial_objects != relit_objects
    bpy.ops.ed.redo()
    assert np.allclose(render_frame(), expected, atol=1e-3)


def test_still_is_packed_into_blend_file(portrait, tmp_path):
    bpy.ops.l2r.relight()
    expected = render_frame()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "still.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "still.blend"))
    assert get_plane_image(bpy.context.object).packed_file
    assert np.allclose(render_frame(), expected, atol=1e-3) and expected[..., 3].mean() > 0.2


def test_relight_of_duplicate_leaves_original_unchanged(portrait):
    original = relight_to_pixels()
    portrait.children[0].select_set(True)
    bpy.ops.object.duplicate(linked=True)
    get_background_node().inputs["Strength"].default_value = 3
    assert relight_to_pixels().mean() > 1.5 * original.mean()
    assert np.array_equal(get_pixels(get_plane_image(portrait)), original)


@pytest.mark.parametrize(
    "cause",
    [
        *("no world", "no camera", "missing or unreadable", "no image"),
        pytest.param("no person", marks=pytest.mark.once),
        pytest.param("Cannot start", marks=pytest.mark.once),  # the next test has to restart the backend
    ],
)
def test_invalid_input_is_reported_and_changes_nothing(job_state, scene, cause, monkeypatch):
    image = bpy.data.images.new("Blank", 64, 64) if cause == "no person" else bpy.data.images.load(SAMPLE_PATH)
    image_empty, tree = add_image_empty(image), scene.world.node_tree
    if cause == "no world":
        scene.world = None
    elif cause == "no camera":
        scene.camera = None
    elif cause == "missing or unreadable":
        image.filepath = "/nowhere/photo.png"
    elif cause == "Cannot start":
        monkeypatch.setenv("L2R_PYTHON", "/nowhere/python")
    elif cause == "no image":
        texture = tree.nodes.new("ShaderNodeTexEnvironment")
        tree.links.new(texture.outputs[0], get_background_node().inputs["Color"])
    datablocks = list_datablocks()
    for operator in (bpy.ops.l2r.relight, bpy.ops.l2r.bake):
        with pytest.raises(RuntimeError, match=cause) as error_info:
            operator()
        assert "Traceback" not in str(error_info.value) and "; " in job_state.last_error
    assert list_datablocks() == datablocks and not image_empty.hide_render


def test_eevee_render_matches_cycles(scene, portrait):
    set_world_hdri()
    bpy.ops.l2r.add_orbit()
    bpy.ops.l2r.bake()
    expected = render_frame(3)
    scene.render.engine = "BLENDER_EEVEE_NEXT" if bpy.app.version < (5, 0) else "BLENDER_EEVEE"
    scene.eevee.taa_render_samples = 16
    assert np.abs(render_frame(3) - expected).mean() < 0.05 * expected.mean()
