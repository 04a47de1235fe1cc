import numpy as np
import pytest

from l2r.perception.detection.box import Box
from l2r.perception.matting.matte import Matte, partition_mattes

PHOTO_BOX = Box(0, 0, 400, 300)


def create_matte(alpha):
    box = PHOTO_BOX.crop_to_mask(alpha > 0, 12)
    return Matte(box, alpha[box.slices].astype(np.float32))


def partition_alphas(alphas):
    mattes = [create_matte(alpha) for alpha in alphas]
    return np.array([partition_mattes(mattes, index).crop_alpha(PHOTO_BOX) for index in range(len(mattes))])


@pytest.mark.parametrize("seed", range(8))
def test_partition_shares_no_pixel_and_loses_no_coverage(seed):
    rng, (rows, columns) = np.random.default_rng(seed), np.ogrid[:300, :400]
    discs = rng.uniform((0, 0, 30), (400, 300, 130), (5, 3))
    alphas = np.array([((radius - np.hypot(columns - x, rows - y)) / 3).clip(0, 1) for x, y, radius in discs])
    parts = partition_alphas(alphas)
    assert (parts > 0).sum(0).max() == 1
    assert (parts.sum(0) >= np.minimum(alphas.sum(0), 1) - 1e-6).all()
    is_alone = (alphas == 1) & (alphas.sum(0) == 1)
    assert (parts[is_alone] == 1).all()


def test_partition_closes_a_crack_but_not_a_gap():
    left, near, far = np.zeros((3, 300, 400))
    left[:, :200], near[:, 203:], far[:, 210:] = 1, 1, 1
    assert partition_alphas([left, near]).sum(0).min() == 1
    assert np.array_equal(partition_alphas([left, far]), [left, far])
