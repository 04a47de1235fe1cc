"""A rotated or loosely framed photo gives the same portrait as the upright close-up."""

import numpy as np
import pytest
from PIL import Image

import l2r


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_photo_gives_rotated_portrait(astronaut, portrait, make_sun_map, quarter_turns):
    rotated = l2r.lift(np.rot90(np.asarray(Image.open(astronaut)), quarter_turns), "mesh", device="cpu")
    cosine, sine = np.cos(quarter_turns * np.pi / 2), np.sin(quarter_turns * np.pi / 2)
    rotation = np.array([[cosine, 0, -sine], [0, 1, 0], [sine, 0, cosine]])
    light = l2r.Light.from_array(make_sun_map((1, -1, 0.5)))
    upright_frame, rotated_frame = portrait.render(light), rotated.render(light.transform_to_frame(rotation.T))

    expected_rgba = np.rot90(upright_frame.premultiply_layer(upright_frame.rgba), quarter_turns)
    assert np.abs(rotated_frame.premultiply_layer(rotated_frame.rgba) - expected_rgba).mean() < 1e-5
    camera_space_rotation = rotation[np.ix_([0, 2, 1], [0, 2, 1])]
    expected_normals = np.rot90(upright_frame.normals, quarter_turns) @ camera_space_rotation.T
    assert np.abs(rotated_frame.normals - expected_normals).mean() < 1e-5
    assert np.allclose(rotated.eye_positions, portrait.eye_positions @ rotation.T, atol=0.004)

    camera = l2r.Camera.orbit(18, 18)
    orbit_frame, window = rotated.render(light, camera), rotated.window
    pixels_per_metre = 512 / window.width
    for x, y, z in rotated.eye_positions @ camera.axes:
        perspective_scale = 1 / (1 - z / rotated.distance)
        row = (window.top - y * perspective_scale) * pixels_per_metre
        column = (x * perspective_scale - window.left) * pixels_per_metre
        assert orbit_frame.depth[int(row), int(column)] == pytest.approx(rotated.distance - z, abs=0.012)

    expected_extent = np.ptp(portrait.bust(False).vertices @ rotation.T, axis=0)
    assert np.ptp(rotated.bust(False).vertices, axis=0) == pytest.approx(expected_extent, abs=0.04)
    expected_shape = np.rot90(portrait.textures().albedo, quarter_turns).shape[:2]
    assert rotated.textures().albedo.shape[:2] == pytest.approx(expected_shape, abs=20)


def test_small_face_in_wide_photo_matches_close_up(astronaut, portrait):
    wide_image = Image.new("RGB", (6000, 2400), (110, 120, 130))
    wide_image.paste(Image.open(astronaut), (4000, 1888))
    wide_frame = l2r.lift(wide_image, "mesh", device="cpu").render(l2r.Light.uniform())
    close_up_frame, head_region = portrait.render(l2r.Light.uniform()), np.s_[60:180, 170:280]
    difference = wide_frame.rgba[1888:, 4000:][head_region] - close_up_frame.rgba[head_region]
    assert np.abs(difference[close_up_frame.alpha[head_region] == 1, :3]).mean() < 0.01
    assert wide_frame.alpha[:, :3900].max() == 0
