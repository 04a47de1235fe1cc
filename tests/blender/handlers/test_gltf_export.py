"""Portraits in the files of Blender's glTF exporter."""

import json
import shutil
import struct
from pathlib import Path

import bpy
import numpy as np
import pytest
from scene_helpers import get_part, list_datablocks, render_frame, set_world_hdri

RELEASED_PROJECT = Path(__file__).parents[2] / "fixtures" / "2c28016" / "blend"
GLB_JSON_OFFSET = 20


def export_scene(path, **options):
    """Export a .glb file, and return its JSON document."""
    datablocks = list_datablocks()
    assert bpy.ops.export_scene.gltf(filepath=str(path), **options) == {"FINISHED"}
    assert list_datablocks() == datablocks
    content = path.read_bytes()
    (json_length,) = struct.unpack_from("<I", content, GLB_JSON_OFFSET - 8)
    return json.loads(content[GLB_JSON_OFFSET : GLB_JSON_OFFSET + json_length])


def list_mesh_node_names(document):
    return sorted(node["name"] for node in document["nodes"] if "mesh" in node)


def assert_import_renders_as(path, expected):
    """Replace all meshes by the import of `path`, and compare its render with `expected`, clipped as in 8 bits."""
    for candidate in bpy.data.objects:
        candidate.hide_render = candidate.type == "MESH"
    bpy.ops.import_scene.gltf(filepath=str(path))
    for material in bpy.data.materials:
        material.cycles.emission_sampling = "NONE"
    actual, expected = render_frame(), np.minimum(expected, expected[..., 3:])
    assert expected[..., 3].mean() > 0.05
    assert np.abs(actual - expected).mean() < 0.03 * expected.mean()


@pytest.fixture
def released_portrait(scene, tmp_path):
    shutil.copytree(RELEASED_PROJECT, tmp_path / "project")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "project" / "scene.blend"))
    bpy.data.objects.remove(bpy.data.objects["Card"])
    root = bpy.data.objects["Baked"]
    root.l2r.keep_up_to_date = False
    bpy.context.view_layer.update()
    return root


def test_still_is_exported_as_unlit_cutout(scene, portrait, tmp_path):
    scene.render.resolution_percentage = 50
    set_world_hdri("studio.exr")
    bpy.ops.l2r.relight()
    expected, plane = render_frame(), get_part(portrait, "plane")
    material = plane.active_material
    document = export_scene(tmp_path / "scene.glb")
    assert list_mesh_node_names(document) == [plane.name] and plane.active_material == material
    (gltf_material,) = document["materials"]
    assert gltf_material["alphaMode"] == "BLEND" and "KHR_materials_unlit" in gltf_material["extensions"]
    assert_import_renders_as(tmp_path / "scene.glb", expected)


def test_bake_is_exported_at_current_frame(released_portrait, tmp_path):
    scene = bpy.context.scene
    scene.cycles.samples, scene.cycles.use_denoising = 4, False
    expected, material = render_frame(3), get_part(released_portrait, "plane").active_material
    export_scene(tmp_path / "scene.glb")
    plane = get_part(released_portrait, "plane")
    assert plane.active_material == material
    rotation = plane.rotation_euler[:]
    bpy.context.scene.frame_set(1)
    assert plane.rotation_euler[:] != rotation, "the plane is still animated"
    bpy.context.scene.frame_set(3)
    assert_import_renders_as(tmp_path / "scene.glb", expected)


def test_only_displayed_part_is_exported(addon, released_portrait, tmp_path):
    bust = addon.datablocks.parts.ensure_part(released_portrait, "bust")
    addon.datablocks.parts.set_plane_window(bust, (-1, 1, -1, 1))
    for mode, part in ("BUST", bust), ("RELIT", get_part(released_portrait, "plane")):
        addon.builders.display_modes.set_display_mode(released_portrait, mode)
        assert list_mesh_node_names(export_scene(tmp_path / "scene.glb")) == [part.name]
    bpy.ops.object.select_all(action="DESELECT")
    released_portrait.select_set(True)
    assert list_mesh_node_names(export_scene(tmp_path / "scene.glb", use_selection=True)) == [part.name]


def test_backdrop_is_exported_as_opaque_unlit_plane(addon, released_portrait, tmp_path):
    exr_content = next((tmp_path / "project").glob("l2r_frames/*/frame_0001.exr")).read_bytes()
    addon.builders.backdrop.build_backdrop(bpy.context.scene, released_portrait, exr_content)
    materials = export_scene(tmp_path / "scene.glb")["materials"]
    assert sorted(material.get("alphaMode", "OPAQUE") for material in materials) == ["BLEND", "OPAQUE"]
    assert all("KHR_materials_unlit" in material["extensions"] for material in materials)
    assert all(material["name"].endswith(" glTF") for material in materials)


def test_linked_portrait_and_principled_plane_are_cutouts(scene, tmp_path):
    with bpy.data.libraries.load(str(RELEASED_PROJECT / "scene.blend"), link=True) as (source, linked):
        linked.objects = source.objects
    for linked_object in linked.objects:
        scene.collection.objects.link(linked_object)
    document = export_scene(tmp_path / "scene.glb", export_apply=True)
    assert len(list_mesh_node_names(document)) == 2
    assert [material["alphaMode"] for material in document["materials"]] == ["BLEND", "BLEND"]


def test_missing_frame_is_reported_and_not_exported(released_portrait, tmp_path):
    next((tmp_path / "project").glob("l2r_frames/*/frame_0002.exr")).unlink()
    bpy.context.scene.frame_set(2)
    with pytest.raises(RuntimeError, match=r"frame_0002\.exr' is missing or damaged"):
        bpy.ops.export_scene.gltf(filepath=str(tmp_path / "scene.glb"))
    assert b"meshes" not in (tmp_path / "scene.glb").read_bytes()
