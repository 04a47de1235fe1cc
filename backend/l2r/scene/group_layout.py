"""The arrangement of the portraits of one photo in front of one camera.

Every portrait is lifted as if its own camera had been aimed at its head. In a group they keep parallel axes, so that
their image planes are parallel to the photo's, and `Camera.relative_to_photo` maps the group's camera to their own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.types import Array
from .camera import PHOTO_FOCAL_LENGTH, Window

# A head's size gives its depth only roughly: at 10 m, a head that is 10% smaller would be 1 m behind its neighbour.
_MAX_SCALE = 1.25  # a head that differs from the median by less is taken to be beside the others, and scaled
_DEPTH_STEP_METRES = 0.02  # the minimum between two people, so that no two planes coincide


@dataclass(frozen=True, eq=False)
class Placement:
    """The similarity transform, without rotation, from a portrait's space to the group's."""

    position: Array  # [3], metres: the head's centre
    scale: float
    photo_position: Array  # [3]: the photo's camera in the portrait's space


@dataclass(frozen=True)
class GroupLayout:
    """Group space has the axes of portrait space, and its origin amid the heads."""

    window: Window  # the photo's extent on the plane through the origin
    distance: float  # metres from the photo's camera, on -Y, to the origin
    placements: list[Placement]

    @classmethod
    def from_windows(cls, photo_windows: Sequence[Window]) -> Self:
        """Arrange the portraits in whose spaces the photo has these extents. A larger head is nearer."""
        windows = np.array(photo_windows, float)
        sizes = windows[:, 1::2] - windows[:, ::2]
        head_uvs = -windows[:, ::2] / sizes
        life_size_depths = PHOTO_FOCAL_LENGTH * sizes.max(1)
        depths = _estimate_depths(life_size_depths)
        distance, origin_uv = float(np.median(depths)), head_uvs.mean(0)
        size = sizes[0] * distance / life_size_depths[0]
        (left, bottom), (right, top) = (-origin_uv * size).tolist(), ((1 - origin_uv) * size).tolist()
        placements = []
        for head_uv, depth, life_size_depth in zip(head_uvs, depths, life_size_depths, strict=True):
            x, z = (head_uv - origin_uv) * size * depth / distance
            scale = float(depth / life_size_depth)
            placements.append(Placement(np.array([x, depth - distance, z]), scale, -np.array([x, depth, z]) / scale))
        return cls(Window(left, right, bottom, top), distance, placements)


def _estimate_depths(life_size_depths: Array) -> Array:
    """Return distinct depths in the same order, each moved towards the median by up to _MAX_SCALE."""
    depths = np.clip(np.median(life_size_depths), life_size_depths / _MAX_SCALE, life_size_depths * _MAX_SCALE)
    order, steps = np.argsort(life_size_depths, kind="stable"), _DEPTH_STEP_METRES * np.arange(len(depths))
    depths[order] = np.maximum.accumulate(depths[order] - steps) + steps
    return np.asarray(depths)
