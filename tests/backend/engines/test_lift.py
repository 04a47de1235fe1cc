"""How `lift` selects the person and the matte."""

import cv2
import numpy as np
import pytest
from PIL import Image
from portrait_measurements import WHITE_LIGHT

import l2r
from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.io.photo import read_photo


def test_lift_prefers_mask_to_alpha_and_alpha_to_automatic_matte(astronaut):
    rows, columns = np.mgrid[:512, :512]
    small_mask, large_mask = (
        (np.hypot(rows - 120, columns - 225) < radius).astype(np.uint8) * 255 for radius in (80, 110)
    )
    rgba = np.dstack([np.asarray(Image.open(astronaut)), small_mask])
    assert np.array_equal(l2r.lift(rgba).render(WHITE_LIGHT).alpha, small_mask / 255)
    assert np.array_equal(l2r.lift(rgba, mask=large_mask).render(WHITE_LIGHT).alpha, large_mask / 255)
    with pytest.raises(l2r.Error, match="hides the face"):
        l2r.lift(astronaut, mask=255 - large_mask)


def test_lift_with_full_mask_renders_novel_view(astronaut):
    frame = l2r.lift(astronaut, mask=np.ones((512, 512))).render(WHITE_LIGHT, l2r.Camera.orbit(10))
    assert np.isfinite(frame.rgba).all() and frame.alpha.mean() > 0.9


def test_lift_indexes_faces_from_largest(astronaut, hopper):
    image = np.hstack([np.asarray(Image.open(astronaut)), np.asarray(Image.open(hopper))[:512]])
    for face_index, selected_pixel, other_pixel in [(None, (230, 780), (120, 225)), (1, (120, 225), (230, 780))]:
        alpha = l2r.lift(image, face=face_index).render(WHITE_LIGHT).alpha
        assert (alpha[selected_pixel], alpha[other_pixel]) == (1, 0)
    with pytest.raises(l2r.Error, match="2 people"):
        l2r.lift(image, face=2)


@pytest.mark.parametrize("shape", [(300, 400, 3), (1, 1, 3), (40, 9000, 3)])
def test_lift_rejects_image_without_person(shape):
    with pytest.raises(l2r.Error, match=r"no person|too small"):
        l2r.lift(np.random.default_rng(0).integers(0, 255, shape, np.uint8))


def test_matte_includes_attached_strand_but_not_detached_line(portrait, astronaut):
    alpha = cv2.resize(portrait.render(WHITE_LIGHT).alpha, (1024, 1024))[..., None]
    photo = cv2.resize(read_photo(astronaut).rgb, (1024, 1024)) * alpha + 0.8 * (1 - alpha)
    lines = cv2.line(np.zeros((1024, 1024), np.float32), (540, 150), (590, 120), 1)
    lines[55:75, 330] = 1
    image = linear_to_srgb_bytes(photo * (1 - 0.85 * lines[..., None]))[:600, 150:750]
    matte = l2r.lift(image, "mesh").render(WHITE_LIGHT).alpha
    assert matte[120:130, 428:432].max() > 0.3 and matte[55:70, 178:183].max() < 0.05
