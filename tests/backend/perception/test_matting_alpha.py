import cv2
import numpy as np
import pytest
import torch
from skimage import data

from l2r.imaging.colour import srgb_to_linear
from l2r.imaging.filters import blur_gaussian, compute_signed_distance, resize_image
from l2r.perception.matting import alpha as alpha_module
from l2r.perception.matting.alpha import estimate_alpha

CPU = torch.device("cpu")
SHAPE = 250, 330


def draw_head(strand_count):
    """Return the supersampled alpha of a disc with radial strands."""
    canvas = np.zeros((4 * SHAPE[0], 4 * SHAPE[1]), np.uint8)
    cv2.circle(canvas, (660, 560), 330, 255, cv2.FILLED)
    for angle in np.linspace(np.pi, 2 * np.pi, strand_count):
        cv2.line(canvas, (660, 560), (int(660 + 390 * np.cos(angle)), int(560 + 390 * np.sin(angle))), 255, 5)
    return resize_image(canvas / np.float32(255), SHAPE)


def composite_head(alpha, background):
    return np.float32([0.05, 0.03, 0.02]) * alpha[..., None] + background * (1 - alpha[..., None])


def create_coarse_mask(alpha):
    return np.roll(blur_gaussian(alpha, 3) > 0.5, (2, 2), (0, 1))


@pytest.fixture(scope="module")
def scene():
    """The image, true alpha and coarse mask of a disc over a photo."""
    alpha = draw_head(0)
    background = 0.1 + srgb_to_linear(resize_image(data.coffee(), SHAPE))
    return composite_head(alpha, background), alpha, create_coarse_mask(alpha)


def test_alpha_corrects_displaced_mask(scene):
    rgb, expected, mask = scene
    alpha = estimate_alpha(rgb, mask, CPU)
    assert alpha.dtype == np.float32
    assert np.abs(alpha - expected).sum() < 0.25 * np.abs(mask - expected).sum()
    distance = compute_signed_distance(expected > 0.5)
    assert (alpha[distance > 12] == 1).all()
    assert (alpha[distance < -12] == 0).all()


def test_alpha_recovers_strands_outside_mask():
    expected = draw_head(24)
    mask = create_coarse_mask(expected)
    alpha = estimate_alpha(composite_head(expected, np.float32(0.5)), mask, CPU)
    is_outside = compute_signed_distance(mask) < -4
    assert alpha[is_outside & (expected > 0.6)].mean() > 0.5
    assert alpha[is_outside & (expected == 0)].mean() < 0.01


@pytest.mark.parametrize("gain", [0.004, 30])
def test_alpha_is_independent_of_exposure(scene, gain):
    rgb, _, mask = scene
    np.testing.assert_allclose(estimate_alpha(rgb * gain, mask, CPU), estimate_alpha(rgb, mask, CPU), atol=0.02)


def test_alpha_is_stable_under_noise(scene):
    rgb, expected, mask = scene
    noise = np.random.default_rng(0).normal(0, 0.01, (2, *rgb.shape)).astype(np.float32)
    first, second = (estimate_alpha(rgb + sample * np.sqrt(rgb), mask, CPU) for sample in noise)
    assert np.abs(first - second)[(expected > 0) & (expected < 1)].mean() < 0.03


def test_tiles_give_result_of_whole_image(scene, monkeypatch):
    rgb, _, mask = scene
    monkeypatch.setattr(alpha_module, "_TILE_PIXELS", 1000)
    expected = estimate_alpha(rgb, mask, CPU)
    monkeypatch.setattr(alpha_module, "_TILE_PIXELS", 96)
    assert np.abs(estimate_alpha(rgb, mask, CPU) - expected)[(expected > 0) & (expected < 1)].mean() < 0.03


@pytest.mark.parametrize(
    ("shape", "mask_shape"), [((1, 1), (9, 9)), ((2, 700), (2, 640)), ((37, 21), (640, 363)), ((301, 97), (30, 10))]
)
def test_alpha_accepts_any_shape(shape, mask_shape):
    mask = np.zeros(mask_shape, bool)
    mask[:, : mask_shape[1] // 2] = True
    rgb = np.random.default_rng(0).uniform(-0.01, 2, (*shape, 3)).astype(np.float32)
    alpha = estimate_alpha(rgb, mask, CPU)
    assert alpha.shape == shape
    assert 0 <= alpha.min() <= alpha.max() <= 1


@pytest.mark.parametrize("value", [False, True])
def test_image_border_is_not_an_outline(scene, value):
    assert (estimate_alpha(scene[0], np.full((50, 66), value), CPU) == value).all()


def test_detached_line_in_background_is_not_kept():
    expected = draw_head(24)
    line = cv2.line(np.zeros(SHAPE, np.float32), (125, 238), (205, 238), 1)  # 15 pixels below the disc
    alpha = estimate_alpha(composite_head(expected + line, np.float32(0.5)), create_coarse_mask(expected), CPU)
    assert not alpha[line > 0].any()
