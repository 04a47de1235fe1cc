"""The user's matte corrections, read from the canvas: a grey copy of the photo that is painted green and red."""

import zlib
from typing import Any

from ..datablocks.images import read_flat_pixels
from ..utils.lazy_numpy import np

_STROKE_THRESHOLD = 0.4  # on green minus red, which is 0 on the unpainted canvas
_REMOVE_LABEL = 2


class MatteStrokes:
    """`labels` is uint8 [height, width], top row first: 0 unpainted, 1 keep, 2 remove. `key` is None if all are 0."""

    def __init__(self, canvas: Any) -> None:
        width, height = canvas.size
        pixels = read_flat_pixels(canvas).reshape(height, width, canvas.channels)[::-1]
        green_minus_red = pixels[..., 1] - pixels[..., 0]
        keep_mask, remove_mask = green_minus_red > _STROKE_THRESHOLD, green_minus_red < -_STROKE_THRESHOLD
        self.labels = keep_mask + _REMOVE_LABEL * remove_mask.astype(np.uint8)
        self.key = zlib.crc32(np.ascontiguousarray(self.labels).data) if self.labels.any() else None
