"""The Principled plane and the 3D bust."""

import os

import bpy
import numpy as np
import pytest
from scene_helpers import (
    CHEEK_POSITIONS,
    add_light,
    get_background_node,
    get_part,
    list_datablocks,
    measure_brightness,
    render_frame,
    run_in_backend,
)

EXPORT_BUST = "l2r.lift(sys.argv[1], 'mesh').bust().save(sys.argv[2]); print(0)"


@pytest.mark.parametrize(("mode", "part_kind"), [("LIT_PLANE", "lit_plane"), ("BUST", "bust")])
def test_textured_mode_responds_to_blender_lights(scene, portrait, mode, part_kind):
    bpy.ops.l2r.relight()
    relit = render_frame()
    bpy.ops.l2r.show_as(mode=mode)
    image_names = list_datablocks()[0]["images"]
    uniformly_lit = render_frame()
    assert get_part(portrait, "plane").hide_render
    assert get_part(portrait, part_kind).data.uv_layers
    assert np.abs(uniformly_lit[..., 3] - relit[..., 3]).mean() < 0.006
    for cheek in CHEEK_POSITIONS:
        assert measure_brightness(uniformly_lit, cheek) == pytest.approx(measure_brightness(relit, cheek), rel=0.18)

    get_background_node().inputs["Strength"].default_value = 0.05
    sun = add_light("SUN", (1.5, -1, 0), 3)
    side_lit = render_frame()
    left, right = (measure_brightness(side_lit, cheek) for cheek in CHEEK_POSITIONS)
    assert right > 3 * left
    bpy.data.objects.remove(sun)

    bpy.ops.l2r.show_as(mode=mode)
    assert set(list_datablocks()[0]["images"]) == {*image_names, "Render Result"}
    bpy.ops.l2r.show_as(mode="RELIT")
    assert get_part(portrait, part_kind).hide_render
    assert not get_part(portrait, "plane").hide_render


def test_bust_matches_imported_gltf_export(scene, portrait, tmp_path):
    bpy.ops.l2r.show_as(mode="BUST")
    actual = render_frame()
    get_part(portrait, "bust").hide_render = True
    run_in_backend(EXPORT_BUST, os.environ["L2R_SAMPLE"], tmp_path / "bust.glb")
    bpy.ops.import_scene.gltf(filepath=str(tmp_path / "bust.glb"))
    assert np.abs(render_frame() - actual).mean() < 0.004
