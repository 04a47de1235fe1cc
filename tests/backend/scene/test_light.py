"""Equirectangular maps, their decomposition into directional lights, and `Light`."""

import numpy as np
import pytest

import l2r
from l2r.scene.equirectangular import MAP_HEIGHT, compute_map_directions, resize_environment_map


def integrate_radiance(radiance):
    """Integrate over the sphere. The zone at polar angle t and of angular height h has the area 4 pi sin t sin h/2."""
    zone_height = np.pi / len(radiance)
    zone_areas = 4 * np.pi * np.sin((np.arange(len(radiance)) + 0.5) * zone_height) * np.sin(zone_height / 2)
    return zone_areas @ radiance.mean(1, dtype=np.float64)


@pytest.mark.parametrize("seed", range(12))
def test_resizing_conserves_energy_of_one_texel_sun(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(3, 700, 2)
    radiance = rng.random((height, width, 3), np.float32)
    radiance[rng.choice([0, height - 1, rng.integers(height)]), rng.integers(width)] = 1e6
    resized = resize_environment_map(radiance, rng.integers(1, 200))
    assert integrate_radiance(resized) == pytest.approx(integrate_radiance(radiance), rel=1e-3)


def test_map_directions_match_blender_layout():
    directions = compute_map_directions(64)
    for u, v, expected in [(0.5, 0.5, (1, 0, 0)), (0.25, 0.5, (0, 1, 0)), (0.75, 0.5, (0, -1, 0)), (0, 0, (0, 0, 1))]:
        assert directions[int(v * 64), int(u * 128)] == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("seed", range(8))
def test_decomposition_extracts_sun_and_conserves_energy(seed, make_sun_map):
    direction = np.random.default_rng(seed).normal(size=3)
    radiance = make_sun_map(direction, 300)
    (sun,), residual = l2r.Light.from_array(radiance).environment.decomposition
    assert sun.direction @ direction / np.linalg.norm(direction) > 0.9999
    assert sun.angular_radius == pytest.approx(0.05, abs=0.02)
    assert sun.irradiance + integrate_radiance(residual) == pytest.approx(integrate_radiance(radiance), rel=1e-3)


def test_positive_rotation_is_clockwise_from_above(make_sun_map):
    light = l2r.Light.from_array(make_sun_map((1, 0, 0)), rotation=90)
    sun = light.environment.decomposition.directional_lights[0]
    assert sun.direction @ light.scene_to_map == pytest.approx((0, -1, 0), abs=0.01)


def test_negative_and_non_finite_texels_count_as_black():
    radiance = np.ones((MAP_HEIGHT, 2 * MAP_HEIGHT, 3), np.float32)
    radiance[5, :3, 0] = np.nan, np.inf, -4
    assert l2r.Light.from_array(radiance).environment.radiance[5, :4, 0] == pytest.approx([0, 0, 0, 1], abs=1e-4)


@pytest.mark.parametrize(("parameter", "value"), [("strength", -1), ("strength", np.nan), ("rotation", np.inf)])
def test_light_rejects_invalid_parameter(hdri, parameter, value):
    with pytest.raises(l2r.Error, match=parameter):
        l2r.Light.from_hdri(hdri, **{parameter: value})
