"""The live preview's drafts and refinements."""

import bpy
import numpy as np
import pytest
from bake_helpers import count_datablocks
from mathutils import Matrix
from scene_helpers import (
    add_light,
    get_part,
    get_pixels,
    get_plane_image,
    render_frame,
    run_live_preview,
    set_world_hdri,
)


def test_preview_drafts_then_refines_newest_state(addon, scene, portrait):
    scene.render.resolution_x = scene.render.resolution_y = 800
    mapping = set_world_hdri()
    bpy.ops.l2r.relight()
    run_live_preview(addon)
    full_width, datablock_counts = get_plane_image(portrait).size[0], count_datablocks()
    for index in range(20):
        mapping.inputs["Rotation"].default_value[2] = index / 8
        bpy.context.view_layer.update()
        addon.handlers.live_preview.advance_preview()
    run_live_preview(addon, until=lambda: get_plane_image(portrait).size[0] < full_width)
    assert get_plane_image(portrait).size[0] < 0.7 * full_width
    run_live_preview(addon)
    refined = get_pixels(get_plane_image(portrait))
    assert count_datablocks() == datablock_counts
    bpy.ops.l2r.relight()
    assert np.array_equal(get_pixels(get_plane_image(portrait)), refined)


def test_refinement_includes_added_light(addon, portrait):
    bpy.ops.l2r.relight()
    run_live_preview(addon)
    initial_brightness = render_frame()[..., :3].mean()
    add_light("POINT", (0, -1, 0), 60)
    run_live_preview(addon)
    portrait.l2r.keep_up_to_date = False
    assert render_frame()[..., :3].mean() > 1.5 * initial_brightness


def test_preview_follows_viewport_but_is_not_rendered_or_saved(addon, portrait, monkeypatch, tmp_path):
    bpy.ops.l2r.add_orbit()
    bpy.ops.l2r.bake()
    baked, baked_yaw = render_frame(1), get_part(portrait, "plane").rotation_euler.z
    viewpoint = addon.scene.viewpoint.Viewpoint(Matrix.Translation((0.5, -1, 0)), False, 500)
    monkeypatch.setattr(addon.handlers.live_preview, "find_active_viewpoint", lambda scene: viewpoint)
    run_live_preview(addon)
    assert get_part(portrait, "plane").matrix_world.to_euler().z == pytest.approx(np.arctan(0.5), abs=1e-3)
    assert get_plane_image(portrait).source == "FILE"
    assert np.array_equal(render_frame(1), baked)

    run_live_preview(addon)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"))
    bpy.ops.wm.revert_mainfile()
    portrait = bpy.context.object
    assert get_plane_image(portrait).source == "SEQUENCE" and len(bpy.data.images.keys()) <= 3
    assert get_part(portrait, "plane").rotation_euler.z == pytest.approx(baked_yaw)


def test_current_bake_sends_no_request_on_scrub_or_render(addon, scene, portrait, tmp_path, caplog):
    light_name = add_light("POINT", (1, -1, 0), 20).name
    set_world_hdri()
    bpy.ops.l2r.add_orbit()
    bpy.ops.l2r.bake()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"))
    bpy.ops.wm.revert_mainfile()
    bpy.context.object.name, bpy.data.objects[light_name].name = "Renamed", "Also renamed"
    connection = addon.pipeline.backend_session.connect_backend()
    last_request_id = connection._last_request_id
    for frame in (3, 2):
        bpy.context.scene.frame_set(frame)
        run_live_preview(addon)
        render_frame()
    assert connection._last_request_id == last_request_id and "L2R" not in caplog.text
