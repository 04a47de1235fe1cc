"""Photos and environment maps with orientations, colour spaces and sizes that need special handling."""

import os

import bpy
import numpy as np
import pytest
from scene_helpers import (
    add_plane,
    assign_diffuse_material,
    get_background_node,
    get_pixels,
    get_plane_image,
    render_frame,
    replace_with_sphere,
    run_in_backend,
    set_world_hdri,
)

WRITE_ROTATED_PHOTO = """
from PIL import ExifTags, Image
exif = Image.Exif()
exif[ExifTags.Base.Orientation] = 6
Image.open(sys.argv[1]).rotate(90).save(sys.argv[2], exif=exif)
print(0)
"""
WRITE_SQUARE_ENVIRONMENT = """
from PIL import ExifTags, Image
exif = Image.Exif()
exif[ExifTags.Base.Orientation] = 3
pixels = np.full((50, 50, 3), 30, np.uint8)
pixels[:, 25:] = 220, 130, 60
Image.fromarray(pixels).save(sys.argv[1], exif=exif)
print(0)
"""
WRITE_UPSAMPLED_HDRI = """
from pathlib import Path
from l2r.io.hdr import write_exr
from l2r.io.photo import read_photo
radiance = read_photo(sys.argv[1]).rgb.repeat(2, 0).repeat(2, 1)
write_exr(Path(sys.argv[2]), radiance / 4, list("RGB"))
print(0)
"""


def relight_photo(path):
    bpy.ops.l2r.add_portrait(filepath=str(path))
    bpy.ops.l2r.relight()
    return get_pixels(get_plane_image(bpy.context.object))


def compute_red_green_ratio(image):
    return image[..., 0].sum() / image[..., 1].sum()


@pytest.mark.once
def test_rotated_photo_with_special_characters_is_upright_in_any_colour_space(tmp_path):
    path = tmp_path / "é 写真 #1 %d ##.PNG"
    run_in_backend(WRITE_ROTATED_PHOTO, os.environ["L2R_SAMPLE"], path)
    expected = relight_photo(os.environ["L2R_SAMPLE"])
    assert np.array_equal(relight_photo(path), expected)

    bpy.context.object.l2r.image.colorspace_settings.name = "Display P3"
    bpy.ops.l2r.relight()
    wide_gamut = get_pixels(get_plane_image(bpy.context.object))
    assert wide_gamut.shape == pytest.approx(expected.shape, rel=0.05)
    assert len(bpy.data.scenes) == 1
    assert compute_red_green_ratio(wide_gamut) > 1.05 * compute_red_green_ratio(expected)


@pytest.mark.parametrize("colour_space", ["sRGB", "Non-Color", "Display P3"])
def test_8_bit_square_environment_matches_cycles(scene, portrait, colour_space, tmp_path):
    """Blender ignores the file's EXIF orientation, so the backend must ignore it too."""
    path = tmp_path / "environment.png"
    run_in_backend(WRITE_SQUARE_ENVIRONMENT, path)
    tree = scene.world.node_tree
    texture = tree.nodes.new("ShaderNodeTexEnvironment")
    texture.image = bpy.data.images.load(str(path))
    texture.image.colorspace_settings.name = colour_space
    tree.links.new(texture.outputs[0], get_background_node().inputs["Color"])
    portrait.l2r.scene_light, portrait.l2r.highlights = False, 0
    centre = np.s_[70:90, 70:90, :3]
    bpy.ops.l2r.relight()
    face_colour = render_frame()[centre].mean((0, 1))
    tree.links.remove(texture.outputs[0].links[0])
    face_colour_under_white = render_frame()[centre].mean((0, 1))
    tree.links.new(texture.outputs[0], get_background_node().inputs["Color"])
    assign_diffuse_material(replace_with_sphere(portrait))
    sphere_colour = render_frame()[centre].mean((0, 1))
    assert face_colour / face_colour_under_white == pytest.approx(sphere_colour, rel=0.15)


def test_large_hdri_gives_same_scene_light(scene, portrait, tmp_path):
    mapping, path = set_world_hdri(rotation_degrees=40), tmp_path / "large.exr"
    add_plane((0, 0, -0.4), 4)
    bpy.ops.l2r.relight()
    expected = get_pixels(get_plane_image(portrait))
    texture = mapping.outputs[0].links[0].to_node
    run_in_backend(WRITE_UPSAMPLED_HDRI, texture.image.filepath, path)
    texture.image = bpy.data.images.load(str(path))
    get_background_node().inputs["Strength"].default_value = 4
    bpy.ops.l2r.relight()
    assert get_pixels(get_plane_image(portrait)).mean((0, 1)) == pytest.approx(expected.mean((0, 1)), rel=0.04)
