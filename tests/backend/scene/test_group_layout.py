"""The placement of a group's portraits, and the mapping of its camera to theirs."""

import math

import numpy as np
import pytest

from l2r.scene.camera import Camera, Window
from l2r.scene.group_layout import GroupLayout


def create_window(head_uv, width_metres):
    (u, v), height_metres = head_uv, width_metres * 2 / 3
    return Window(-u * width_metres, (1 - u) * width_metres, -v * height_metres, (1 - v) * height_metres)


@pytest.mark.parametrize("seed", range(20))
def test_every_window_projects_onto_the_photo_at_a_distinct_depth(seed):
    rng = np.random.default_rng(seed)
    widths = rng.uniform(0.3, 6) * rng.choice([1, 1, 1.1, 1.5, 4], rng.integers(1, 17))
    windows = [create_window(rng.random(2), width) for width in widths]
    layout = GroupLayout.from_windows(windows)
    camera_position = np.array([0, -layout.distance, 0])
    for window, placement in zip(windows, layout.placements, strict=True):
        corners = np.reshape(window, (2, 2)).T * placement.scale + placement.position[::2]
        projected = corners * layout.distance / (layout.distance + placement.position[1])
        assert projected.T.ravel() == pytest.approx(layout.window)
        assert placement.photo_position * placement.scale + placement.position == pytest.approx(camera_position)
    depths = np.array([placement.position[1] for placement in layout.placements])
    assert (np.diff(depths[np.lexsort([depths, widths])]) > 0.019).all()


def test_similar_heads_stand_side_by_side_and_a_small_one_behind():
    adult, other_adult, child, passer_by = GroupLayout.from_windows(
        [create_window((0.5, 0.8), width) for width in (4, 4.2, 4.8, 16)]
    ).placements
    assert np.ptp([adult.position[1], other_adult.position[1], child.position[1]]) < 0.05
    assert child.scale < other_adult.scale < adult.scale
    assert passer_by.position[1] > 15 and 0.75 < passer_by.scale <= 1


def test_photo_position_maps_to_the_portraits_own_camera():
    photo_position = (1.5, -9, -0.4)
    camera = Camera.at(photo_position).relative_to_photo(photo_position, 3)
    assert (camera.yaw, camera.pitch, camera.distance) == pytest.approx((0, 0, 3))
    moved = Camera.at((3, -4, -0.4)).relative_to_photo(photo_position, 3)
    assert moved.yaw == pytest.approx(math.degrees(math.atan2(3, 4) - math.atan2(1.5, 9))) and moved.distance < 3
    assert Camera.at((0, -1, 0), orthographic=True).relative_to_photo((0, -0.5, 0), 0.7).distance == math.inf
