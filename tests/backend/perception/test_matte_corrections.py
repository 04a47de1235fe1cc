"""Clicks, strokes and paint add or remove whole objects."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from l2r.core.errors import InputError
from l2r.io.photo import read_photo
from l2r.perception import corrector as corrector_module
from l2r.perception.corrector import MatteCorrector
from l2r.perception.cutout import extract_cutout, find_group, find_matte
from l2r.perception.matting.strokes import trace_correction
from l2r.perception.selection import Correction, Selection

CPU = torch.device("cpu")
SIZE = 512
# Model-labelled points (x, y) of scikit-image's astronaut.
OBJECT_POINTS = {
    "helmet": [(400, 440), (320, 420), (420, 360), (470, 490)],
    "flag": [(20, 40), (55, 160)],
    "shuttle": [(402, 150), (402, 200)],
    "wall": [(320, 60), (120, 90)],
    "patch": [(165, 385), (150, 370), (185, 400)],
    "suit": [(60, 330), (220, 470), (320, 290)],
    "face": [(225, 120)],
}
PERSON = {"patch", "suit", "face"}


def create_correction(*points, is_removal=False):
    return Correction(tuple((x / SIZE, y / SIZE) for x, y in points), is_removal)


def create_paint(*lines):
    paint = np.zeros((SIZE, SIZE), np.float32)
    for start, end, value, width in lines:
        cv2.line(paint, start, end, value, width)
    return paint


def list_kept_objects(alpha):
    values = {name: {round(float(alpha[y, x]), 1) for x, y in points} for name, points in OBJECT_POINTS.items()}
    assert all(value in ({0}, {1}) for value in values.values()), f"an object is partly kept: {values}"
    return {name for name, value in values.items() if value == {1}}


@pytest.fixture(scope="module")
def group(astronaut):
    return find_group(read_photo(astronaut), CPU)


@pytest.fixture(scope="module")
def matte(group):
    return find_matte(group, Selection())


@pytest.fixture(scope="module")
def corrector(group, matte):
    return MatteCorrector(group, matte.alpha, matte.face, matte.region, group.photo.rgb, CPU)


@pytest.mark.parametrize(
    ("corrections", "expected"),
    [
        ([create_correction((410, 440))], PERSON | {"helmet"}),
        ([create_correction((410, 440)), create_correction((350, 390), is_removal=True)], PERSON),
        ([create_correction((165, 385), is_removal=True)], PERSON - {"patch"}),
        ([create_correction((225, 120), is_removal=True)], PERSON),
        ([create_correction((250, 400), (430, 440))], PERSON | {"helmet"}),
        ([create_correction((402, 120), (410, 460))], PERSON | {"helmet", "shuttle"}),
    ],
    ids=["click", "opposite click", "removal", "face", "stroke from the body", "stroke over several objects"],
)
def test_corrections_change_whole_objects(corrector, corrections, expected):
    assert list_kept_objects(corrector.correct_alpha(None, corrections)) == expected


def test_removal_keeps_the_body(corrector, matte):
    alpha = corrector.correct_alpha(None, [create_correction((100, 330), is_removal=True)])
    assert alpha.sum() > 0.7 * matte.alpha.sum()


def test_alpha_changes_only_near_the_object(corrector, matte):
    alpha = corrector.correct_alpha(None, [create_correction((410, 440))])
    assert np.array_equal(alpha[:325], matte.alpha[:325]) and np.array_equal(alpha[:, :250], matte.alpha[:, :250])
    assert (alpha >= matte.alpha).all()


def test_painted_dab_takes_its_object_and_overrides_a_click(corrector):
    dab = create_paint(((410, 440), (410, 440), 1, 16))
    assert list_kept_objects(corrector.correct_alpha(dab, [])) == PERSON | {"helmet"}
    assert list_kept_objects(corrector.correct_alpha(-dab, [create_correction((350, 390))])) == PERSON


def test_paint_along_the_outline_changes_only_its_own_pixels(corrector, matte):
    shoulder, hair_strand = ((30, 300), (110, 235), -1, 10), ((280, 40), (330, 20), 1, 5)
    paint = create_paint(shoulder, hair_strand)
    alpha = corrector.correct_alpha(paint, [])
    assert alpha[267, 70] < 0.01 and alpha[30, 305] > 0.99
    is_distant = cv2.dilate(np.abs(paint), np.ones((9, 9))) == 0
    assert np.array_equal(alpha[is_distant], matte.alpha[is_distant])


def test_result_depends_only_on_the_strokes_and_is_cached(corrector, group, monkeypatch):
    corrections = create_correction((410, 440)), create_correction((165, 385), is_removal=True)
    corrector.correct_alpha(None, corrections[::-1])
    incremental_alpha = corrector.correct_alpha(None, corrections)
    selection = Selection(corrections=corrections)
    cutout = extract_cutout(group.photo, selection, CPU)
    np.testing.assert_allclose(cutout.alpha, incremental_alpha[cutout.box.slices], atol=1e-3)

    monkeypatch.setattr(corrector_module, "MatteCorrector", None)
    monkeypatch.setattr("l2r.perception.group.segment_person", None)
    assert extract_cutout(group.photo, replace(selection, choke=2), CPU).alpha.sum() < cutout.alpha.sum()


def test_correction_applies_to_a_mask(group, corrector):
    mask = corrector.correct_alpha(None, [create_correction((410, 440)), create_correction((25, 60), (30, 170))])
    assert list_kept_objects(mask) == PERSON | {"helmet", "flag"}
    selection = Selection(mask=mask, corrections=(create_correction((410, 440), is_removal=True),))
    cutout = extract_cutout(group.photo, selection, CPU)
    alpha = cutout.photo_box.paste_image(cutout.alpha, cutout.box, mask.shape)
    assert list_kept_objects(alpha) == PERSON | {"flag"}


@pytest.mark.parametrize("quarter_turns", range(4))
def test_correction_follows_the_rotation_of_its_photo(quarter_turns):
    image = np.zeros((30, 50), bool)
    image[7, 41] = True
    upright = np.rot90(image, quarter_turns)
    [(x, y)] = trace_correction(Correction(((41.5 / 50, 7.5 / 30),)), quarter_turns, upright.shape).points
    assert upright[int(y), int(x)]


@pytest.mark.parametrize("points", [(), ((0.5, 1.5),), ((float("nan"), 0),)])
def test_correction_rejects_points_outside_the_photo(points):
    with pytest.raises(InputError, match="points"):
        Correction(points)
