"""The encoding of a light as the relighting network's input."""

import numpy as np
import pytest

import l2r
from l2r.engines.lite2relight.light_map import MapOrientation, apply_display_curve, encode_light


def test_display_curve_matches_reference_values():
    radiance = np.array([0.01, 0.05, 0.18, 0.5, 0.62, 1, 2, 4, 5.8, 100])
    assert apply_display_curve(radiance).tolist() == [22, 47, 84, 129, 139, 164, 200, 236, 255, 255]


@pytest.mark.parametrize(
    ("direction", "expected_columns"), [((0, -1, 0), {9, 10}), ((1, 0, 0), {14, 15}), ((0, 1, 0), {0, 19})]
)
def test_encode_light_maps_sun_to_its_columns_at_any_intensity(make_sun_map, direction, expected_columns):
    dim_map, bright_map = (
        encode_light(
            l2r.Light.from_array(make_sun_map(direction) * scale), l2r.Camera().axes, MapOrientation(), (10, 20)
        )
        for scale in (1, 64)
    )
    assert set(np.argsort(dim_map.sum((0, 2)))[-2:]) == expected_columns
    assert np.array_equal(dim_map, bright_map)


def test_encode_light_maps_uniform_light_to_mean_radiance():
    assert (encode_light(l2r.Light.uniform(), np.eye(3), MapOrientation(), (10, 20)) == 139).all()
