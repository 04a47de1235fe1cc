import numpy as np
import pytest
from light_stage import write_vgg
from skimage.metrics import peak_signal_noise_ratio

import l2r
from l2r.evaluation.key_light import compute_key_light_error
from l2r.evaluation.metrics import compute_score
from l2r.training.vgg import load_perceptual_distance


@pytest.fixture(scope="module")
def perceptual_distance(tmp_path_factory):
    return load_perceptual_distance(write_vgg(tmp_path_factory.mktemp("vgg") / "vgg.safetensors"))


@pytest.mark.parametrize("seed", range(3))
def test_score_compensates_gain_and_translation_but_not_colour_or_pose(portrait, perceptual_distance, seed):
    rng, window, light = np.random.default_rng(seed), l2r.Window(-0.2, 0.2, -0.2, 0.2), l2r.Light.uniform()
    ground_truth, rotated = (portrait.render(light, l2r.Camera(yaw, 0, 1, window, (128, 128))).rgba for yaw in (0, 20))
    dimmed = ground_truth * [*[rng.uniform(0.3, 0.6)] * 3, 1]
    shifted = np.roll(dimmed, (rng.integers(-5, 1), rng.integers(2, 6)), (0, 1))
    shifted_score, tinted_score, rotated_score = (
        compute_score(image, ground_truth, True, perceptual_distance)
        for image in (shifted, ground_truth * [1, 0.5, 1, 1], rotated)
    )
    assert shifted_score.psnr > 58 and shifted_score.psnr_no_gain < 18
    assert shifted_score.ssim > 0.999 and shifted_score.landmarks < 0.2
    for score in (tinted_score, rotated_score):
        assert score.psnr < 24 and score.perceptual > 1000 * shifted_score.perceptual
    assert rotated_score.landmarks > 35
    assert compute_score(0 * ground_truth, ground_truth, False, perceptual_distance).landmarks is None


def test_psnr_matches_scikit_image(perceptual_distance):
    srgb_images = np.random.default_rng(0).integers(20, 256, (2, 32, 32, 3), np.uint8)
    linear_images = ((srgb_images / 255 + 0.055) / 1.055) ** 2.4
    image, ground_truth = (np.dstack([rgb, np.ones((32, 32))]).astype(np.float32) for rgb in linear_images)
    score = compute_score(image, ground_truth, False, perceptual_distance)
    assert score.psnr_no_gain == pytest.approx(peak_signal_noise_ratio(*srgb_images), abs=0.01)


def test_key_light_error_is_the_angle_between_two_suns_in_front_of_the_person(make_sun_map):
    front, right, behind = (l2r.Light.from_array(make_sun_map(sun)) for sun in [(0, -1, 0), (1, -1, 0), (0, 1, 0)])
    texel_degrees = 180 / 32
    assert compute_key_light_error(right, front) == pytest.approx(45, abs=texel_degrees + 0.1)
    assert compute_key_light_error(front, behind) is None
    assert compute_key_light_error(front, l2r.Light.uniform()) is None
