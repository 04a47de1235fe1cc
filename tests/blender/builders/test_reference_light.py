"""Light from a reference portrait: on the portrait, as a world, and its clean plate as a backdrop."""

import os

import bpy
import numpy as np
import pytest
from scene_helpers import (
    HDRI_DIRECTORY,
    assign_diffuse_material,
    get_part,
    list_datablocks,
    measure_contrast,
    render_frame,
    replace_with_sphere,
    run_in_backend,
)

BACKGROUND_COLOUR = [0.05, 0.2, 0.1]
WRITE_SIDE_LIT_REFERENCES = f"""
from PIL import Image
from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.scene.equirectangular import compute_map_directions
portrait = l2r.lift(sys.argv[1], "mesh")
for side, path in zip((-1, 1), sys.argv[2:]):
    sun_mask = compute_map_directions(64) @ np.array([[0.8 * side], [-0.55], [0.25]]) > 0.99
    rgba = portrait.render(l2r.Light.from_array(0.15 + 60.0 * sun_mask)).rgba
    composite = rgba[..., :3] * rgba[..., 3:] + (1 - rgba[..., 3:]) * {BACKGROUND_COLOUR}
    Image.fromarray(linear_to_srgb_bytes(composite)).save(path)
print(0)
"""


@pytest.fixture(scope="module")
def reference_paths(tmp_path_factory):
    """The sample in front of a green background, lit from the left and from the right."""
    paths = [str(tmp_path_factory.mktemp("references") / name) for name in ("left.png", "right.png")]
    run_in_backend(WRITE_SIDE_LIT_REFERENCES, os.environ["L2R_SAMPLE"], *paths)
    return paths


@pytest.mark.once
@pytest.mark.parametrize("engine", ["mesh", "ot3"])
def test_reference_blend_and_rotation_follow_keyframes(scene, portrait, reference_paths, engine):
    settings = portrait.l2r
    settings.engine = engine
    bpy.ops.l2r.match_lighting(filepath=reference_paths[0])
    bpy.ops.l2r.match_lighting(filepath=reference_paths[1], second=True)
    scene.frame_end = 4
    for frame, (blend, rotation_radians) in enumerate([(0, 0), (0.5, 0), (1, 0), (0, -1.9)], 1):
        settings.reference_blend, settings.light_rotation = blend, rotation_radians
        for name in ("reference_blend", "light_rotation"):
            settings.keyframe_insert(name, frame=frame)
    bpy.ops.l2r.bake()
    left_lit, blended, right_lit, rotated = (measure_contrast(render_frame(frame)) for frame in range(1, 5))
    assert engine in settings.made_with
    assert blended - left_lit > 0.8
    assert right_lit - blended > 0.8
    assert rotated - left_lit > 1.4


@pytest.mark.once
def test_reference_world_lights_portrait_and_objects_consistently(scene, portrait, reference_paths):
    """The sample keeps some of its own light from one side, so the contrast is the mean for both references."""
    previous_world = scene.world
    portrait.rotation_euler.z = np.pi  # so that the reference's left is the scene's +X
    bpy.ops.l2r.match_lighting(filepath=reference_paths[0])
    bpy.ops.l2r.reference_to_world()
    assert scene.world != previous_world
    assert previous_world.use_fake_user
    scene.camera.location, scene.camera.rotation_euler.z = (0, 1.2, 0), np.pi
    lit_by_reference = render_frame()
    portrait.l2r.reference = None
    assert np.abs(render_frame() - lit_by_reference).mean() / lit_by_reference.mean() < 0.001
    left_lit_world = scene.world
    bpy.ops.l2r.match_lighting(filepath=reference_paths[1])
    bpy.ops.l2r.reference_to_world()
    assign_diffuse_material(replace_with_sphere(portrait))
    sphere_points = [(-0.06, 0.08, 0), (0.06, 0.08, 0)]
    right_lit = measure_contrast(render_frame(), sphere_points)
    scene.world = left_lit_world
    left_lit = measure_contrast(render_frame(), sphere_points)
    assert left_lit > 0 > right_lit
    assert (left_lit - right_lit) / 2 > 1.7


def test_backdrop_covers_orbiting_view_and_is_saved(scene, portrait, reference_paths, tmp_path):
    bpy.ops.l2r.add_orbit()
    bpy.ops.l2r.match_lighting(filepath=reference_paths[0])
    for _ in range(2):
        bpy.ops.l2r.add_backdrop()
    assert len(get_part(portrait, "plane").children) == 1
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.wm.revert_mainfile()
    for frame in (1, 3):
        image = render_frame(frame)
        assert image[..., 3].min() > 0.99
        assert image[5, 5, :3] == pytest.approx(BACKGROUND_COLOUR, abs=0.03)


def test_reference_without_person_is_rejected_without_side_effects(portrait):
    datablocks_before = list_datablocks()
    with pytest.raises(RuntimeError, match="no person in the reference"):
        bpy.ops.l2r.match_lighting(filepath=str(HDRI_DIRECTORY / "forest.exr"))
    assert list_datablocks() == datablocks_before
    assert portrait.l2r.reference is None
