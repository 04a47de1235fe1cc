"""The rasteriser and the shadow maps, against brute-force and analytic references."""

import numpy as np
import pytest
import torch
from scipy.spatial import Delaunay

from l2r.rendering.rasteriser import rasterise_triangles
from l2r.rendering.shadows import compute_shadow_map


def count_covered_pixels(points, triangles, side):
    x, y = torch.tensor(points.T, dtype=torch.float32)
    return len(rasterise_triangles(x, y, torch.ones_like(x), triangles, side, side).pixel_indices)


@pytest.mark.parametrize("seed", range(8))
def test_rasteriser_matches_brute_force_depth_test(seed):
    rng = np.random.default_rng(seed)
    points, proximities = rng.uniform(-10, 50, (60, 2)), rng.uniform(1, 2, 60)
    rows, columns = np.mgrid[:30, :40] + 0.5
    expected = np.zeros(1200)
    for vertex_indices in np.arange(60).reshape(20, 3):
        matrix = np.vstack([points[vertex_indices].T, np.ones(3)])
        barycentric = np.linalg.solve(matrix, np.stack([columns.ravel(), rows.ravel(), np.ones(1200)]))
        if np.linalg.det(matrix) < 0:
            expected = np.maximum(expected, proximities[vertex_indices] @ barycentric * (barycentric.min(0) >= 0))
    x, y, proximity = (torch.tensor(values, dtype=torch.float32) for values in (*points.T, proximities))
    fragments = rasterise_triangles(x, y, proximity, torch.arange(60).view(20, 3).T, 30, 40)
    actual = np.zeros(1200)
    actual[fragments.pixel_indices] = fragments.interpolate_attributes(proximity[:, None])[:, 0]
    assert actual == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_rasteriser_is_watertight_with_vertices_on_pixel_centres(seed):
    interior_points = np.random.default_rng(seed).integers(0, 128, (300, 2)) / 2
    points = np.vstack([interior_points, [[-9, -9], [80, -9], [-9, 80], [80, 80]]])
    triangles = torch.tensor(Delaunay(points).simplices.T[::-1].copy()).long()
    assert count_covered_pixels(points, triangles, 64) == 64 * 64


@pytest.mark.parametrize("seed", range(8))
def test_rasteriser_is_watertight_with_edges_within_rounding_error_of_pixel_centres(seed):
    """Each edge of a triangle fan passes through a pixel centre, up to the float32 rounding of its vertices."""
    rng = np.random.default_rng(seed)
    fan_centre, pixel_centres = rng.uniform(200, 300, 2), np.unique(rng.integers(0, 512, (400, 2)), axis=0) + 0.5
    offsets = pixel_centres - fan_centre
    offsets = offsets[np.argsort(-np.arctan2(offsets[:, 1], offsets[:, 0]))]
    directions = offsets / np.linalg.norm(offsets, axis=1, keepdims=True)
    outer_points = fan_centre + directions * rng.uniform(900, 4000, (len(directions), 1))
    indices = torch.arange(len(outer_points))
    triangles = torch.stack([torch.full_like(indices, len(outer_points)), indices, indices.roll(-1)])
    assert count_covered_pixels(np.vstack([outer_points, fan_centre]), triangles, 512) == 512 * 512


@pytest.mark.parametrize("seed", range(8))
def test_shadow_length_matches_occluder_height(seed):
    rng = np.random.default_rng(seed)
    azimuth, elevation = rng.uniform(0, 2 * np.pi), rng.uniform(0.5, 0.9)
    heights = torch.zeros(1, 201, 201)
    heights[0, 94:107, 94:107] = 0.04
    direction = [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)]
    visibility = compute_shadow_map(heights, heights, 0.001, direction, 0.005)[0]
    length_texels = 40 / np.tan(elevation)
    for distance_texels, expected in [(0.7 * length_texels, 0), (length_texels + 14, 1), (-20, 1)]:
        row, column = round(100 + distance_texels * np.sin(azimuth)), round(100 - distance_texels * np.cos(azimuth))
        assert visibility[row, column] == pytest.approx(expected, abs=0.05)


def test_penumbra_grows_with_angular_radius():
    heights = torch.zeros(1, 201, 201)
    heights[0, 70:130, 130:150] = 0.05
    hard, soft = (compute_shadow_map(heights, heights, 0.001, [0.8, 0, 0.6], radius) for radius in (0.005, 0.3))
    assert ((soft - 0.5).abs() < 0.4).sum() > 2 * ((hard - 0.5).abs() < 0.4).sum()
