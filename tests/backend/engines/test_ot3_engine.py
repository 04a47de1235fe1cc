"""The ot3 engine, with its bundled weights."""

import cv2
import numpy as np
import pytest
from astronaut_lighting import FACE_REGION, LEFT, RIGHT, create_side_lights, lift_with_ot3, measure_cheek_log_ratio
from PIL import Image

import l2r
from l2r.imaging.colour import srgb_to_linear
from l2r.perception.detection.landmarks import OUTLINE

WHITE_LIGHT = l2r.Light.uniform()


def extract_log_detail(rgb):
    log_rgb = np.log(rgb + 0.01)
    return (log_rgb - cv2.blur(log_rgb, (5, 5))).ravel()


@pytest.fixture(scope="module")
def ot3_portrait(astronaut):
    return lift_with_ot3(astronaut)


@pytest.fixture(scope="module")
def side_lights(make_sun_map):
    return create_side_lights(make_sun_map)


@pytest.fixture(scope="module")
def photo_face(astronaut):
    return srgb_to_linear(np.asarray(Image.open(astronaut)))[FACE_REGION]


@pytest.fixture(scope="module")
def faceless_image(astronaut):
    image, region = np.array(Image.open(astronaut)), np.s_[75:175, 180:270]
    image[region] = cv2.blur(image, (41, 41))[region]
    return image


def test_ot3_preserves_skin_colour_and_detail(ot3_portrait, astronaut, photo_face):
    frame = ot3_portrait.render(WHITE_LIGHT)
    face = frame.rgba[FACE_REGION]
    assert frame.engine == "ot3"
    is_face = ot3_portrait._cutout.face.draw_mask(OUTLINE, frame.alpha.shape) > 0
    photo_colour = srgb_to_linear(np.asarray(Image.open(astronaut)))[is_face].mean(0)
    assert frame.rgba[is_face, :3].mean(0) == pytest.approx(photo_colour, rel=0.01)
    detail_correlation = float(np.corrcoef(extract_log_detail(photo_face), extract_log_detail(face))[0, 1])
    assert detail_correlation > 0.995


def test_ot3_is_linear_in_light_strength(ot3_portrait):
    single, double = (ot3_portrait.render(l2r.Light.uniform(strength=strength)).rgba for strength in (1, 2))
    assert np.allclose(double[FACE_REGION], 2 * single[FACE_REGION], rtol=1e-3)


def test_ot3_reproduces_photo_at_full_photo_light(ot3_portrait, photo_face):
    frame = ot3_portrait.render(WHITE_LIGHT, look=l2r.Look(photo_light=1))
    assert np.allclose(frame.rgba[FACE_REGION], photo_face, atol=0.01)


def test_ot3_clamps_view_and_provides_passes(ot3_portrait, side_lights):
    frame = ot3_portrait.render(side_lights[RIGHT], l2r.Camera(20, window=ot3_portrait.bounds, size=(100, 120)))
    assert frame.held
    assert frame.rgba.shape == (120, 100, 4)
    depth_coverage = float((frame.depth[frame.alpha > 0.9] > 0).mean())
    assert depth_coverage > 0.99
    assert frame.albedo.max() > 0.85


@pytest.mark.parametrize("uses_mask", [False, True])
def test_ot3_relights_photo_without_face(uses_mask, faceless_image, portrait, side_lights):
    expected_alpha = portrait.render(side_lights[RIGHT]).alpha
    faceless_portrait = l2r.lift(faceless_image, "ot3", mask=expected_alpha if uses_mask else None)
    left, right = faceless_portrait.render(side_lights[LEFT]), faceless_portrait.render(side_lights[RIGHT])
    matte_accuracy = float(((left.alpha > 0.5) == (expected_alpha > 0.5)).mean())
    assert matte_accuracy > (0.999 if uses_mask else 0.9)
    contrast = measure_cheek_log_ratio(left) - measure_cheek_log_ratio(right)
    assert contrast > 2.3


def test_reference_without_face_is_as_bright_as_white_world(faceless_image, portrait):
    actual, expected = (
        portrait.render(light).rgba[FACE_REGION].mean((0, 1))
        for light in (l2r.Light.from_portrait(faceless_image), WHITE_LIGHT)
    )
    relative_error = float(abs((actual / expected).mean() - 1))  # by channel, so that a cast is not brightness
    assert relative_error < 0.02
