"""Tracking of one person through footage."""

import cv2
import numpy as np
import pytest
import torch
from synthetic_footage import FACE_SIZE, STAGE_SHAPE, compose_frame, load_sprite

from l2r.perception.detection.landmarks import CHIN, FOREHEAD, LANDMARK_COUNT, Face
from l2r.perception.tracking.clip_tracking import track_person
from l2r.perception.tracking.track import Observation, Track

CPU = torch.device("cpu")


def get_face_columns(track):
    return np.array([track.get_face(index, STAGE_SHAPE[1]).centre[0] for index in range(len(track))])


def test_track_follows_fast_motion_and_reversals(hopper):
    columns = [100, 103, 112, 150, 230, 170, 100, 160, 158]
    track = track_person([compose_frame((load_sprite(hopper), x))[0] for x in columns], None, CPU)
    assert track.is_detected.all()
    errors = get_face_columns(track) - columns
    assert np.ptp(errors) < 0.03 * FACE_SIZE


def test_track_stays_on_person_while_another_passes_in_front(hopper, astronaut):
    subject, passer_by = load_sprite(hopper), load_sprite(astronaut)
    passer_columns = [-200, 60, 110, 160, 210, 260]
    track = track_person([compose_frame((subject, 160), (passer_by, x))[0] for x in passer_columns], None, CPU)
    assert track.is_detected.tolist() == [True, True, True, False, True, True]
    assert get_face_columns(track) == pytest.approx(160, abs=0.2 * FACE_SIZE)


def test_track_finds_first_frame_of_returning_person(hopper, monkeypatch):
    monkeypatch.setattr("l2r.perception.tracking.clip_tracking._IMMEDIATE_SEARCH_COUNT", 1)
    is_present = [True] + [False] * 3 + [True] * 3
    frames = [
        compose_frame((load_sprite(hopper), 100 + 20 * index if value else -200))[0]
        for index, value in enumerate(is_present)
    ]
    assert track_person(frames, None, CPU).is_present.tolist() == is_present


def test_track_follows_person_whose_face_is_never_found(hopper):
    rgba, centre = load_sprite(hopper)
    hair_colour = (45, 35, 30, 1)
    hidden = cv2.circle(rgba.copy(), centre.astype(int).tolist(), round(0.55 * FACE_SIZE), hair_colour, cv2.FILLED)
    columns = [120, 128, 150, 146]
    track = track_person([compose_frame(((hidden, centre), x))[0] for x in columns], None, CPU)
    assert track.is_present.all() and not track.has_face.any()
    assert get_face_columns(track) == pytest.approx(columns, abs=0.4 * FACE_SIZE)


@pytest.mark.parametrize("seed", range(4))
def test_smoothing_reduces_noise_and_never_lags(seed):
    rng, frame_count, face_size = np.random.default_rng(seed), 60, 100
    shape = rng.uniform(-40, 40, (LANDMARK_COUNT, 3))
    shape[[FOREHEAD, CHIN]] = (0, -face_size / 2, 0), (0, face_size / 2, 0)
    is_moving = np.arange(frame_count)[:, None, None] >= frame_count // 2
    steps = rng.normal(0, 1, (frame_count, 1, 3)) * rng.choice([2, 10, 50], (frame_count, 1, 1))
    expected = 500 + np.cumsum(steps * is_moving, 0) + shape * (1 + is_moving * rng.normal(0, 0.1, (frame_count, 1, 3)))
    measured = expected + rng.normal(0, 0.3, (frame_count, 1, 3)) + rng.normal(0, 0.3, expected.shape)
    observations = {index: Observation(Face(landmarks), True) for index, landmarks in enumerate(measured)}
    smoothed = Track.from_observations(observations, frame_count, 1000).landmarks * 1000
    assert np.abs(smoothed - measured)[..., :2].max() < 0.02 * face_size
    assert (smoothed - expected)[:25].std() < 0.75 * (measured - expected)[:25].std()
