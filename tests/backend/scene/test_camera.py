import numpy as np
import pytest

import l2r


@pytest.mark.parametrize("seed", range(10))
def test_camera_position_survives_round_trip(seed):
    position = np.random.default_rng(seed).normal(size=3)
    camera = l2r.Camera.at(position)
    assert camera.axes[:, 2] * camera.distance == pytest.approx(position)
    assert camera.axes.T @ camera.axes == pytest.approx(np.eye(3))
    assert np.linalg.det(camera.axes) == pytest.approx(1)
    assert camera.axes[2, 0] == 0


def test_positive_yaw_moves_camera_right_and_positive_pitch_up():
    x, y, z = l2r.Camera.orbit(20, 10).axes[:, 2]
    assert x > 0 > y and z > 0
