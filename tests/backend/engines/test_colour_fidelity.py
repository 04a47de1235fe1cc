"""A 16-bit Display P3 photo reaches the frame with its bit depth and its gamut."""

import numpy as np
import pytest
from scipy.ndimage import median_filter
from tagged_images import P3_PROFILE, P3_TO_REC709, write_tagged_image

import l2r
from l2r.imaging.colour import linear_to_srgb, linear_to_srgb_bytes, srgb_to_linear
from l2r.io.photo import Photo, read_photo
from l2r.perception.temporal_denoising import TemporalDenoiser

P3_RED = 0.5 * P3_TO_REC709[:, 0]  # in Rec. 709
RED_INTERIOR = np.s_[320:340, 80:110]
GRADIENT = np.linspace(0.02, 0.025, 160)  # spans five 8-bit levels
GRADIENT_INTERIOR = np.s_[400, 135:265, 1]


@pytest.fixture(scope="module")
def p3_photo(astronaut, tmp_path_factory):
    """The astronaut in a suit of pure P3 red, which has a uniform patch and a dark grey gradient."""
    rec709 = read_photo(astronaut).rgb
    p3 = rec709 @ np.linalg.inv(P3_TO_REC709).T
    p3[215:][rec709[215:, :, 0] > 2.5 * rec709[215:, :, 1]] *= 1, 0, 0
    p3[300:360, 60:130] = 0.5, 0, 0
    p3[380:420, 120:280] = GRADIENT[:, None]
    return write_tagged_image(tmp_path_factory.mktemp("p3") / "p3.png", linear_to_srgb(p3), "uint16", P3_PROFILE)


@pytest.fixture(scope="module")
def p3_portrait(p3_photo):
    return l2r.lift(p3_photo, device="cpu")


def measure_banding(values):
    """Return the largest isolated step of `values`, relative to their mean. A change of slope is shading."""
    steps = np.diff(values)
    return np.abs(steps - median_filter(steps, 3)).max() / values.mean()


def test_gradient_has_no_bands_four_stops_brighter(p3_portrait):
    frame = p3_portrait.render(l2r.Light.uniform(strength=16))
    assert measure_banding(frame.rgba[GRADIENT_INTERIOR]) < 0.01
    assert measure_banding(srgb_to_linear(linear_to_srgb_bytes(GRADIENT))) > 0.04


def test_p3_red_reaches_exr_unchanged_under_photo_light(p3_portrait, tmp_path):
    p3_portrait.render(l2r.Light.uniform(), look=l2r.Look(photo_light=1)).save(tmp_path / "frame.exr")
    assert np.allclose(read_photo(tmp_path / "frame.exr").rgb[RED_INTERIOR], P3_RED, atol=2e-3)


@pytest.mark.parametrize("camera", [l2r.Camera(), l2r.Camera(yaw=3)])
def test_relit_p3_red_keeps_its_chromaticity(p3_portrait, camera):
    frame = p3_portrait.render(l2r.Light.uniform(), camera)
    assert np.isfinite(frame.rgba).all()
    albedo = frame.albedo[RED_INTERIOR].mean((0, 1))
    assert np.allclose(albedo / albedo[0], P3_RED / P3_RED[0], atol=0.005)
    assert frame.rgba[RED_INTERIOR][..., 1].max() < 0  # outside Rec. 709 even with the white specular


def test_wide_gamut_reference_gives_valid_light(p3_photo):
    radiance = l2r.Light.from_portrait(p3_photo).radiance
    assert np.isfinite(radiance).all()
    assert radiance.min() >= 0


def test_temporal_denoising_keeps_p3_red():
    photo = Photo(np.full((64, 64, 3), P3_RED, np.float32))
    assert np.allclose(TemporalDenoiser(photo, [photo]).photo.rgb, P3_RED, atol=1e-5)
