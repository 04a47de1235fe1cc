"""The conversion of MediaPipe's landmarks to EG3D's conventions for the crop and the pose."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from l2r.engines.lite2relight.framing import (
    CropFraming,
    estimate_mtcnn_landmarks,
    fit_crop_square,
    select_five_landmarks,
)
from l2r.io.model_files import ensure_models
from l2r.perception.detection.faces import detect_faces, refine_face
from l2r.perception.detection.landmarks import Face
from l2r.perception.head_fit import create_mean_face, fit_head
from l2r.scene.camera import Camera

IMAGE_TO_CAMERA_SIGNS = np.array([1, -1, -1])
# From the midpoint of the mouth corners to that of the four eye corners, in the template's axes.
TEMPLATE_MOUTH_TO_EYES = np.array([0, 0.67135, -0.09042])
# The output of MTCNN, with the weights that EG3D's preprocessing uses, in pixel indices.
MTCNN_LANDMARKS = {
    "astronaut": [(203, 101), (246, 103), (224, 128), (201, 139), (244, 141)],
    "hopper": [(220, 192), (309, 185), (268, 237), (232, 278), (305, 274)],
}


def create_rotated_face(rotation, size_pixels=300):
    points = create_mean_face(np.zeros(2), size_pixels).landmarks * IMAGE_TO_CAMERA_SIGNS
    return Face(rotation.apply(points) * IMAGE_TO_CAMERA_SIGNS + [500, 500, 0])


def test_fit_crop_square_reproduces_authors_sample():
    centre, size = fit_crop_square(np.array([(203, 246), (307, 244), (254, 299), (209, 351), (299, 348)], float))
    assert (700 / size, centre[0], 512 - centre[1]) == pytest.approx((1.8322626, 255.38157, 221.63274), rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_pose_aligns_template_with_detected_eye_and_mouth_corners(seed):
    face = create_rotated_face(Rotation.from_rotvec(np.random.default_rng(seed).uniform(-25, 25, 3), degrees=True))
    framing = CropFraming.from_cutout(SimpleNamespace(face=face, head=fit_head(face, 1000)))
    points = face.landmarks * IMAGE_TO_CAMERA_SIGNS
    mouth_to_eyes = points[[33, 133, 362, 263]].mean(0) - points[[61, 291]].mean(0)
    posed_template = Camera().axes.T @ framing.head_axes @ TEMPLATE_MOUTH_TO_EYES
    assert np.degrees(Rotation.align_vectors(mouth_to_eyes, posed_template)[0].magnitude()) < 0.5


@pytest.mark.parametrize(("roll_degrees", "size_pixels"), [(0, 300), (40, 90), (-55, 900)])
def test_mtcnn_offsets_widen_crop_equally_at_any_roll_and_size(roll_degrees, size_pixels):
    face = create_rotated_face(Rotation.from_euler("z", roll_degrees, degrees=True), size_pixels)
    mediapipe_size = fit_crop_square(select_five_landmarks(face.landmarks[:, :2]))[1]
    assert fit_crop_square(estimate_mtcnn_landmarks(face))[1] / mediapipe_size == pytest.approx(1.015, abs=0.003)


@pytest.mark.parametrize("photo_fixture", MTCNN_LANDMARKS)
def test_estimated_landmarks_are_near_mtcnn_output(photo_fixture, request):
    ensure_models()
    image, expected = np.array(Image.open(request.getfixturevalue(photo_fixture))), MTCNN_LANDMARKS[photo_fixture]
    errors = estimate_mtcnn_landmarks(refine_face(image, detect_faces(image)[0])) - 0.5 - expected
    eye_distance = expected[1][0] - expected[0][0]
    assert np.linalg.norm(errors, axis=1).mean() < 0.03 * eye_distance
