"""Using the bilateral symmetry of the head."""

import cv2
import numpy as np
import pytest
import torch
from portrait_measurements import WHITE_LIGHT

import l2r
from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.perception.detection.landmarks import Face
from l2r.perception.head_fit import create_mean_face, fit_head, load_head_model
from l2r.reconstruction.geometry.symmetry import compute_mirror_offsets

SYMMETRIC_LANDMARKS = [[33, 61, 234], [263, 291, 454]]


@pytest.mark.parametrize("seed", range(4))
def test_mirror_offsets_map_landmarks_to_their_counterparts_in_any_pose(seed):
    rotation = cv2.Rodrigues(np.random.default_rng(seed).uniform(-0.4, 0.4, 3))[0]
    head = fit_head(Face(create_mean_face(np.zeros(2), 200).landmarks @ rotation + [500, 500, 0]), 1000)
    left, right = load_head_model().interpolate_landmarks(head.vertices)[torch.tensor(SYMMETRIC_LANDMARKS)]
    projected_left, expected = (points[:, :2] / (1 - points[:, 2:] / head.distance) for points in (left, right))
    actual = projected_left + compute_mirror_offsets(left.T[:, None], head)[:, 0].T
    assert actual.numpy() == pytest.approx(expected.numpy(), abs=0.006)


def test_occluded_side_of_head_takes_texture_of_visible_side(portrait):
    frame = portrait.render(WHITE_LIGHT, l2r.Camera(25, window=l2r.Window(-0.2, 0.2, -0.25, 0.15), size=(400, 400)))
    marked_photo, unmarked_photo = frame.rgba[..., :3].copy(), frame.rgba[..., :3]
    marked_photo[150:185, 212:235] *= [0.1, 1, 0.1]
    camera = l2r.Camera(-45, window=l2r.Window(-0.2, 0, -0.1, 0.05), size=(200, 150))

    def count_green_pixels(photo):
        rgba = l2r.lift(linear_to_srgb_bytes(photo), "mesh", mask=frame.alpha).render(WHITE_LIGHT, camera).rgba
        return ((rgba[..., 1] > 1.3 * rgba[..., 0]) * rgba[..., 3]).sum()

    assert count_green_pixels(marked_photo) > 60 + 3 * count_green_pixels(unmarked_photo)
