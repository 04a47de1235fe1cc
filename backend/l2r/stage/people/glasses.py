"""The frame of a pair of glasses, without lenses. Lengths are metres."""

import numpy as np

from ...core.types import Array
from .body import Body
from .clothes import draw_dye_colour
from .meshes import ColouredMesh, normalise_vectors, triangulate_grids

# The frame is fitted to the foremost vertex of the nose bridge and the outermost vertex of the temples.
_NOSE_MAX_X, _NOSE_MAX_Z, _NOSE_CLEARANCE = 0.05, 0.006, 0.004
_TEMPLE_Z, _TEMPLE_HALF_HEIGHT, _TEMPLE_MAX_Y, _TEMPLE_CLEARANCE = 0.01, 0.01, -0.015, 0.003

_RIM_OFFSET_X, _RIM_OFFSET_Z = 0.002, -0.002  # from the eye's centre
_RIM_HALF_HEIGHT_RANGE = 0.014, 0.021
_RIM_EXPONENT_RANGE = 0.5, 1  # of the superellipse; 1 is an ellipse
_RIM_POINT_COUNT = 41
_BRIDGE_HALF_WIDTH, _BRIDGE_BEND_X = 0.008, 0.004
_BRIDGE_Z = 0.006, 0.005, 0.003  # centre, bend, rim
_ARM_Z = 0.005, 0.006, 0.008  # rim, hinge, ear
_HINGE_SETBACK, _ARM_FLARE, _ARM_END_Y = 0.008, 0.003, 0.01

_TUBE_RADIUS_RANGE = 0.0009, 0.0025
_TUBE_SEGMENT_COUNT = 8
_TUBE_REFERENCE_AXIS = 0.3, 0.8, 0.5  # parallel to no part of the frame
_ROUGHNESS = 0.3


def build_glasses(rng: np.random.Generator, body: Body) -> list[ColouredMesh]:
    """Build the rims, arms and bridge as tubes."""
    x, y, z = body.vertices.T
    front_y = y[(np.abs(x) < _NOSE_MAX_X) & (np.abs(z) < _NOSE_MAX_Z)].min() - _NOSE_CLEARANCE
    is_temple = (np.abs(z - _TEMPLE_Z) < _TEMPLE_HALF_HEIGHT) & (y < _TEMPLE_MAX_Y)
    temple_x = np.abs(x[is_temple]).max() + _TEMPLE_CLEARANCE
    rim_x = abs(body.eye_centres[0, 0]) + _RIM_OFFSET_X
    half_width, half_height = rim_x - _BRIDGE_HALF_WIDTH, rng.uniform(*_RIM_HALF_HEIGHT_RANGE)
    exponent = rng.uniform(*_RIM_EXPONENT_RANGE)
    angles = np.linspace(0, 2 * np.pi, _RIM_POINT_COUNT)
    unit_x, unit_z = (np.sign(values) * np.abs(values) ** exponent for values in (np.cos(angles), np.sin(angles)))

    rim = np.column_stack(
        [rim_x + half_width * unit_x, np.full(_RIM_POINT_COUNT, front_y), half_height * unit_z + _RIM_OFFSET_Z]
    )
    arm = np.column_stack(
        [[rim_x + half_width, temple_x, temple_x + _ARM_FLARE], [front_y, front_y + _HINGE_SETBACK, _ARM_END_Y], _ARM_Z]
    )
    bridge = np.column_stack([[0, _BRIDGE_BEND_X, rim_x - half_width], np.full(3, front_y), _BRIDGE_Z])
    radius = rng.uniform(*_TUBE_RADIUS_RANGE)
    colour = draw_dye_colour(rng) * rng.random() ** 2
    return [_build_tube(path * [sign, 1, 1], radius, colour) for path in (rim, arm, bridge) for sign in (1, -1)]


def _build_tube(path: Array, radius: float, colour: Array) -> ColouredMesh:
    """Sweep a circle along the polyline `path` [point_count, 3]."""
    tangents = normalise_vectors(np.gradient(path, axis=0))
    normals = normalise_vectors(np.cross(tangents, _TUBE_REFERENCE_AXIS))
    angles = np.linspace(0, 2 * np.pi, _TUBE_SEGMENT_COUNT + 1)[:, None]
    rings = normals[:, None] * np.cos(angles) + np.cross(tangents, normals)[:, None] * np.sin(angles)
    return triangulate_grids((path[:, None] + radius * rings)[None], colour, _ROUGHNESS)
