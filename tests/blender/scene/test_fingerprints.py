"""A scene's fingerprint changes with everything that affects its light, and identifies files by content."""

import os
import shutil
import struct
from pathlib import Path
from types import SimpleNamespace

import bmesh
import bpy
import pytest
from scene_helpers import add_light, assign_diffuse_material, get_pixels, get_plane_image, run_live_preview

RED, BLUE = (1, 0, 0, 1), (0, 0, 1, 1)


def write_texture(path, colour):
    """Write an uncompressed 24-bit Targa file of one pixel."""
    path.write_bytes(struct.pack("<3B9x2H2B", 0, 0, 2, 1, 1, 24, 0) + bytes(255 * value for value in colour[2::-1]))


def replace_texture(path, colour):
    """Change the content, but neither the size nor the modification time."""
    status = path.stat()
    write_texture(path, colour)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size


@pytest.fixture
def texture_path(tmp_path):
    path = tmp_path / "textures" / "wall.1001.tga"
    path.parent.mkdir()
    write_texture(path, RED)
    return path


@pytest.fixture
def wall(scene, texture_path):
    """A cube whose emission comes from the texture, with a second UV map and a colour attribute."""
    bpy.ops.mesh.primitive_cube_add(location=(1.5, -1, 0))
    wall = assign_diffuse_material(bpy.context.object, emission=10)
    wall.data.uv_layers.new(name="Second")
    wall.data.color_attributes.new("Paint", "BYTE_COLOR", "CORNER")
    tree = wall.active_material.node_tree
    texture = tree.nodes.new("ShaderNodeTexImage")
    texture.image = bpy.data.images.load(str(texture_path))
    tree.links.new(texture.outputs["Color"], tree.nodes["Principled BSDF"].inputs["Emission Color"])
    return wall


@pytest.fixture
def texture(wall):
    return wall.active_material.node_tree.nodes["Image Texture"].image


@pytest.fixture
def compute_fingerprint(addon):
    return lambda: addon.scene.fingerprints.FingerprintCache().fingerprint_scene(bpy.context.scene)


def test_fingerprint_changes_with_every_mesh_edit(addon, scene, wall, compute_fingerprint):
    """The live preview's cache must agree with a new one after each edit."""
    mesh, tracker = wall.data, addon.utils.state.get_state(addon.scene.change_tracker.ChangeTracker)
    edits = {
        "none": lambda: None,
        "uv": lambda: setattr(mesh.uv_layers[0].data[0], "uv", (0.9, 0.9)),
        "render uv map": lambda: setattr(mesh.uv_layers["Second"], "active_render", True),
        "colour": lambda: setattr(mesh.color_attributes["Paint"].data[0], "color", BLUE),
        "generic attribute": lambda: setattr(mesh.attributes.new("Heat", "FLOAT", "FACE").data[1], "value", 2),
        "material index": lambda: setattr(mesh.polygons[0], "material_index", 1),
        "smooth shading": lambda: mesh.shade_smooth(),
        "winding": lambda: mesh.flip_normals(),
        "custom normals": lambda: mesh.normals_split_custom_set_from_vertices([(0, 0, 1)] * 8),
        "other custom normals": lambda: mesh.normals_split_custom_set_from_vertices([(0, 0.1, 1)] * 8),
        "custom property": lambda: wall.__setitem__("tint", [1.0, 0.5, 0.0]),
        "render-only modifier": lambda: setattr(wall.modifiers.new("Array", "ARRAY"), "show_viewport", False),
        "its setting": lambda: setattr(wall.modifiers["Array"], "count", 5),
    }
    fingerprints = set()
    for name, apply_edit in edits.items():
        apply_edit()
        mesh.update()
        fingerprint = compute_fingerprint()
        assert fingerprint not in fingerprints and tracker.fingerprints.fingerprint_scene(scene) == fingerprint, name
        fingerprints.add(fingerprint)


def test_fingerprint_follows_edit_mode_but_ignores_selection(wall, compute_fingerprint):
    original = compute_fingerprint()
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="INVERT")
    assert compute_fingerprint() == original
    geometry = bmesh.from_edit_mesh(wall.data)
    next(iter(geometry.faces)).loops[0][geometry.loops.layers.uv[0]].uv = 0.9, 0.9
    bmesh.update_edit_mesh(wall.data)
    edited = compute_fingerprint()
    bpy.ops.object.mode_set(mode="OBJECT")
    assert original != edited == compute_fingerprint()


@pytest.mark.parametrize("source", ["FILE", "SEQUENCE", "TILED"])
def test_fingerprint_identifies_texture_files_by_content(texture, texture_path, source, compute_fingerprint, tmp_path):
    if source != "FILE":
        texture_path = Path(shutil.copyfile(texture_path, texture_path.with_name("wall.1002.tga")))
        texture.source = source
    if source == "TILED" and len(texture.tiles) == 1:
        texture.tiles.new(1002)
    original = compute_fingerprint()
    copy_directory = shutil.copytree(texture_path.parent, tmp_path / "copy", copy_function=shutil.copyfile)
    texture.filepath_raw = str(copy_directory / Path(texture.filepath_raw).name)
    assert compute_fingerprint() == original
    replace_texture(copy_directory / texture_path.name, BLUE)
    assert compute_fingerprint() != original


def test_fingerprint_follows_packed_and_painted_pixels(texture, texture_path, compute_fingerprint):
    original = compute_fingerprint()
    texture.pack()
    assert compute_fingerprint() == original
    replace_texture(texture_path, BLUE)
    texture.pack(data=texture_path.read_bytes(), data_len=texture_path.stat().st_size)
    repacked = compute_fingerprint()
    texture.pixels[1] = 0.5
    assert len({original, repacked, compute_fingerprint()}) == 3


def test_fingerprint_identifies_ies_and_volume_files_by_content(scene, compute_fingerprint, tmp_path):
    light, volume = add_light("POINT", (0, -1, 0), 10).data, bpy.data.volumes.new("Smoke")
    if light.node_tree is None:
        light.use_nodes = True
    profile = light.node_tree.nodes.new("ShaderNodeTexIES")
    light.node_tree.links.new(profile.outputs[0], light.node_tree.nodes["Emission"].inputs["Strength"])
    profile.mode, profile.filepath, volume.filepath = "EXTERNAL", str(tmp_path / "a.ies"), str(tmp_path / "a.vdb")
    scene.collection.objects.link(bpy.data.objects.new("Smoke", volume))
    fingerprints = set()
    for name, content in [("a.ies", "1"), ("a.vdb", "1"), ("a.ies", "22"), ("a.vdb", "22")]:
        (tmp_path / name).write_text(content)
        fingerprints.add(compute_fingerprint())
    profile.filepath = str((tmp_path / "a.ies").rename(tmp_path / "b.ies"))
    assert len(fingerprints) == 4 and compute_fingerprint() in fingerprints


@pytest.mark.once
def test_large_file_is_read_once_across_sessions(addon, tmp_path, monkeypatch):
    checksums, path, read_paths = addon.scene.file_checksums, tmp_path / "movie.mp4", []
    compute_crc32 = checksums._compute_crc32
    monkeypatch.setattr(checksums, "_compute_crc32", lambda path: read_paths.append(path) or compute_crc32(path))
    monkeypatch.setenv("L2R_HOME", str(tmp_path / "home"))
    path.write_bytes(bytes(2 << 20))
    expected = checksums.compute_file_checksum(path)
    addon.utils.state.get_state(checksums._ChecksumMemo).entries.clear()
    assert checksums.compute_file_checksum(path) == expected and len(read_paths) == 1
    path.write_bytes(b"\1" * (2 << 20))
    assert checksums.compute_file_checksum(path) != expected


@pytest.mark.once
def test_live_preview_follows_replaced_texture(addon, scene, portrait, wall, texture_path):
    scene.render.resolution_percentage = 40
    bpy.ops.l2r.relight()
    run_live_preview(addon)
    red, _, blue = get_pixels(get_plane_image(portrait))[..., :3].mean((0, 1))
    replace_texture(texture_path, BLUE)
    scene.camera.update_tag()
    run_live_preview(addon)
    new_red, _, new_blue = get_pixels(get_plane_image(portrait))[..., :3].mean((0, 1))
    assert new_red < 0.7 * red and new_blue > 1.4 * blue


def test_fingerprint_follows_the_last_of_many_instances(scene, compute_fingerprint):
    collection = bpy.data.collections.new("Scatter")
    mesh = bpy.data.meshes.new("Blade")
    for index in range(50):
        collection.objects.link(bpy.data.objects.new(f"Blade {index}", mesh))
    last_collection = bpy.data.collections.new("Last")
    last_collection.objects.link(last_object := bpy.data.objects.new("Last", mesh))
    for instanced in [collection] * 41 + [last_collection]:
        empty = bpy.data.objects.new("Instance", None)
        empty.instance_type, empty.instance_collection = "COLLECTION", instanced
        scene.collection.objects.link(empty)
    fingerprint = compute_fingerprint()
    assert compute_fingerprint() == fingerprint
    last_object.rotation_euler.z = 0.1
    assert compute_fingerprint() != fingerprint


def test_fingerprint_follows_a_fluid_cache(addon, wall, tmp_path):
    """The modifier is a double, because freeing a real domain aborts Blender's Python module."""
    domain_settings = SimpleNamespace(cache_directory=str(tmp_path))
    modifier = SimpleNamespace(
        show_render=True, type="FLUID", fluid_type="DOMAIN", domain_settings=domain_settings, id_data=wall
    )
    cache = addon.scene.fingerprints.FingerprintCache()
    states = {repr(cache._serialise_modifier(modifier))}
    (tmp_path / "data").mkdir()
    for content in b"first", b"second":
        (tmp_path / "data" / "fluid_data_0000.vdb").write_bytes(content)
        states.add(repr(cache._serialise_modifier(modifier)))
    assert len(states) == 3
