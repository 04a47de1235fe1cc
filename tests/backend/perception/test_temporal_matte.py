"""Which frames `TemporalMatte` segments, and what it propagates to the others. The segmenter is the ground truth."""

import cv2
import numpy as np
import pytest
import torch
from synthetic_footage import FACE_SIZE, compose_frame, draw_hand, load_sprite, open_frames

from l2r.perception import temporal_matte
from l2r.perception.detection.box import Box
from l2r.perception.frame_segmentation import Silhouette
from l2r.perception.head_fit import create_mean_face
from l2r.perception.tracking.track import Track

FRAME_COUNT = 17
HAND_CENTRE = 190, 45


@pytest.fixture
def compute_alphas(monkeypatch):
    """Return the mattes of `frame_indices`, and the indices of the frames that were segmented for them."""

    def compute(frames, masks, frame_indices):
        photos, segmented_indices = [open_frames(frames).read_frame(index) for index in range(len(frames))], []

        def segment_frame(photo, observation, device):
            segmented_indices.append(next(index for index, other in enumerate(photos) if other is photo))
            mask = cv2.resize(masks[segmented_indices[-1]].astype(np.float32), None, fx=4, fy=4) > 0.5
            box = Box.from_image(photo.rgb).crop_to_mask(mask, 16)
            return Silhouette(box, mask[Box(*(4 * edge for edge in box)).slices])

        monkeypatch.setattr(temporal_matte, "segment_frame", segment_frame)
        flags = np.array([mask.any() for mask in masks[: len(frames)]])
        face = create_mean_face(np.array([160, 52]), FACE_SIZE).scale_landmarks(1 / frames[0].shape[1])
        landmarks = np.tile(face.landmarks, (len(frames), 1, 1))
        track = Track(landmarks, np.full((len(frames), 4), np.nan), flags, flags, flags)
        matte = temporal_matte.TemporalMatte(photos.__getitem__, track, torch.device("cpu"))
        return [matte.compute_alpha(index) for index in frame_indices], sorted(segmented_indices)

    return compute


@pytest.fixture
def still_clip(hopper):
    frame, (alpha,) = compose_frame((load_sprite(hopper), 160))
    return [frame] * FRAME_COUNT, [alpha] * FRAME_COUNT


def test_calm_footage_is_segmented_on_keyframes_only(compute_alphas, hopper):
    scenes = [compose_frame((load_sprite(hopper), 140 + index // 2)) for index in range(9)]
    masks = [alpha for _, (alpha,) in scenes]
    (alpha,), segmented_indices = compute_alphas([frame for frame, _ in scenes], masks, [3])
    assert segmented_indices == [0, 8]
    assert np.abs(alpha - masks[3]).sum() < 0.04 * masks[3].sum()


def test_hand_raised_between_keyframes_is_in_its_frame_only(compute_alphas, still_clip):
    frames, masks = still_clip
    frames[3], hand_mask = draw_hand(frames[3], HAND_CENTRE)
    is_new = hand_mask & (masks[3] == 0)
    masks[3] = np.maximum(masks[3], hand_mask)
    alphas, segmented_indices = compute_alphas(frames[:9], masks, [2, 3])
    assert segmented_indices == [0, 3, 8]
    assert alphas[0][is_new].mean() < 0.05 and alphas[1][is_new].mean() > 0.9


def test_frame_beside_absent_keyframe_is_segmented(compute_alphas, still_clip):
    frames, masks = still_clip
    masks[8] = np.zeros_like(masks[8])
    alphas, segmented_indices = compute_alphas(frames[:9], masks, [4, 8])
    assert segmented_indices == [0, 4]
    assert np.abs(alphas[0] - masks[4]).sum() < 0.04 * masks[4].sum() and not alphas[1].any()


def test_object_in_single_keyframe_is_outvoted(compute_alphas, still_clip):
    frames, masks = still_clip
    _, object_mask = draw_hand(frames[8], HAND_CENTRE)
    is_new = object_mask & (masks[8] == 0)
    masks[8] = np.maximum(masks[8], object_mask)
    (alpha,), _ = compute_alphas(frames, masks, [8])
    assert alpha[is_new].mean() < 0.05
