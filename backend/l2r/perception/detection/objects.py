"""Detection of people, of things that they wear or hold, and of furniture, with DETR."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import torch

from ...core.types import Array
from ..pretrained import load_detector, normalise_image
from .box import Box

_INPUT_PIXELS = 220_000
_MAX_INPUT_ASPECT = 16
_MIN_SCORE = 0.5
_SUPPRESSION_IOU = 0.7
# COCO's category identifiers.
PERSON_CATEGORY = 1
_FURNITURE_CATEGORIES = (15, 62, 63, 65, 67)  # bench, chair, couch, bed, table
PORTABLE_CATEGORIES = (
    *(16, 17, 18),  # bird, cat, dog
    *(27, 28, 31, 32),  # backpack, umbrella, handbag, tie
    *(34, 37, 39, 40, 43),  # frisbee, ball, bat, glove, racket
    *range(44, 62),  # bottles, cups, cutlery and food
    *(75, 77, 84, 87, 88, 89, 90),  # remote control, phone, book, scissors, toy, hair drier, toothbrush
)


class Detection(NamedTuple):
    """An object's box in the image's pixels, and the probability of its category."""

    box: Box
    score: float


class Detections(NamedTuple):
    """The objects in one image, by descending score."""

    people: list[Detection]
    portable_objects: list[Detection]
    furniture: list[Detection]


def detect_objects(image: Array, device: torch.device) -> Detections:
    """Detect objects in an 8-bit sRGB `image` [height, width, 3]."""
    height, width = image.shape[:2]
    aspect = float(np.clip(width / height, 1 / _MAX_INPUT_ASPECT, _MAX_INPUT_ASPECT))
    shape = round(math.sqrt(_INPUT_PIXELS / aspect)), round(math.sqrt(_INPUT_PIXELS * aspect))
    with torch.inference_mode():
        probabilities, boxes = (
            output.cpu().numpy() for output in load_detector(device)(normalise_image(image, shape, device))
        )
    boxes = np.rint(boxes * [width, height, width, height]).astype(int)
    groups = (PERSON_CATEGORY,), PORTABLE_CATEGORIES, _FURNITURE_CATEGORIES
    return Detections(*(_suppress_duplicates(boxes, probabilities[:, categories].sum(1)) for categories in groups))


def _suppress_duplicates(boxes: Array, scores: Array) -> list[Detection]:
    sizes = boxes[:, 2:] - boxes[:, :2]
    rectangles, scores = np.hstack([boxes[:, :2], sizes]).tolist(), scores * (sizes.min(1) > 0)
    indices = cv2.dnn.NMSBoxes(rectangles, scores.tolist(), _MIN_SCORE, _SUPPRESSION_IOU)
    return [Detection(Box(*boxes[index].tolist()), float(scores[index])) for index in indices]
