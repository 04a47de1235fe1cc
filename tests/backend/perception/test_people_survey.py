"""Everyone is listed once, with their own face or with the head that their body implies."""

import math

import numpy as np
import pytest
import skimage
import torch
from scipy.spatial.transform import Rotation

from l2r.io.photo import read_photo
from l2r.perception import head_locator
from l2r.perception.cutout import select_person
from l2r.perception.detection.box import Box
from l2r.perception.detection.faces import detect_faces, is_face_reliable
from l2r.perception.detection.pose import Pose
from l2r.perception.face_matching import match_faces
from l2r.perception.head_fit import create_mean_face, fit_mean_face, pose_mean_face
from l2r.perception.people import Person, Survey, _order_people, select_prominent_person, survey_image
from l2r.perception.small_faces import recover_small_faces

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def image():
    return skimage.data.astronaut()


@pytest.fixture(scope="module")
def face(image):
    return detect_faces(image)[0]


def create_person(height, face_size, face_index):
    return Person(Box(0, 0, height // 3, height), create_mean_face(np.zeros(2), face_size), face_index >= 0, face_index)


def test_false_face_is_rejected_and_real_face_keeps_its_index(image, face):
    false_face = create_mean_face(np.array([150.0, 350.0]), 1.3 * face.size)
    assert is_face_reliable(image, face)
    assert not is_face_reliable(image, false_face)
    people = survey_image(image, [false_face, face], CPU).people
    assert len(people) == 1
    assert np.allclose(people[select_person(people, 1)].face.landmarks, face.landmarks)


def test_body_gives_position_and_scale_of_head(image, face):
    head, confidence = head_locator.locate_head_in_box(image, Box(20, 15, 365, 512))
    assert confidence > head_locator.MIN_HEAD_CONFIDENCE
    assert np.linalg.norm(head.centre - face.centre) < 0.2 * face.size
    assert head.size == pytest.approx(face.size, rel=0.25)
    assert head.frontality > 0.9


def test_face_is_not_matched_with_body_that_has_another_head(image, face):
    badge_face = create_mean_face(np.array([170.0, 350.0]), 70)
    assert match_faces(image, [badge_face], [Box(20, 15, 365, 512)]) == {}
    assert match_faces(image, [badge_face, face], [Box(20, 15, 365, 512)]) == {1: 0}


@pytest.mark.parametrize("yaw_degrees", [0, 50, 90, 135, 180, -100, -160])
def test_head_fit_recovers_yaw_over_full_turn(yaw_degrees):
    rotation = Rotation.from_euler("YXZ", [yaw_degrees, 8, -5], degrees=True)
    world_joints = np.random.default_rng(0).normal(0, 0.3, (39, 3))
    world_joints[:11] = rotation.apply(head_locator._HEAD_JOINTS) * (1, -1, -1)
    head, _ = head_locator._fit_mean_head(Pose(world_joints[:, :2] * 400 + 250, world_joints, 9, None, None, None), 8)
    fitted_rotation, pixels_per_metre = fit_mean_face(head)
    assert math.degrees((Rotation.from_matrix(fitted_rotation) * rotation.inv()).magnitude()) < 5
    assert pixels_per_metre == pytest.approx(400, rel=0.02)
    assert np.linalg.norm(head.centre - pose_mean_face(np.full(2, 250), 400, rotation.as_matrix()).centre) < 3
    assert head.frontality == pytest.approx(math.cos(math.radians(yaw_degrees)), abs=0.1)
    assert abs(head.roll_radians) < 0.4


@pytest.mark.parametrize("seed", range(20))
def test_every_detected_face_is_selected_by_its_index(seed):
    rng = np.random.default_rng(seed)
    face_indices = np.flatnonzero(rng.random(6) < 0.6).tolist()
    unordered = [create_person(int(rng.integers(50, 500)), 20, index) for index in [*face_indices, *[-1] * (seed % 3)]]
    people = _order_people(unordered)
    assert sorted(map(id, people)) == sorted(map(id, unordered))
    assert [people[select_person(people, index)].face_index for index in face_indices] == face_indices


def test_default_person_has_largest_face_unless_faceless_one_is_far_larger():
    assert select_prominent_person([create_person(300, 40, 0), create_person(400, 45, -1)]) == 0
    assert select_prominent_person([create_person(150, 20, 0), create_person(400, 45, -1)]) == 1


def test_small_face_is_recovered_at_full_resolution(image, face):
    person = Person(Box(20, 15, 365, 512), create_mean_face(face.centre + 12, 0.85 * face.size), False)
    (recovered,) = recover_small_faces(Survey([person], [], []), read_photo(image), 10).people
    assert recovered.has_face
    assert np.abs(recovered.face.landmarks - face.landmarks)[:, :2].mean() < 0.03 * face.size
