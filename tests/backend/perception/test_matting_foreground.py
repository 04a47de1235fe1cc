import numpy as np
import pytest

from l2r.imaging.filters import blur_gaussian
from l2r.perception.matting.foreground import estimate_foreground

DISTANCE = 40 - np.hypot(*np.indices((120, 120), np.float32) - 60)
ALPHA = (DISTANCE / 3 + 0.5).clip(0, 1)
GREEN, BLUE, GREY, ORANGE = np.float32([[0.02, 0.6, 0.05], [0.02, 0.08, 0.7], [0.5, 0.5, 0.5], [0.6, 0.25, 0.08]])
DARK_HAIR, DARK_SKIN, LIGHT_SKIN = np.float32([[0.03, 0.02, 0.015], [0.12, 0.06, 0.035], [0.65, 0.42, 0.33]])


def composite_colours(foreground, background, alpha=ALPHA):
    return foreground * alpha[..., None] + background * (1 - alpha[..., None])


@pytest.mark.parametrize("backdrop", [GREEN, BLUE])
@pytest.mark.parametrize("colour", [DARK_HAIR, DARK_SKIN, LIGHT_SKIN])
def test_despill_removes_rim_under_inexact_alpha(colour, backdrop):
    rgb = composite_colours(colour, backdrop, (DISTANCE / 3).clip(0, 1))  # ALPHA is 1.5 pixels too wide

    def compute_rim_error(despill):
        return (np.abs(estimate_foreground(rgb, ALPHA, despill) - colour).max(-1) * ALPHA).max()

    assert compute_rim_error(1) < 0.02
    assert compute_rim_error(0) > 1.5 * compute_rim_error(0.5) > 0.03


@pytest.mark.parametrize("backdrop", [GREEN, GREY, 2 * GREY, ORANGE])
def test_translucent_pixels_have_no_halo(backdrop):
    too_opaque = ALPHA**0.7
    foreground = estimate_foreground(composite_colours(DARK_HAIR, backdrop), too_opaque)
    assert (np.abs(foreground - DARK_HAIR).max(-1) * too_opaque)[ALPHA < 0.85].max() < 0.02


@pytest.mark.parametrize(
    ("inner_colour", "rim_colour", "backdrop"),
    [
        (0.4 * GREEN, 0.4 * GREEN, GREEN),
        (LIGHT_SKIN, 0.7 * LIGHT_SKIN, GREEN),
        (DARK_SKIN, 2 * DARK_SKIN, BLUE),
        (0.2 * BLUE, LIGHT_SKIN, ORANGE),
        (LIGHT_SKIN, GREY, GREY),
    ],
)
def test_despill_keeps_colours_of_person(inner_colour, rim_colour, backdrop):
    person = composite_colours(inner_colour, rim_colour, blur_gaussian(DISTANCE > 6, 1))
    foreground = estimate_foreground(composite_colours(person, backdrop), ALPHA)
    np.testing.assert_allclose(foreground[ALPHA == 1], person[ALPHA == 1], rtol=0.02, atol=0.002)


def test_wide_gamut_colour_keeps_negative_component():
    colour = np.float32([0.8, -0.04, 0.02])
    foreground = estimate_foreground(composite_colours(colour, GREEN), ALPHA)
    np.testing.assert_allclose(foreground[ALPHA > 0], np.tile(colour, ((ALPHA > 0).sum(), 1)), atol=0.005)


@pytest.mark.parametrize("opacity", [0, 0.5, 1])
def test_uniform_alpha_gives_finite_colours(opacity):
    rgb = composite_colours(LIGHT_SKIN, GREEN)
    assert np.isfinite(estimate_foreground(rgb, np.full_like(ALPHA, opacity))).all()


def test_composite_in_gamma_space_leaves_no_complementary_hue():
    rgb = composite_colours(np.sqrt(DARK_HAIR), np.sqrt(GREEN)) ** 2
    edge = estimate_foreground(rgb, ALPHA)[(ALPHA > 0) & (ALPHA < 0.97)]
    assert np.abs(edge / edge.sum(1, keepdims=True) - DARK_HAIR / DARK_HAIR.sum()).max() < 0.02
