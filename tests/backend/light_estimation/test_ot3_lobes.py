"""The lobe representation of an environment."""

import numpy as np
import pytest

import l2r
from l2r.light_estimation.ot3.lobes import compute_metering_weights, evaluate_lobes, project_light
from l2r.scene.equirectangular import compute_map_directions
from l2r.stage.lights import RandomLights


@pytest.mark.parametrize("seed", range(5))
def test_lobes_round_trip_preserves_brightness_colour_and_distribution(seed):
    expected_weights, _ = project_light(RandomLights().draw(np.random.default_rng(seed)))
    radiance = evaluate_lobes(expected_weights, compute_map_directions(32))
    weights, brightness = project_light(l2r.Light.from_array(radiance))
    assert brightness == pytest.approx(1, rel=0.05)
    assert weights.sum(0) == pytest.approx(expected_weights.sum(0), abs=0.01)
    correlation = float(np.corrcoef(weights.sum(1), expected_weights.sum(1))[0, 1])
    assert correlation > 0.84


def test_lobes_brightness_of_white_world_equals_strength():
    _, brightness = project_light(l2r.Light.uniform(strength=3))
    assert brightness == pytest.approx(3, rel=0.01)


def test_metering_follows_lambert_phase_function():
    front, side, back = compute_metering_weights(np.array([[0.0, -1, 0], [1, 0, 0], [0, 1, 0]]))
    assert (side - back) / (front - back) == pytest.approx(1 / np.pi)
