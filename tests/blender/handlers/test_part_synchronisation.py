"""A portrait's root object and parts behave as one object, also in a file that a release saved."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import bpy
import numpy as np
import pytest
from mathutils import Matrix
from scene_helpers import get_part, get_pixels

RELEASED_PROJECT = Path(__file__).parents[2] / "fixtures" / "2c28016" / "blend"
MAIN_PART_KINDS = {"RELIT": "plane", "LIT_PLANE": "lit_plane", "BUST": "bust"}


@pytest.fixture(autouse=True)
def assert_no_handler_error(capfd):
    """Blender only prints the exception of a handler."""
    yield
    assert "Traceback" not in capfd.readouterr().err


@pytest.fixture
def mode():
    return "RELIT"


@pytest.fixture
def portrait(addon, scene, mode, tmp_path):
    """The only portrait of a released file, with a part of every kind."""
    shutil.copytree(RELEASED_PROJECT, tmp_path / "project")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "project" / "scene.blend"))
    root, ensure_part = bpy.data.objects["Baked"], addon.datablocks.parts.ensure_part
    bpy.data.objects.remove(bpy.data.objects["Card"])
    for part in ensure_part(root, "lit_plane"), ensure_part(root, "bust"):
        addon.datablocks.parts.set_plane_window(part, (-1, 1, -1, 1))
        part.hide_viewport = part.hide_render = True
    ensure_part(get_part(root, "plane"), "backdrop")
    addon.builders.display_modes.set_display_mode(root, mode)
    click_objects()
    return root


def click_objects(*objects):
    """Replace the selection, as a click and further Shift-clicks do."""
    bpy.ops.object.select_all(action="DESELECT")
    for clicked_object in objects:
        clicked_object.select_set(True)
        bpy.context.view_layer.objects.active = clicked_object
        bpy.context.view_layer.update()


def get_main_part(root):
    return get_part(root, MAIN_PART_KINDS[root.l2r.display])


def list_parts(owner):
    parts = [child for child in owner.children if child.type == "MESH"]
    return parts + [descendant for part in parts for descendant in list_parts(part)]


def list_roots():
    return [candidate for candidate in bpy.data.objects if candidate.l2r.format]


def assert_whole_portraits(expected_count):
    """Assert that the file's only meshes are the five parts of each of `expected_count` portraits in the scene."""
    bpy.context.view_layer.update()
    assert len(list_roots()) == expected_count
    assert sum(candidate.type == "MESH" for candidate in bpy.data.objects) == 5 * expected_count
    for root in list_roots():
        parts = list_parts(root)
        assert root.name in bpy.context.scene.objects and len(parts) == 5
        assert {part.users_collection for part in parts} == {root.users_collection}
        assert not get_main_part(root).hide_render
        assert get_part(root, "shadow").hide_render == (root.l2r.display != "RELIT")


@contextmanager
def disable_handlers(*events):
    handlers = {event: getattr(bpy.app.handlers, event)[:] for event in events}
    for event in events:
        getattr(bpy.app.handlers, event).clear()
    try:
        yield
    finally:
        for event in events:
            getattr(bpy.app.handlers, event).extend(handlers[event])


def run_operator(operator, root, target, **properties):
    """Run `operator` on the clicked person, on the root alone, or on a context that holds only the main part."""
    if target == "context":
        with bpy.context.temp_override(selected_objects=[get_main_part(root)]):
            operator(**properties)
    else:
        click_objects(root if target == "root" else get_main_part(root))
        operator(**properties)


@pytest.mark.parametrize(("mode", "target"), [("RELIT", "person"), ("LIT_PLANE", "root"), ("BUST", "context")])
def test_delete_removes_all_members_and_can_be_undone(portrait, target):
    bpy.ops.ed.undo_push()
    run_operator(bpy.ops.object.delete, portrait, target)
    assert_whole_portraits(0)
    bpy.ops.ed.undo_push()
    bpy.ops.ed.undo()
    assert_whole_portraits(1)
    bpy.ops.ed.redo()
    assert_whole_portraits(0)


def test_undo_step_that_precedes_synchronisation_is_completed(portrait):
    """The interface pushes the undo step before the depsgraph update; `bpy.ops` would update first."""
    for edit, expected_count in (
        (lambda root: root.users_collection[0].objects.link(get_main_part(root).copy()), 2),
        (lambda root: bpy.data.objects.remove(get_main_part(root)), 1),
        (lambda root: bpy.data.objects.remove(root), 0),  # undo would invalidate a bound method
    ):
        previous_count = len(list_roots())
        bpy.ops.ed.undo_push()
        with disable_handlers("depsgraph_update_pre"):
            edit(list_roots()[0])
            bpy.ops.ed.undo_push()
        bpy.context.scene.camera.update_tag()
        assert_whole_portraits(expected_count)
        bpy.ops.ed.undo()
        assert_whole_portraits(previous_count)
        bpy.ops.ed.redo()
        assert_whole_portraits(expected_count)


def test_deleting_secondary_part_keeps_portrait(portrait):
    click_objects(get_part(get_part(portrait, "plane"), "backdrop"))
    bpy.ops.object.delete()
    bpy.data.objects.remove(get_part(portrait, "bust"))
    bpy.context.view_layer.update()
    assert len(list_parts(portrait)) == 3 == sum(candidate.type == "MESH" for candidate in bpy.data.objects)


@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize(("mode", "target"), [("RELIT", "person"), ("LIT_PLANE", "root"), ("BUST", "person")])
def test_duplicate_is_whole_and_survives_original(portrait, target, is_linked):
    original_members, canvas = {portrait, *list_parts(portrait)}, portrait.l2r.matte_fix
    run_operator(bpy.ops.object.duplicate, portrait, target, linked=is_linked)
    assert_whole_portraits(2)
    (duplicate,) = set(list_roots()) - {portrait}
    assert duplicate.select_get() and not portrait.select_get()
    assert {portrait, *list_parts(portrait)} == original_members
    assert portrait.l2r.matte_fix == canvas != duplicate.l2r.matte_fix
    assert np.array_equal(get_pixels(duplicate.l2r.matte_fix), get_pixels(canvas))
    run_operator(bpy.ops.object.delete, portrait, target)
    assert_whole_portraits(1)


def test_separated_faces_become_ordinary_object(portrait):
    click_objects(get_main_part(portrait))
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.mesh.separate()
    bpy.ops.object.mode_set(mode="OBJECT")
    assert list_roots() == [portrait] and sum("l2r_plane" in child for child in portrait.children) == 1


@pytest.mark.parametrize("target", ["person", "root"])
def test_paste_and_append_bring_all_members(portrait, target, tmp_path):
    name, path = (portrait if target == "root" else get_main_part(portrait)).name, tmp_path / "library.blend"
    area = next(area for area in bpy.context.screen.areas if area.type == "VIEW_3D")
    with bpy.context.temp_override(area=area):
        run_operator(bpy.ops.view3d.copybuffer, portrait, target)
        bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True)
        bpy.ops.view3d.pastebuffer()
    assert_whole_portraits(2)
    bpy.ops.wm.append(directory=str(path / "Object"), filename=name)
    assert_whole_portraits(3)
    with bpy.data.libraries.load(str(path)) as (_, appended):
        appended.objects = [name]
    bpy.context.scene.collection.objects.link(appended.objects[0])
    assert_whole_portraits(4)


@pytest.mark.parametrize("target", ["person", "root"])
def test_visibility_and_collection_apply_to_all_members(portrait, target):
    plane, shadow_caster, bust = (get_part(portrait, kind) for kind in ("plane", "shadow", "bust"))
    edited_object, members = portrait if target == "root" else plane, (portrait, plane, shadow_caster)
    for is_hidden in True, False:
        edited_object.hide_set(is_hidden)
        edited_object.hide_render = edited_object.hide_viewport = is_hidden
        bpy.context.view_layer.update()
        assert {(member.hide_get(), member.hide_render, member.hide_viewport) for member in members} == {
            (is_hidden,) * 3
        }
        assert bust.hide_render and bust.hide_viewport

    collection = bpy.data.collections.new("People")
    bpy.context.scene.collection.children.link(collection)
    edited_object.users_collection[0].objects.unlink(edited_object)
    collection.objects.link(edited_object)
    assert_whole_portraits(1)
    assert len(collection.objects) == 6


def test_shadow_caster_follows_keyframed_visibility(portrait):
    plane = get_main_part(portrait)
    for frame, is_hidden in (1, False), (2, True):
        plane.hide_render = is_hidden
        plane.keyframe_insert("hide_render", frame=frame)
    bpy.context.view_layer.update()
    for frame, is_hidden in (2, True), (1, False):
        bpy.context.scene.frame_set(frame)
        assert get_part(portrait, "shadow").hide_render == is_hidden


def test_click_on_person_moves_and_parents_whole_portrait(portrait):
    plane = get_main_part(portrait)
    click_objects(plane)
    expected_x = portrait.location.x + 1
    bpy.ops.transform.translate(value=(1, 0, 0))
    assert portrait.location.x == pytest.approx(expected_x) and bpy.context.object == plane

    expected_matrix = np.array(plane.matrix_world)
    bpy.ops.object.empty_add(location=(1, 2, 3))
    empty = bpy.context.object
    click_objects(plane, empty)
    bpy.ops.object.parent_set(keep_transform=True)
    assert (plane.parent, portrait.parent) == (portrait, empty)
    assert np.allclose(plane.matrix_world, expected_matrix, atol=1e-5)
    click_objects(plane)
    bpy.ops.object.parent_clear(type="CLEAR_KEEP_TRANSFORM")
    click_objects(empty, plane)
    bpy.ops.object.parent_set()
    assert (plane.parent, portrait.parent, empty.parent) == (portrait, None, portrait)
    assert np.allclose(plane.matrix_world, expected_matrix, atol=1e-5)
    assert plane.matrix_parent_inverse == Matrix.Identity(4)


def test_loading_removes_shadow_caster_that_a_release_left_behind(portrait):
    with disable_handlers("depsgraph_update_pre", "save_pre"):
        del portrait["l2r_parts"]
        bpy.data.objects.remove(get_main_part(portrait))
        bpy.ops.wm.save_mainfile()
    bpy.ops.wm.revert_mainfile()
    assert list_roots() and not any("l2r_shadow" in candidate for candidate in bpy.data.objects)
