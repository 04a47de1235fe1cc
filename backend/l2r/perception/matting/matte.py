"""The `Matte` record, and the division of pixels between the mattes of people who touch."""

from typing import NamedTuple

import numpy as np

from ...core.types import Array
from ...imaging.filters import compute_signed_distance
from ..detection.box import Box

_SEAM_WIDTH = 0.02  # of a matte's long side: a narrower gap between two mattes is closed
_SEAM_SOFTNESS = 0.15  # the fraction of that width over which the closing fades out
_DEPTH_WEIGHT = 0.01  # breaks a tie in favour of the matte that a pixel is deepest in, or nearest to


class Matte(NamedTuple):
    """Alpha at the photo's resolution, which is zero outside `box`."""

    box: Box
    alpha: Array  # float32, of `box.shape`

    def crop_alpha(self, box: Box) -> Array:
        """Return the alpha over `box`, which may be anywhere in the photo."""
        alpha = np.zeros(box.shape, np.float32)
        if common := self.box.intersect_box(box):
            alpha[box.localise_box(common).slices] = self.alpha[self.box.localise_box(common).slices]
        return alpha


def partition_mattes(mattes: list[Matte], index: int) -> Matte:
    """Return `mattes[index]` when every pixel goes to one matte only, with the coverage of all of them.

    A pixel's owner does not depend on `index`, provided that `mattes` has all that overlap, in one order.
    """
    box = mattes[index].box
    touching = [matte for matte in mattes if matte.box.intersect_box(box)]
    if len(touching) == 1:
        return mattes[index]
    total, total_proximity, best_score = np.zeros((3, *box.shape), np.float32)
    is_owned = np.zeros(box.shape, bool)
    for matte in touching:
        distance = compute_signed_distance(matte.alpha > 0.5) / max(_SEAM_WIDTH * max(matte.box.shape), 1)
        depth = Matte(matte.box, 1 + distance.clip(-1, 1)).crop_alpha(box)  # 0 far outside, 1 on the outline
        alpha = matte.crop_alpha(box)
        score = np.minimum(alpha, 0.5) + _DEPTH_WEIGHT * depth
        is_owned = np.where(score > best_score, matte is mattes[index], is_owned)
        best_score = np.maximum(best_score, score)
        total += alpha
        total_proximity += np.minimum(depth, 1)
    seam = (total_proximity - 1) / _SEAM_SOFTNESS  # positive only between two outlines
    return Matte(box, np.maximum(total, seam).clip(0, 1) * is_owned)
