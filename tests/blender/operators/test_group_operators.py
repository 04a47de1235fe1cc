"""Add Portrait on a photo of several people."""

import os
from pathlib import Path
from unittest.mock import MagicMock

import bpy
import numpy as np
import pytest
from mathutils import Matrix
from scene_helpers import get_part, list_datablocks, read_image, render_frame, run_in_backend, run_job_timer

pytestmark = pytest.mark.once

WRITE_GROUP_PHOTO = """
sys.path.append(sys.argv[1])
from group_photo import write_group_photo
write_group_photo(*sys.argv[2:])
print(0)
"""


@pytest.fixture(scope="module")
def group_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("group") / "pair.png"
    run_in_backend(WRITE_GROUP_PHOTO, Path(__file__).parents[2] / "backend", os.environ["L2R_SAMPLE"], path)
    return str(path)


def list_portraits():
    return sorted((item for item in bpy.context.scene.objects if item.l2r.format), key=lambda item: item.l2r.face)


def click_add_portrait(addon, path):
    """Call the operator as the file browser does, and wait for its job."""
    bpy.ops.l2r.add_portrait(filepath=path, picked=True)
    run_job_timer(addon)
    return bpy.context.view_layer.objects.active


def list_drawn_buttons(addon, monkeypatch):
    for module in (addon.ui.group_controls, addon.ui.panel):
        monkeypatch.setattr(module, "draw_paragraph", MagicMock())
    panel = MagicMock()
    panel.layout.panel.return_value = MagicMock(), None
    addon.ui.panel.L2R_PT_viewport.draw(panel, bpy.context)
    calls = (call for call in panel.mock_calls if call[0].endswith(".operator"))
    return {call.kwargs.get("text", call.args[0]): call.kwargs.get("icon") for call in calls}


def test_moved_group_reassembles_the_photo_from_its_camera(scene, group_path):
    bpy.ops.l2r.add_portrait(filepath=group_path, everyone=True)
    root, portraits = bpy.context.view_layer.objects.active, list_portraits()
    assert [(portrait.l2r.face, portrait.parent) for portrait in portraits] == [(0, root), (1, root)]
    root.matrix_world = Matrix.Translation((2, 1, 1.5)) @ Matrix.Rotation(0.7, 4, "Z") @ Matrix.Scale(1.5, 4)
    mask = bpy.data.images.new("Mask", 4, 3)  # with it, the two mattes meet along the photo's full height
    mask.generated_color = 1, 1, 1, 1
    for portrait in portraits:
        portrait.l2r.photo_light, portrait.l2r.mask = 1, mask
    bpy.ops.l2r.use_photo_camera()
    bpy.ops.l2r.relight()
    scene.cycles.filter_width, scene.cycles.samples = 0.01, 1
    actual, expected = render_frame(file_format="PNG"), read_image(group_path)
    assert np.abs(actual - expected).mean() < 0.003

    scene.cycles.filter_width, scene.cycles.samples = 1.5, 8
    scene.render.resolution_x, scene.render.resolution_y = 100, 75
    portraits[0].l2r.exposure = portraits[1].l2r.exposure = 1  # the render redraws both at its own resolution
    assert render_frame()[2:-2, 2:-2, 3].min(1).mean() > 0.97

    bpy.ops.l2r.add_orbit(degrees=20)
    assert scene.camera.parent.parent == root
    bpy.ops.l2r.bake()
    for portrait in portraits:
        assert portrait.l2r.shows == "Baked frames 1 to 3"
        scene.frame_set(3)
        assert np.degrees(get_part(portrait, "plane").rotation_euler.z) == pytest.approx(20, abs=1)


def test_button_offers_everyone_and_adds_the_checked(addon, scene, group_path, monkeypatch):
    scene.camera, scene.cursor.location = None, (1, 2, 3)
    click_add_portrait(addon, group_path)
    buttons = list_drawn_buttons(addon, monkeypatch)
    assert buttons["Face 0"] == buttons["Face 1"] == "CHECKBOX_HLT" and "Add 2 Portraits" in buttons
    bpy.ops.l2r.add_people()
    root = bpy.context.view_layer.objects.active
    assert [portrait.parent for portrait in list_portraits()] == [root, root] and scene.camera.parent == root
    assert root.location[:] == (1, 2, 3) and len(bpy.data.images) == 1
    assert "l2r.use_photo_camera" in list_drawn_buttons(addon, monkeypatch)

    portrait = click_add_portrait(addon, group_path)
    bpy.ops.l2r.check_people()
    with pytest.raises(RuntimeError, match="check at least one"):
        bpy.ops.l2r.add_people()
    bpy.ops.l2r.check_people(face=1)
    bpy.ops.l2r.add_people()
    assert (portrait.l2r.face, portrait.l2r.is_group_member, portrait.parent) == (1, False, None)
    assert "l2r.relight" in list_drawn_buttons(addon, monkeypatch)


def test_one_portrait_is_added_by_a_script_for_nobody_and_without_a_backend(
    addon, group_path, job_state, tmp_path, monkeypatch
):
    bpy.ops.l2r.add_portrait(filepath=group_path)
    assert len(list_portraits()) == 1 and job_state.current_job is None

    blank = bpy.data.images.new("blank", 64, 64)
    blank.save(filepath=str(tmp_path / "blank.png"))
    portrait = click_add_portrait(addon, str(tmp_path / "blank.png"))
    assert len(list_portraits()) == 2 and not addon.pipeline.groups.find_offer(portrait) and not job_state.last_error

    for module in (addon.operators.portrait, addon.pipeline.backend_session):
        monkeypatch.setattr(module, "build_backend_command", lambda: None)
    click_add_portrait(addon, group_path)
    assert len(list_portraits()) == 3 and not job_state.last_error
    datablocks = list_datablocks()
    with pytest.raises(RuntimeError, match="not set up"):
        bpy.ops.l2r.add_portrait(filepath=group_path, everyone=True)
    assert list_datablocks() == datablocks
