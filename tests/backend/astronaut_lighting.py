"""Lights and measurements that the tests of reference lighting and of the ot3 engine have in common."""

from functools import cache

import numpy as np

import l2r

# Regions of the `astronaut` photo, with its RGB channels.
FACE_REGION = np.s_[90:160, 195:255, :3]
LEFT_CHEEK_REGION = np.s_[118:138, 188:204, :3]
RIGHT_CHEEK_REGION = np.s_[118:138, 246:262, :3]

LEFT, RIGHT = -1, 1


@cache
def lift_with_ot3(photo_path):
    """Lift the photo once per test run."""
    return l2r.lift(photo_path, "ot3", device="cpu")


def create_side_lights(make_sun_map):
    """Return suns at the front `LEFT` and the front `RIGHT`, under a dim sky."""
    return {side: l2r.Light.from_array(make_sun_map((side, -0.8, 0.4)) + 0.05) for side in (LEFT, RIGHT)}


def measure_cheek_log_ratio(frame):
    """Return the logarithm of the left cheek's brightness over the right cheek's."""
    return float(np.log(frame.rgba[LEFT_CHEEK_REGION].mean() / frame.rgba[RIGHT_CHEEK_REGION].mean()))
