"""The silhouette of a tracked person in one frame of footage, segmented as in a photo."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ..core.types import Array
from ..io.photo import Photo
from ..io.result_cache import bypass_cache
from .detection.box import Box
from .detection.landmarks import compute_centre_distance
from .detection.pose import estimate_body_box
from .group import PhotoGroup
from .people import Person
from .tracking.track import Observation

_MAX_HEAD_DISTANCE = 0.6  # face lengths between a tracked head and a detected one of the same person
_MIN_BOX_IOU = 0.5  # between a tracked box and a detected one of the same person


class Silhouette(NamedTuple):
    """A person's coarse mask in a frame."""

    box: Box
    mask: Array  # boolean; spans `box` at the segmenter's resolution, with square pixels


def segment_frame(photo: Photo, observation: Observation, device: torch.device) -> Silhouette:
    """Segment the person of `observation`, with everyone else in `photo` as a rival for the pixels."""
    with bypass_cache():
        group, (face, is_detected, box) = PhotoGroup(photo, device), observation
        turns, frame_box, survey = group.quarter_turns, Box.from_image(group.photo.rgb), group.survey
        face = face.rotate_landmarks(turns, photo.rgb.shape)
        box = _find_body_box(group, Observation(face, is_detected, box and _rotate_box(box, turns, photo.rgb.shape)))
        person = Person(box, face, is_detected)
        people = [person, *(other for other in survey.people if other.box != box)]
        foreign_boxes = [other for other in survey.foreign_boxes if other != box]
        region, mask = group.compute_mask(person, replace(survey, people=people, foreign_boxes=foreign_boxes))
    return Silhouette(_rotate_box(region, -turns % 4, frame_box.shape), np.rot90(mask, -turns).copy())


def _find_body_box(group: PhotoGroup, observation: Observation) -> Box:
    """Return the detected box that matches `observation`, or else an estimate."""
    face, frame_box = observation.face, Box.from_image(group.photo.rgb)
    expected_box = observation.box and frame_box.intersect_box(observation.box)
    if not expected_box:
        nearest = min(group.people, key=lambda person: compute_centre_distance(face, person.face), default=None)
        if nearest and compute_centre_distance(face, nearest.face) < _MAX_HEAD_DISTANCE * face.size:
            return nearest.box
        preview_box = estimate_body_box(group.preview, face.scale_landmarks(1 / group.preview_scale))
        expected_box = frame_box.map_box(preview_box, group.preview.shape)
    boxes = [*(person.box for person in group.people), *group.survey.foreign_boxes]
    best_box = max(boxes, key=expected_box.compute_iou, default=expected_box)
    return best_box if expected_box.compute_iou(best_box) > _MIN_BOX_IOU else expected_box


def _rotate_box(box: Box, quarter_turns: int, image_shape: tuple[int, ...]) -> Box:
    """Return `box` after its image, of `image_shape`, is rotated anticlockwise by `quarter_turns`."""
    height, width = image_shape[:2]
    for _ in range(quarter_turns):
        box, height, width = Box(box.top, width - box.right, box.bottom, width - box.left), width, height
    return box
