"""Removing the photo's lighting and colour cast, while preserving the albedo."""

import cv2
import numpy as np
import pytest
from portrait_measurements import WHITE_LIGHT, find_top_face, measure_cheek_colours

import l2r
from l2r.imaging.colour import LUMINANCE_WEIGHTS, compute_chroma, linear_to_srgb_bytes
from l2r.io.photo import read_photo
from l2r.perception.detection.landmarks import OUTLINE

FOREHEAD, LEFT_CHEEK, RIGHT_CHEEK = np.s_[78:88, 210:240], np.s_[115:127, 193:203], np.s_[115:127, 245:255]


def relight_with_white(portrait, rgb):
    """Lift `rgb` with the matte of `portrait`, and return it under uniform white light."""
    matte = portrait.render(WHITE_LIGHT).alpha
    return l2r.lift(linear_to_srgb_bytes(rgb), "mesh", mask=matte).render(WHITE_LIGHT).rgba[..., :3]


def measure_log_contrast(image, first_region, second_region):
    return abs(np.log(image[first_region][..., :3].mean() / image[second_region][..., :3].mean()))


def assert_skin_colour_is_preserved(photo):
    original = read_photo(photo).rgb
    face = find_top_face(original)
    images = original, l2r.lift(photo).render(WHITE_LIGHT).rgba[..., :3]
    expected, actual = (np.mean(measure_cheek_colours(rgb, face), axis=0) for rgb in images)
    assert abs(np.log2(actual @ LUMINANCE_WEIGHTS / (expected @ LUMINANCE_WEIGHTS))) < 0.5
    # Chromaticity is measured over the whole face, since removing its highlight correctly saturates a cheek.
    expected, actual = (rgb[face.draw_mask(OUTLINE, rgb.shape) > 0].mean(0) for rgb in images)
    assert actual / actual.sum() == pytest.approx(expected / expected.sum(), abs=0.025)


@pytest.mark.parametrize("gain", [1, 0.2])
def test_delighting_preserves_skin_colour_at_any_exposure(astronaut, gain):
    assert_skin_colour_is_preserved(linear_to_srgb_bytes(read_photo(astronaut).rgb * gain))


@pytest.mark.parametrize(
    "photo_path",
    [
        "portraits/half_body.jpg",
        "portraits/studio_woman.jpg",
        "portraits/studio_beard.jpg",
        "truth/ava/source_soft.jpg",
    ],
)
def test_delighting_preserves_dark_and_light_skin_colour(shared, photo_path):
    assert_skin_colour_is_preserved(shared / photo_path)


def test_delighting_removes_hard_side_light(portrait, make_sun_map):
    photo = 0.8 * portrait.render(l2r.Light.from_array(make_sun_map((1, -0.35, 0.4)))).rgba[..., :3]
    photo_contrast = measure_log_contrast(photo, LEFT_CHEEK, RIGHT_CHEEK)
    assert photo_contrast > 0.9
    assert measure_log_contrast(relight_with_white(portrait, photo), LEFT_CHEEK, RIGHT_CHEEK) < 0.3 * photo_contrast


def test_delighting_removes_hard_shadow_on_clothes(shared):
    photo_path, shoulders = shared / "truth/ava/source_hard_side.jpg", (np.s_[460:490, 50:130], np.s_[460:490, 382:462])
    relit_contrast = measure_log_contrast(l2r.lift(photo_path, "mesh").render(WHITE_LIGHT).rgba, *shoulders)
    assert relit_contrast < 0.35 * measure_log_contrast(read_photo(photo_path).rgb, *shoulders)


def test_delighting_removes_global_cast_but_not_skin_tint(portrait, astronaut):
    photo, untinted = read_photo(astronaut).rgb, portrait.render(WHITE_LIGHT).rgba[..., :3]

    def measure_chroma_shift(rgb):
        return np.hypot(*(compute_chroma(rgb[FOREHEAD].mean((0, 1))) - compute_chroma(untinted[FOREHEAD].mean((0, 1)))))

    tint = np.array([1, 0.62, 0.4], np.float32)
    assert measure_chroma_shift(relight_with_white(portrait, photo * tint)) < 0.75 * measure_chroma_shift(photo * tint)

    face_mask = cv2.GaussianBlur(cv2.ellipse(np.zeros((512, 512)), ((224, 122), (104, 150), 0), 1, -1), (0, 0), 3)
    darker_skin = photo * (0.5 * tint) ** face_mask[..., None]
    relit = relight_with_white(portrait, darker_skin)
    assert relit[FOREHEAD].mean((0, 1)) == pytest.approx(darker_skin[FOREHEAD].mean((0, 1)), rel=0.25)
    assert measure_chroma_shift(relit) == pytest.approx(measure_chroma_shift(darker_skin), abs=0.1)


def test_delighting_preserves_freckles_and_make_up(portrait, astronaut):
    photo, freckles = read_photo(astronaut).rgb, np.s_[80:86:3, 208:244:4]
    marks = np.ones_like(photo)
    marks[freckles], marks[116:126, 244:254] = 0.5, (1, 0.6, 0.7)
    ratio = relight_with_white(portrait, photo * marks) / (relight_with_white(portrait, photo) + 1e-6)
    assert ratio[freckles].mean() < 0.7
    assert ratio[119:123, 247:251, 1].mean() < 0.8 * ratio[119:123, 247:251, 0].mean()
