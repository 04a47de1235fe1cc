"""Baking, and the bake cache."""

import math
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import bpy
import numpy as np
import pytest
from bake_helpers import count_datablocks, get_baked_inodes, get_frame_inodes, start_bake_job
from linked_home import link_models_and_cache
from scene_helpers import (
    HDRI_DIRECTORY,
    add_camera,
    get_background_node,
    get_part,
    list_datablocks,
    render_frame,
    run_job_timer,
    set_world_hdri,
)

BAKE_SUBSET_SCRIPT = """
import os, sys, bpy, addon_utils
addon_utils.enable("bl_ext.user_default.l2r", default_set=True)
bpy.ops.wm.open_mainfile(filepath=sys.argv[1])
bpy.ops.l2r.bake(first=int(sys.argv[2]), last=int(sys.argv[3]))
"""


def test_bake_matches_relight_at_every_frame(scene, portrait, blend_directory):
    """With a parented camera, a constrained one selected by a marker, and an animated world and portrait."""
    scene.frame_start, scene.frame_end = 5, 8
    bpy.ops.l2r.add_orbit()
    constrained_camera = add_camera((-0.5, -1.5, 0.3), (5, 5, 5))
    constrained_camera.constraints.new("TRACK_TO").target = portrait
    scene.timeline_markers.new("a", frame=5).camera = scene.camera
    scene.timeline_markers.new("b", frame=8).camera = constrained_camera
    rotation, strength = set_world_hdri().inputs["Rotation"], get_background_node().inputs["Strength"]
    for frame, value in [(5, 0.3), (8, 1.5)]:
        rotation.default_value[2] = strength.default_value = value
        portrait.rotation_euler.z = -value / 8
        for socket in (rotation, strength):
            socket.keyframe_insert("default_value", frame=frame)
        portrait.keyframe_insert("rotation_euler", frame=frame)
    scene.frame_set(6)
    active_camera = scene.camera
    bpy.ops.l2r.bake()
    assert (scene.frame_current, scene.camera) == (6, active_camera)

    baked = {frame: render_frame(frame) for frame in range(5, 9)}
    for frame, adjacent_frame in [(5, 6), (6, 5), (7, 6), (8, 7)]:
        scene.frame_set(frame)
        bpy.ops.l2r.relight()
        relit = render_frame()
        error, adjacent_error = (np.abs(relit - baked[index]).mean() for index in (frame, adjacent_frame))
        assert error < min(0.1 * baked[frame].mean(), 0.3 * adjacent_error)


def test_bake_follows_keyframed_adjustments(scene, portrait):
    mapping, settings = set_world_hdri(), portrait.l2r
    for frame, exposure, rotation_radians in [(1, 0, 0), (2, -1, 0), (3, 0, 2)]:
        settings.exposure, settings.light_rotation = exposure, rotation_radians
        for name in ("exposure", "light_rotation"):
            settings.keyframe_insert(name, frame=frame)
    bpy.ops.l2r.bake()
    unadjusted, darker, rotated = (render_frame(frame)[..., :3] for frame in (1, 2, 3))
    assert darker.mean() == pytest.approx(unadjusted.mean() / 2, rel=0.01)
    scene.frame_set(1)
    mapping.inputs["Rotation"].default_value[2] = 2
    bpy.ops.l2r.relight()
    assert np.abs(render_frame()[..., :3] - rotated).mean() < 0.2 * np.abs(unadjusted - rotated).mean()


@pytest.mark.once
def test_bake_keeps_files_of_previous_bake(scene, portrait, blend_directory):
    bpy.ops.l2r.bake()
    first_contents = {path: path.read_bytes() for path in blend_directory.rglob("*.exr")}
    datablock_counts = count_datablocks()
    get_background_node().inputs["Strength"].default_value, scene.frame_start = 2, 0
    bpy.ops.l2r.bake()
    assert len(first_contents) == 3
    assert all(path.read_bytes() == content for path, content in first_contents.items())
    assert count_datablocks() == datablock_counts
    assert np.allclose(render_frame(0), render_frame(3), atol=1e-3)


@pytest.mark.once
def test_bake_resumes_after_cancel(addon, job_state, scene, portrait, blend_directory):
    scene.frame_end = 12
    bpy.ops.l2r.add_orbit()
    datablocks = list_datablocks()
    start_bake_job(addon)
    run_job_timer(addon, until=lambda: "left" in job_state.current_job.step.text)
    assert not bpy.ops.l2r.relight.poll()
    bpy.ops.l2r.cancel()
    completed_inodes = get_frame_inodes(blend_directory)
    assert list_datablocks() == datablocks and 2 <= len(completed_inodes) < 12
    bpy.ops.l2r.bake()
    assert len(get_baked_inodes(portrait)) == 12 and completed_inodes.items() <= get_baked_inodes(portrait).items()


@pytest.mark.once
def test_bake_renders_only_frames_with_changed_inputs(scene, portrait, blend_directory):
    bpy.ops.l2r.add_orbit()
    bpy.ops.l2r.bake()
    first_inodes, portrait.name = get_baked_inodes(portrait), "Renamed"
    for frame, exposure in [(2, 0), (3, 1)]:
        portrait.l2r.exposure = exposure
        portrait.l2r.keyframe_insert("exposure", frame=frame)
    bpy.ops.l2r.bake()
    second_inodes = get_baked_inodes(portrait)
    assert [name for name in first_inodes if first_inodes[name] != second_inodes[name]] == ["frame_0003.exr"]
    portrait.l2r.image.pixels[0] = 0.5
    bpy.ops.l2r.bake()
    assert set(get_baked_inodes(portrait).values()).isdisjoint(second_inodes.values())


def write_image_sequence(directory):
    image = bpy.data.images.load(os.environ["L2R_SAMPLE"])
    image.scale(256, 256)
    for number in (1, 2):
        image.save(filepath=str(directory / f"clip_{number}.png"))
    bpy.data.images.remove(image)


@pytest.mark.once
def test_concurrent_subset_bakes_equal_one_full_bake(scene, portrait, blend_directory, tmp_path):
    """Each node has its own L2R_HOME and its own copy of the project, with new modification times."""
    scene.frame_end = 5
    write_image_sequence(blend_directory)
    shutil.copyfile(HDRI_DIRECTORY / "sunrise.exr", blend_directory / "sunrise.exr")
    set_world_hdri()
    bpy.data.images["sunrise.exr"].filepath = "//sunrise.exr"
    bpy.data.batch_remove([portrait])
    bpy.ops.l2r.add_portrait(filepath=str(blend_directory / "clip_1.png"), sequence=True)
    portrait = bpy.context.object
    bpy.ops.l2r.add_orbit()
    bpy.ops.wm.save_mainfile()
    clean_project = shutil.copytree(blend_directory, tmp_path / "project")
    bpy.ops.l2r.bake(first=2, last=3)
    assert not portrait.l2r.shows and len(get_frame_inodes(blend_directory / "l2r_frames")) == 2
    bpy.ops.l2r.bake()

    farm_directory, workers = tmp_path / "farm", []
    (farm_directory / "l2r_frames").mkdir(parents=True)
    for first, last in [("4", "5"), ("1", "3")]:
        node_directory = tmp_path / f"node_{first}"
        project_directory = shutil.copytree(clean_project, node_directory / "project", copy_function=shutil.copyfile)
        (project_directory / "l2r_frames").symlink_to(farm_directory / "l2r_frames")
        link_models_and_cache(node_directory)
        command = [sys.executable, "-c", BAKE_SUBSET_SCRIPT, project_directory / "scene.blend", first, last]
        workers.append(subprocess.Popen(command, env=os.environ | {"L2R_HOME": str(node_directory)}))
    assert [worker.wait(240) for worker in workers] == [0, 0]
    local_files, farm_files = (
        {path.relative_to(directory): path.read_bytes() for path in directory.glob("l2r_frames/*/*")}
        for directory in (blend_directory, farm_directory)
    )
    assert local_files == farm_files and len(local_files) == 6


@pytest.mark.once
def test_frame_digest_includes_estimator_weights_only_with_reference(addon, portrait):
    target = addon.pipeline.target.JobTarget(bpy.context)
    world_request = target.create_request_reader().read_current_frame()
    portrait.l2r.reference = portrait.l2r.image
    requests = [world_request, replace(target.create_request_reader().read_current_frame(), frame=2)]
    renderer = addon.pipeline.renderer.PortraitRenderer(target.subject)
    addon.jobs.runner.exhaust_steps(renderer.lift_subject())
    digests = renderer.compute_frame_digests(requests, 100)
    assert len(renderer._lift_fields["estimator_digest"]) == 64
    renderer._lift_fields["estimator_digest"] = "that of another L2R_OT3_RUN"
    other_digests = renderer.compute_frame_digests(requests, 100)
    assert other_digests[1] == digests[1] and other_digests[2] != digests[2]


@pytest.mark.once
def test_bake_rejects_subset_outside_frame_range(portrait):
    with pytest.raises(RuntimeError, match="first=7 and last=9 include none of the scene's frames"):
        bpy.ops.l2r.bake(first=7, last=9)


def test_bake_of_duplicate_is_independent_of_names(scene, portrait, blend_directory):
    bpy.ops.l2r.add_orbit()
    bpy.ops.l2r.bake()
    original_inodes = get_baked_inodes(portrait)
    for scene_object in (portrait, get_part(portrait, "plane"), get_part(portrait, "shadow")):
        scene_object.select_set(True)
    bpy.ops.object.duplicate(linked=True)
    duplicate, original_name = bpy.context.object, portrait.name
    portrait.name, duplicate.name = "Original", original_name
    duplicate.location.x, duplicate.l2r.exposure = 0.3, -1
    bpy.ops.l2r.bake()
    assert get_baked_inodes(portrait) == original_inodes
    assert set(get_baked_inodes(duplicate).values()).isdisjoint(original_inodes.values())
    scene.frame_set(1)
    original_yaw, duplicate_yaw = (get_part(owner, "plane").rotation_euler.z for owner in (portrait, duplicate))
    assert original_yaw == pytest.approx(math.radians(-25), abs=1e-3) and duplicate_yaw < original_yaw - 0.05
