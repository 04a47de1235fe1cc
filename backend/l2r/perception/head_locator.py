"""Estimation of a head's position, scale and rotation from the body, where no face gives them.

Every result is the mean face in that pose. Its landmarks may face away from the camera, or lie outside the image.
"""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from ..core.types import Array
from .detection.box import Box
from .detection.landmarks import FACE_LENGTH_METRES, Face
from .detection.pose import BODY, HEAD, Pose, estimate_poses
from .head_fit import create_mean_face, pose_mean_face

MIN_HEAD_CONFIDENCE = 2.0  # the pose model predicts a head for anything, but seldom with a higher confidence
MIN_RELATIVE_FACE_SIZE = 0.07  # of the square root of the area of a body's box

_MIN_FACE_SIZE = 8  # pixels
_CROP_MARGIN = 0.1  # of the long side of a body's box; the pose model sees nothing beyond, such as a neighbour
# The face lengths for the first crops of the pose model, relative to the square root of the box's area: those of a
# full-length figure, of half a figure and of a bust.
_INITIAL_FACE_SIZES = (0.19, 0.33, 0.55)
_INITIAL_HEAD_DEPTH = 0.8  # face lengths below the top of the box
_POSE_ITERATION_COUNT = 2
# A confidence is the pose's presence logit, less these multiples of the fit's cost and of the mismatch with the box.
_FIT_COST_WEIGHT, _BOX_MISMATCH_WEIGHT = 0.2, 8
_SUFFICIENT_CONFIDENCE = 7  # at which no further crop is tried

# The joints of `HEAD` on the mean head, in metres: x right, y up and z towards the camera in a frontal view.
_HEAD_JOINTS = np.array([
    (0, -0.034, 0.12),
    (0.018, 0, 0.089), (0.032, 0, 0.088), (0.046, 0, 0.083),
    (-0.018, 0, 0.089), (-0.032, 0, 0.088), (-0.046, 0, 0.083),
    (0.073, -0.012, 0.01), (-0.073, -0.012, 0.01),
    (0.026, -0.071, 0.092), (-0.026, -0.071, 0.092),
])  # fmt: skip
_JOINT_SIGMA_METRES = 0.012
_LOG_SCALE_SIGMA = 0.3  # between the scales of a head and of its body
_PITCH_SIGMA_RADIANS, _ROLL_SIGMA_RADIANS = 0.4, 0.25


class HeadEstimate(NamedTuple):
    """The head that a body implies."""

    face: Face
    confidence: float  # a logit


def locate_head_in_box(image: Array, box: Box, hints: Sequence[Face] = ()) -> HeadEstimate:
    """Return the most confident head of the body in `box` of an 8-bit sRGB `image`. `hints` are tried first."""
    crop_box = Box.from_image(image).crop_around_box(box, _CROP_MARGIN * max(box.shape))
    crop, inner_box = image[crop_box.slices], crop_box.localise_box(box)
    seeds = [(hint.centre - crop_box[:2], hint.size) for hint in hints]
    for face_size in np.multiply(_INITIAL_FACE_SIZES, math.sqrt(box.area)):
        x, y = (inner_box.left + inner_box.right) / 2, inner_box.top + _INITIAL_HEAD_DEPTH * face_size
        seeds.append((np.array([x, y]), face_size))

    estimates, min_face_size = [], max(MIN_RELATIVE_FACE_SIZE * math.sqrt(box.area), _MIN_FACE_SIZE)
    for centre, face_size in seeds:
        for pose in estimate_poses(crop, centre, face_size, 0.0, _POSE_ITERATION_COUNT):
            face, fit_cost = _fit_mean_head(pose, min_face_size)
            body_box = pose.compute_body_box(crop.shape)
            mismatch = 1 - _compute_box_iou(body_box, inner_box) if body_box else 1
            confidence = pose.presence_logit - _FIT_COST_WEIGHT * fit_cost - _BOX_MISMATCH_WEIGHT * mismatch
            estimates.append(HeadEstimate(Face(face.landmarks + np.array([*crop_box[:2], 0])), confidence))
        if (best := max(estimates, key=attrgetter("confidence"))).confidence > _SUFFICIENT_CONFIDENCE:
            break
    return best


def locate_head_in_matte(matte: Array) -> Face | None:
    """Return the mean face at the head of the largest silhouette in `matte`, or None if it is empty.

    The head is the topmost inscribed disc whose radius stops growing with its distance from the silhouette's top.
    """
    label_count, labels, stats, _ = cv2.connectedComponentsWithStats((matte > 0.5).astype(np.uint8))
    if label_count < 2:
        return None
    silhouette = labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    distance = cv2.distanceTransform(np.pad(silhouette, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    is_row_occupied, radii = silhouette.any(1), distance.max(1)
    top_row, rows = int(is_row_occupied.argmax()), np.arange(len(radii))
    has_stopped = (rows > top_row + 0.03 * is_row_occupied.sum()) & (radii < 0.75 * (rows - top_row))
    row = int(has_stopped.argmax()) if has_stopped.any() else int(radii.argmax())
    face_size = max(2 * float(radii[row]), MIN_RELATIVE_FACE_SIZE * math.sqrt(silhouette.sum()), _MIN_FACE_SIZE)
    return create_mean_face(np.array([distance[row].argmax(), row], float), face_size)


def _compute_box_iou(first: Box, second: Box) -> float:
    """Return the intersection over union of two boxes."""
    common = first.intersect_box(second)
    return common.area / (first.area + second.area - common.area) if common else 0.0


def _fit_mean_head(pose: Pose, min_face_size: float) -> tuple[Face, float]:
    """Fit a scaled orthographic projection of the mean head to the joints, and return it with the fit's cost.

    The body's scale, from its joints in pixels and in metres, is a prior on the head's.
    """
    joints, world_joints = pose.joints[BODY], pose.world_joints[BODY, :2]
    body_scale = np.linalg.norm(joints - joints.mean(0)) / np.linalg.norm(world_joints - world_joints.mean(0))
    origin = pose.joints[HEAD].mean(0)
    observed = (pose.joints[HEAD] - origin) * (1, -1) / body_scale
    template = _HEAD_JOINTS - _HEAD_JOINTS.mean(0)
    # The image's x is x cos(yaw) + z sin(yaw), which determines the yaw over a full turn.
    cosine, _, sine = np.linalg.lstsq(template, observed[:, 0])[0]
    initial_angles = np.array([np.arctan2(sine, cosine), 0, 0])

    def compute_rotation(parameters: Array) -> Array:
        """The parameters are the change of the yaw, the pitch, the roll and the log of the scale."""
        return np.asarray(Rotation.from_euler("YXZ", initial_angles + parameters[:3]).as_matrix())

    def compute_residuals(parameters: Array) -> Array:
        projected = template @ compute_rotation(parameters)[:2].T
        errors = (projected - observed / np.exp(parameters[3])).ravel() / _JOINT_SIGMA_METRES
        return np.append(errors, parameters[1:] / (_PITCH_SIGMA_RADIANS, _ROLL_SIGMA_RADIANS, _LOG_SCALE_SIGMA))

    fit = least_squares(compute_residuals, np.zeros(4), method="lm")
    rotation = compute_rotation(fit.x)
    pixels_per_metre = max(float(body_scale * np.exp(fit.x[3])), min_face_size / FACE_LENGTH_METRES)
    head_centre = origin - (rotation @ _HEAD_JOINTS.mean(0))[:2] * (1, -1) * pixels_per_metre
    return pose_mean_face(head_centre, pixels_per_metre, rotation), float(fit.cost)
