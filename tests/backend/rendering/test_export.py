"""Exported textures, busts and render passes."""

import numpy as np
import OpenImageIO as oiio
import pytest
import trimesh
from PIL import Image

import l2r
from l2r.cli.main import main


@pytest.mark.parametrize("textured", [True, False])
def test_bust_is_closed_and_faces_camera(portrait, textured):
    bust = portrait.bust(textured)
    mesh = trimesh.Trimesh(bust.vertices, bust.triangles, process=False)
    triangles_per_edge = np.unique(mesh.edges_sorted, axis=0, return_counts=True)[1]
    assert (triangles_per_edge > 1).all() and 0.01 < mesh.volume < 0.2
    nose_y = bust.vertices[np.hypot(bust.vertices[:, 0], bust.vertices[:, 2]) < 0.05][:, 1].min()
    assert -0.13 < nose_y < -0.09 and bust.uvs.min() >= 0 and bust.uvs.max() <= 1
    assert np.median((bust.normals * mesh.vertex_normals).sum(1)) > 0.95


def test_textures_with_lambertian_shading_match_diffuse_pass(portrait, make_sun_map):
    textures = portrait.textures()
    camera = l2r.Camera(window=textures.window, size=textures.alpha.shape[::-1])
    light = l2r.Light.from_array(make_sun_map((0.4, -1, 0.3)) - 0.1)
    frame, (sun,) = portrait.render(light, camera), light.environment.decomposition.directional_lights
    n_dot_l = (textures.normals @ camera.axes.T @ sun.direction).clip(0)[..., None]
    expected = textures.albedo * n_dot_l * sun.irradiance / np.pi
    is_opaque = (textures.alpha == 1) & (frame.alpha == 1)
    assert np.median(np.abs(expected - frame.diffuse)[is_opaque]) < 0.05 * frame.diffuse[is_opaque].mean()
    assert np.median(np.abs(textures.depth + portrait.distance - frame.depth)[is_opaque]) < 0.002


@pytest.mark.parametrize("camera", [l2r.Camera(), l2r.Camera.orbit(20, 5)])
def test_passes_sum_to_colour_and_albedo_is_independent_of_light(portrait, hdri, camera, tmp_path):
    frame = portrait.render(l2r.Light.from_hdri(hdri), camera)
    assert np.allclose(frame.albedo, portrait.render(l2r.Light.uniform(strength=3), camera).albedo, atol=1e-5)
    diffuse_frame = portrait.render(l2r.Light.from_hdri(hdri), camera, look=l2r.Look(highlights=0))
    assert np.abs(diffuse_frame.rgba[..., :3] - frame.diffuse).mean() < 0.1 * frame.specular.mean()
    frame.save(tmp_path / "a.exr", passes=True)
    image = oiio.ImageBuf(str(tmp_path / "a.exr"))
    channels = dict(zip(image.spec().channelnames, image.get_pixels("float").transpose(2, 0, 1), strict=True))
    assert np.allclose(channels["diffuse.G"] + channels["specular.G"], channels["G"], rtol=3e-3, atol=1e-4)
    assert 0.3 < np.median(channels["roughness.Y"][frame.alpha == 1]) < 0.9


def test_export_command_writes_bust_or_textures_without_overwriting(astronaut, tmp_path, capsys):
    command = ["export", str(astronaut), "-o"]
    assert main([*command, str(tmp_path / "bust.GLB")]) == 0
    (mesh,) = trimesh.load(tmp_path / "bust.GLB").geometry.values()
    assert mesh.extents[1] > 0.6 and mesh.visual.material.baseColorTexture.width > 400

    texture_directory = tmp_path / "textures"
    assert main([*command, str(texture_directory)]) == 0
    expected_names = {"albedo.png", "normal.png", "roughness.png", "depth.exr", "alpha.png"}
    assert {path.name for path in texture_directory.iterdir()} == expected_names
    assert np.median(Image.open(texture_directory / "normal.png"), (0, 1))[2] > 200

    assert main([*command, str(texture_directory)]) == main([*command, str(tmp_path / "bust.obj")]) == 1
    assert ".glb" in capsys.readouterr().err
