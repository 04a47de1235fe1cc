"""The assignment of detected faces to detected bodies."""

import math
from functools import cache, partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..core.types import Array
from .detection.box import Box
from .detection.landmarks import Face
from .head_locator import MIN_HEAD_CONFIDENCE, MIN_RELATIVE_FACE_SIZE, locate_head_in_box

_MIN_FACE_OVERLAP = 0.6  # the fraction of a face's box that lies in its body's box
_MAX_HEAD_DEPTH = 1.5  # face lengths from the top of a box to the face's centre, unless the arms are raised
_HEIGHT_COST_WEIGHT, _HEAD_COST_WEIGHT = 2, 2
_UNMATCHED_COST = 1e6


def match_faces(image: Array, faces: list[Face], body_boxes: list[Box]) -> dict[int, int]:
    """Return the index of the body for the index of every face that has one, by minimum-cost assignment.

    Where the boxes alone are ambiguous, the pose model locates the head of each body.
    """
    locate_head = cache(partial(locate_head_in_box, image))
    costs = np.full((len(faces), len(body_boxes)), _UNMATCHED_COST)
    for face_index, face in enumerate(faces):
        face_box = Box.from_image(image).crop_to_face(face)
        boxes = {
            index: box
            for index, box in enumerate(body_boxes)
            if face_box.compute_overlap(box) > _MIN_FACE_OVERLAP and _is_large_enough(face, box)
        }
        is_ambiguous = sum(is_at_head_of_box(face, box) for box in boxes.values()) != 1
        for body_index, box in boxes.items():
            agreement = 0  # of the body's head with the face, from -1 to 1
            if is_ambiguous and (estimate := locate_head(box)).confidence > MIN_HEAD_CONFIDENCE:
                agreement = 1 if is_same_head(face, estimate.face) else -1
            if is_at_head_of_box(face, box) or (is_ambiguous and agreement >= 0):
                height_cost = abs(face.centre[1] - face.size - box.top) / box.shape[0]
                side_cost = abs(face.centre[0] - (box.left + box.right) / 2) / box.shape[1]
                position_cost = _HEIGHT_COST_WEIGHT * height_cost + side_cost
                costs[face_index, body_index] = position_cost - _HEAD_COST_WEIGHT * agreement - math.log(face.size)
    pairs = zip(*(indices.tolist() for indices in linear_sum_assignment(costs)), strict=True)
    return {
        face_index: body_index for face_index, body_index in pairs if costs[face_index, body_index] < _UNMATCHED_COST
    }


def is_at_head_of_box(face: Face, box: Box) -> bool:
    """Return whether `face` has the position and the size of the head of an upright body in `box`."""
    is_at_top = box.contains_point(face.centre) and face.centre[1] - box.top < _MAX_HEAD_DEPTH * face.size
    return bool(is_at_top and _is_large_enough(face, box))


def is_same_head(first: Face, second: Face) -> bool:
    """Return whether either face contains the centre of the other."""
    return first.contains_point(second.centre) or second.contains_point(first.centre)


def _is_large_enough(face: Face, box: Box) -> bool:
    return face.size > MIN_RELATIVE_FACE_SIZE * math.sqrt(box.area)
