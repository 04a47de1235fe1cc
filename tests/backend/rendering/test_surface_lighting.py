"""Shadows, highlights and the look's adjustments, on a lifted portrait."""

import cv2
import numpy as np
import pytest
from PIL import Image
from portrait_measurements import WHITE_LIGHT, find_top_face, measure_cheek_colours

import l2r
from l2r.io.photo import read_photo
from l2r.perception.detection.faces import detect_faces
from l2r.perception.detection.landmarks import RIGHT_EYE

UNDER_CHIN = np.s_[178:184, 218:228]


@pytest.mark.parametrize("sign", [-1, 1])
def test_side_light_brightens_nearer_cheek(portrait, astronaut, make_sun_map, sign):
    frame = portrait.render(l2r.Light.from_array(make_sun_map((sign, -0.4, 0.2))))
    far_cheek, near_cheek = measure_cheek_colours(frame.rgba, find_top_face(read_photo(astronaut).rgb))[::sign]
    assert near_cheek.sum() > 2.5 * far_cheek.sum()


def test_high_sun_casts_shadow_under_chin(portrait, make_sun_map):
    frame = portrait.render(l2r.Light.from_array(make_sun_map((0, -0.7, 1))))
    gain = frame.rgba[..., 1] / (portrait.render(WHITE_LIGHT).rgba[..., 1] + 1e-6)
    assert gain[UNDER_CHIN].mean() < 0.4 * gain[75:85, 220:230].mean()


def test_radiance_is_linear_in_light_strength(portrait, hdri):
    zero, single, triple = (
        portrait.render(l2r.Light.from_hdri(hdri, strength=strength)).rgba[..., :3] for strength in (0, 1, 3)
    )
    assert not zero.any()
    assert np.allclose(triple, 3 * single, atol=1e-3)


def test_shading_is_continuous_in_light_rotation(portrait, hdri):
    light = l2r.Light.from_hdri(hdri)
    images = [portrait.render(light.rotated(degrees)).rgba[30:200, 150:300] for degrees in np.arange(38, 52, 1.0)]
    differences = np.abs(np.diff(images, axis=0)).mean((1, 2, 3))
    assert differences.max() < 1.6 * np.median(differences)


@pytest.mark.parametrize("sign", [-1, 1])
def test_catchlight_moves_towards_light(astronaut, make_sun_map, sign):
    image = np.asarray(Image.open(astronaut).crop((140, 20, 310, 200)).resize((680, 720), Image.Resampling.BICUBIC))
    portrait = l2r.lift(image, "mesh", mask=np.ones((720, 680)))
    eye_mask = detect_faces(image)[0].draw_mask(RIGHT_EYE, image.shape[:2])
    catchlight_columns = []
    for direction in ((0.6 * sign, -1, 0.1), (0, -1, 0.1)):
        specular = portrait.render(l2r.Light.from_array(make_sun_map(direction))).specular[..., 1] * eye_mask
        assert specular.max() > 0.1
        catchlight_columns.append(np.average(np.arange(680), weights=(specular**4).sum(0)))
    assert sign * (catchlight_columns[0] - catchlight_columns[1]) > 1.5


def test_closed_eye_has_no_catchlight(shared, make_sun_map):
    photo_path = shared / "truth/lee/source_soft.jpg"
    light = l2r.Light.from_array(make_sun_map((0.3, -1, 0.1)))
    specular = l2r.lift(photo_path, "mesh").render(light).specular[..., 1]
    eyelid_mask = detect_faces(np.asarray(Image.open(photo_path)))[0].draw_mask(RIGHT_EYE, specular.shape) > 0
    assert specular[eyelid_mask].max() < 1.5 * np.quantile(specular[specular > 0], 0.999)


def test_back_light_gives_rim(portrait, make_sun_map):
    frame = portrait.render(l2r.Light.from_array((make_sun_map((0, 1, 0.15)) - 0.1).clip(0)))
    inset_pixels = cv2.distanceTransform((frame.alpha > 0.5).astype(np.uint8), cv2.DIST_L2, 3)[:110]
    hair = frame.rgba[:110, :, 1]
    assert hair[(inset_pixels > 0) & (inset_pixels < 3)].mean() > max(0.02, 10 * hair[inset_pixels > 20].mean())


@pytest.mark.parametrize("yaw", [0, 20])
def test_look_scales_exposure_and_highlights(portrait, hdri, yaw):
    light, camera = l2r.Light.from_hdri(hdri), l2r.Camera.orbit(yaw)
    looks = l2r.Look(), l2r.Look(exposure=1), l2r.Look(highlights=0), l2r.Look(highlights=2)
    default, brighter, diffuse, glossy = (portrait.render(light, camera, look=look).rgba[..., :3] for look in looks)
    assert np.allclose(brighter, 2 * default, atol=1e-4)
    assert np.allclose(glossy - default, default - diffuse, atol=1e-4)
    assert (default - diffuse).max() > 0.02


def test_full_photo_light_reproduces_photo(portrait, astronaut, hdri):
    frame = portrait.render(l2r.Light.from_hdri(hdri), look=l2r.Look(photo_light=1))
    assert np.abs(frame.rgba[..., :3] - read_photo(astronaut).rgb)[frame.alpha == 1].mean() < 0.002


def test_shadow_softness_brightens_shadow_edge(portrait, make_sun_map):
    light = l2r.Light.from_array(make_sun_map((0, -0.7, 1)))
    hard, soft = (portrait.render(light, look=l2r.Look(shadow_softness=softness)).rgba[..., 1] for softness in (0, 1))
    assert soft[UNDER_CHIN].mean() > 1.2 * hard[UNDER_CHIN].mean()
    with pytest.raises(l2r.Error, match="shadow softness"):
        l2r.Look(shadow_softness=2)
