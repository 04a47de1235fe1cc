"""The synthesised side of the head, which a frontal photo does not show."""

import cv2
import numpy as np
import pytest
from portrait_measurements import WHITE_LIGHT

import l2r
from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.io.photo import read_photo

CHEEK = np.s_[170:200, 140:160]


@pytest.fixture(scope="module")
def short_haired_portrait(hopper):
    return l2r.lift(hopper, "mesh")


def render_head(portrait, yaw):
    """Return a frame of the head at one pixel per millimetre."""
    return portrait.render(WHITE_LIGHT, l2r.Camera(yaw, window=l2r.Window(-0.15, 0.15, -0.15, 0.15), size=(300, 300)))


def crop_ear(image, yaw):
    """Return the region of the ear in a frame from `render_head`, for a `yaw` of 40 or -40 degrees."""
    return image[155:190, 205:235] if yaw > 0 else image[155:190, 65:95]


@pytest.mark.parametrize("yaw", [-40, 40])
def test_ear_has_folds_and_colour_of_face(short_haired_portrait, yaw):
    frame = render_head(short_haired_portrait, yaw)
    curvature = np.linalg.norm(frame.normals - cv2.GaussianBlur(frame.normals, (0, 0), 3), axis=-1)
    assert crop_ear(frame.alpha, yaw).mean() > 0.95
    assert crop_ear(curvature, yaw).mean() > 3 * curvature[CHEEK].mean()
    ear_rgb, cheek_rgb = (region[..., :3].mean((0, 1)) for region in (crop_ear(frame.rgba, yaw), frame.rgba[CHEEK]))
    assert ear_rgb / ear_rgb.sum() == pytest.approx(cheek_rgb / cheek_rgb.sum(), abs=0.06)


@pytest.mark.parametrize("hair_colour", [(0.01, 0.01, 0.01), (0.16, 0.08, 0.04)], ids=["black", "skin_hue"])
def test_long_hair_occludes_ear(portrait, astronaut, hair_colour):
    head_mask = cv2.ellipse(np.zeros((512, 512), np.float32), ((224, 135), (150, 215), 0), 1, -1)
    matte = np.maximum(portrait.render(WHITE_LIGHT).alpha, head_mask)
    hair_mask = cv2.ellipse(head_mask, ((224, 125), (86, 125), 0), 0, -1)[..., None]
    photo = read_photo(astronaut).rgb * (1 - hair_mask) + hair_mask * np.array(hair_colour, np.float32)
    green = render_head(l2r.lift(linear_to_srgb_bytes(photo), "mesh", mask=matte), 40).rgba[..., 1]
    assert np.quantile(crop_ear(green, 40), 0.98) < 0.45 * np.median(green[165:190, 110:130])


def test_ear_fades_in_continuously_with_yaw(short_haired_portrait):
    images = [render_head(short_haired_portrait, yaw).rgba[120:220, 190:] for yaw in range(-3, 30, 2)]
    differences = np.abs(np.diff([rgba[..., :3] * rgba[..., 3:] for rgba in images], axis=0)).mean((1, 2, 3))
    assert differences.max() < 1.7 * np.median(differences)
