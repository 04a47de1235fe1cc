"""Closing the seam between the planes of two group members.

Blender filters each plane's alpha on its own and composites them with the over operator, so a quarter of the
background would show along the line where two mattes meet. One image therefore underlaps the other by a pixel.
"""

from itertools import product

import numpy as np

from ..core.types import Array
from ..scene.camera import Camera, Window
from ..scene.frame import Frame

_MAX_VIEW_ANGLE_DEGREES = 2  # from the photo's camera; in other views the outlines do not meet
_SEAM_RADIUS_PIXELS = 3


def underlap_seams(frame: Frame, camera: Camera, photo_window: Window, seam_points: Array | None) -> Frame:
    """Dilate `frame` by one pixel around `seam_points` [count, 2], in 0..1 from the top left of `photo_window`."""
    if seam_points is None or max(abs(camera.yaw), abs(camera.pitch)) > _MAX_VIEW_ANGLE_DEGREES:
        return frame
    window, shape = camera.window or photo_window, np.array(frame.alpha.shape)
    columns = (photo_window.left + seam_points[:, 0] * photo_window.width - window.left) / window.width * shape[1]
    rows = (window.top - photo_window.top + seam_points[:, 1] * photo_window.height) / window.height * shape[0]
    seam_pixels = np.floor(np.column_stack([rows, columns])).astype(int)
    targets = np.unique(_list_neighbours(seam_pixels, _SEAM_RADIUS_PIXELS, shape).reshape(-1, 2), axis=0)
    candidates = _list_neighbours(targets, 1, shape)
    sources = candidates[np.arange(len(targets)), frame.alpha[candidates[..., 0], candidates[..., 1]].argmax(1)]
    return frame.copy_pixels(sources, targets)


def _list_neighbours(pixels: Array, radius: int, shape: Array) -> Array:
    """Return [count, neighbour_count, 2] for (row, column) `pixels` [count, 2]: the pixel itself, then by distance."""
    offsets = np.array(list(product(range(-radius, radius + 1), repeat=2)))
    offsets = offsets[np.argsort((offsets**2).sum(1), kind="stable")]
    return np.asarray((pixels[:, None] + offsets).clip(0, shape - 1))
