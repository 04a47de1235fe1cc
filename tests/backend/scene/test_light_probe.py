import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import l2r
from l2r.scene.environment import MAX_DIRECTIONAL_LIGHTS
from l2r.scene.equirectangular import compute_map_directions, compute_solid_angles
from l2r.scene.light_probe import LightProbe

NORMALS = compute_map_directions(8).reshape(-1, 3)
EMPTY_PANORAMA = np.zeros((64, 128, 4), np.float32)


def integrate_irradiance(radiance, normals):
    """Return the irradiance [normals, 3] from a map, by summing over all its texels."""
    texel_power = (radiance * compute_solid_angles(*radiance.shape[:2])).reshape(-1, 3)
    return (normals @ compute_map_directions(len(radiance)).reshape(-1, 3).T).clip(0) @ texel_power


def compute_decomposed_irradiance(light):
    """Return the irradiance on NORMALS from the directional lights and the residual map that the renderer uses."""
    directional_lights, residual = light.environment.decomposition
    normals = NORMALS @ light.scene_to_map.T
    direct = sum((normals @ source.direction).clip(0)[:, None] * source.irradiance for source in directional_lights)
    return light.strength * (direct + integrate_irradiance(residual, normals))


def render_diffuse_sphere(light_direction, irradiance):
    return (compute_map_directions(16) @ light_direction).clip(0)[..., None] * irradiance / np.pi


@pytest.mark.parametrize("seed", range(5))
def test_composed_irradiance_is_sum_of_world_and_scene_lights(seed, make_sun_map):
    rng = np.random.default_rng(seed)
    sky = make_sun_map(rng.normal(size=3)) + compute_map_directions(128).clip(0)
    scene_to_map = Rotation.random(rng=rng).as_matrix()
    world_light = l2r.Light.from_array(sky, strength=2).transform_to_frame(scene_to_map)
    world_irradiance = 2 * integrate_irradiance(sky, NORMALS @ scene_to_map.T)
    directions = Rotation.random(3 * seed + 1, rng=rng).as_matrix()[:, 0]
    irradiances = rng.random((len(directions), 3)) * 3
    for light_count in (0, len(directions)):
        renders = [(render_diffuse_sphere(directions[index], irradiances[index]), 0.02) for index in range(light_count)]
        light = LightProbe.from_renders(EMPTY_PANORAMA, renders).compose_light(world_light)
        expected = world_irradiance + (NORMALS @ directions[:light_count].T).clip(0) @ irradiances[:light_count]
        assert np.abs(compute_decomposed_irradiance(light) - expected).max() < 0.02 * expected.max()
        assert len(light.environment.decomposition.directional_lights) <= MAX_DIRECTIONAL_LIGHTS


@pytest.mark.parametrize(("sun_x", "is_visible"), [(1, False), (-1, True)])
def test_wall_occludes_sun_only_on_its_side(make_sun_map, sun_x, is_visible):
    panorama = EMPTY_PANORAMA + (compute_map_directions(64)[..., :1] > 0) * np.array([0, 0, 0, 1], np.float32)
    light = LightProbe.from_renders(panorama, []).compose_light(l2r.Light.from_array(make_sun_map((sun_x, 0, 0.3))))
    assert bool(light.environment.decomposition.directional_lights) == is_visible


def test_directional_light_fades_continuously_at_count_limit():
    directions, black_world = np.vstack([np.eye(3), -np.eye(3)])[:5], l2r.Light.uniform(strength=0)
    directional_irradiances = []
    for varying_irradiance in np.linspace(0.6, 1.4, 41):
        renders = [
            (render_diffuse_sphere(direction, np.full(3, irradiance)), 0)
            for direction, irradiance in zip(directions, (varying_irradiance, 1, 2, 2, 2), strict=True)
        ]
        lights, _ = (
            LightProbe.from_renders(EMPTY_PANORAMA, renders).compose_light(black_world).environment.decomposition
        )
        directional_irradiances.append(sum(light.irradiance[0] for light in lights if light.direction[0] > 0.9))
    assert directional_irradiances[0] == 0 and directional_irradiances[-1] > 1.3
    assert np.abs(np.diff(directional_irradiances)).max() < 0.25
