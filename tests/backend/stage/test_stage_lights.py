import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import l2r
from l2r.scene.equirectangular import compute_fibonacci_directions
from l2r.stage.lights import RandomLights
from l2r.stage.relighting import lamp_weights, relight

LIGHT_DIRECTIONS = compute_fibonacci_directions(150)


@pytest.mark.parametrize("seed", range(8))
def test_random_light_has_unit_mean_radiance_and_weights_conserve_it(seed, hdri):
    light = RandomLights([hdri]).draw(np.random.default_rng(seed))
    row_means = light.environment.radiance.mean((1, 2))
    row_area_fractions = -np.diff(np.cos(np.linspace(0, np.pi, len(row_means) + 1))) / 2
    assert row_means @ row_area_fractions == pytest.approx(1, rel=1e-4)
    assert lamp_weights(light, LIGHT_DIRECTIONS).sum() == pytest.approx(3 * 4 * np.pi, rel=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_lamp_weights_peak_at_the_sun(seed, make_sun_map):
    rng = np.random.default_rng(seed)
    map_direction, rotation_degrees = rng.normal(size=3), rng.uniform(0, 360)
    sun = l2r.Light.from_array(make_sun_map(map_direction), rotation_degrees)
    # As in Blender's Mapping node, the rotation applies to the lookup vector, so the sun moves the opposite way.
    expected = Rotation.from_euler("z", -rotation_degrees, degrees=True).apply(map_direction)
    brightest = LIGHT_DIRECTIONS[lamp_weights(sun, LIGHT_DIRECTIONS)[:, 0].argmax()]
    assert brightest @ expected / np.linalg.norm(expected) > np.cos(np.radians(14))


@pytest.mark.parametrize("seed", range(8))
def test_relight_equals_weighted_sum(seed):
    rng = np.random.default_rng(seed)
    olat, weights = rng.random((37, 5, 4, 3)).astype(np.float16), rng.random((37, 3), np.float32)
    assert relight(olat, weights) == pytest.approx(np.einsum("lhwc,lc->hwc", olat, weights), rel=1e-5)
