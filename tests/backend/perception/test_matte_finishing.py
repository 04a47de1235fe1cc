"""Choke, feather and despill."""

import numpy as np
import pytest

from l2r.core.errors import InputError
from l2r.io.photo import Photo
from l2r.perception.matting.finishing import adjust_edge, finish_matte
from l2r.perception.selection import Selection

RADIUS = 40
DISTANCE = np.hypot(*(np.mgrid[:160, :160] - 79.5)).astype(np.float32)
DISC = (RADIUS + 0.5 - DISTANCE).clip(0, 1)
GREY, GREEN = np.full(3, 0.3, np.float32), np.array([0.02, 0.7, 0.05], np.float32)


@pytest.mark.parametrize("choke", [-20, -2.5, 0.5, 1, 7, 20])
def test_choke_moves_the_outline_by_its_distance(choke):
    radius = np.sqrt(adjust_edge(DISC, choke, 0).sum() / np.pi)
    assert RADIUS - radius == pytest.approx(choke, rel=0.12)


def test_feather_keeps_the_outline_and_an_opaque_interior():
    alpha = adjust_edge(DISC, 0, 6)
    assert alpha.sum() == pytest.approx(DISC.sum(), rel=0.01)
    assert alpha[DISTANCE < RADIUS - 10].min() == 1 and alpha[DISTANCE > RADIUS + 10].max() == 0
    assert alpha[abs(DISTANCE - RADIUS - 3) < 0.2].mean() == pytest.approx(0.16, abs=0.03)


def test_image_border_is_not_an_outline():
    assert adjust_edge(DISC[:80], 5, 3)[-1, 60:100].min() == 1


def test_spread_matte_fits_its_box_and_shows_no_background():
    photo = Photo(GREEN + DISC[..., None] * (GREY - GREEN))
    _, rgb, alpha = finish_matte(photo, DISC, Selection(choke=-8, feather=4), 1)
    assert alpha[[0, -1]].max() == alpha[:, [0, -1]].max() == 0
    assert np.abs(rgb[alpha > 0] - GREY).max() < 0.03


def test_despill_scales_the_removal_of_a_green_rim():
    coverage = np.minimum(DISC, 1 - 0.3 * (DISTANCE > RADIUS - 3))[..., None].astype(np.float32)
    photo, casts = Photo(GREEN + coverage * (GREY - GREEN)), []
    for despill in (0, 0.5, 1):
        _, rgb, alpha = finish_matte(photo, DISC, Selection(despill=despill), 10)
        casts.append((rgb[..., 1] - rgb[..., 0])[alpha == 1].sum())
    assert casts[0] > casts[1] > casts[2] and casts[2] < 0.3 * casts[0]


def test_choke_that_erases_the_person_is_an_error():
    with pytest.raises(InputError, match="choke 50"):
        finish_matte(Photo(np.dstack([DISC] * 3)), DISC, Selection(choke=50), 1)


@pytest.mark.parametrize(("name", "value"), [("choke", 101), ("choke", np.nan), ("feather", -1), ("despill", 2)])
def test_selection_rejects_a_value_out_of_range(name, value):
    with pytest.raises(InputError, match=f"{name} is {value}"):
        Selection(**{name: value})
