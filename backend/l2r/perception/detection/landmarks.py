"""The 468 landmarks of MediaPipe's face mesh, and the `Face` record that stores them."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ...core.types import Array

# Landmark indices of closed contours. Left and right refer to the image, not to the subject.
LEFT_EYE = [33, 246, 161, 160, 159, 158, 157, 173, 133, 155, 154, 153, 145, 144, 163, 7]
RIGHT_EYE = [263, 466, 388, 387, 386, 385, 384, 398, 362, 382, 381, 380, 374, 373, 390, 249]
LEFT_BROW = [70, 63, 105, 66, 107, 55, 65, 52, 53, 46]
RIGHT_BROW = [300, 293, 334, 296, 336, 285, 295, 282, 283, 276]
LIPS = [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146]
MOUTH = [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308, 324, 318, 402, 317, 14, 87, 178, 88, 95]
OUTLINE = [
    *(10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377),
    *(152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109),
]
# From temple to temple under the eyes, and back above the mouth: an area that hair or a beard seldom covers.
CHEEKS_AND_NOSE = [116, 118, 120, 188, 6, 412, 349, 347, 345, 411, 425, 358, 4, 129, 205, 187]
FOREHEAD, CHIN = 10, 152
LANDMARK_COUNT = 468

FACE_LENGTH_METRES = 0.18  # the typical distance from FOREHEAD to CHIN
_MIN_EYE_LINE_FRONTALITY = 0.2
_SUBPIXEL_BITS = 4
_EPSILON = 1e-12


@dataclass(frozen=True)
class Face:
    """The landmarks of one face in one image."""

    landmarks: Array  # [468, 3] in pixels: x right, y down, z away from the camera

    @property
    def centre(self) -> Array:
        """The centroid (x, y) of the outline, in pixels."""
        centroid: Array = self.landmarks[OUTLINE, :2].mean(0)
        return centroid

    @property
    def size(self) -> float:
        """The face length, from forehead to chin, in pixels."""
        return float(np.linalg.norm(self.landmarks[FOREHEAD] - self.landmarks[CHIN]))

    @property
    def roll_radians(self) -> float:
        """The clockwise angle of the line through the outer eye corners or, from a profile on, of the centre line."""
        if self.frontality < _MIN_EYE_LINE_FRONTALITY:
            angle = compute_segment_angle(self.landmarks[FOREHEAD], self.landmarks[CHIN]) - math.pi / 2
            return math.remainder(angle, math.tau)
        return compute_segment_angle(self.landmarks[LEFT_EYE[0]], self.landmarks[RIGHT_EYE[0]])

    @property
    def frontality(self) -> float:
        """The cosine between the face's normal and the view: 1 from the front, 0 in profile and -1 from behind."""
        right = self.landmarks[RIGHT_EYE[0]] - self.landmarks[LEFT_EYE[0]]
        normal = np.cross(right, self.landmarks[CHIN] - self.landmarks[FOREHEAD])
        return float(normal[2] / (np.linalg.norm(normal) + _EPSILON))

    def contains_point(self, point: Array) -> bool:
        """Return whether `point` (x, y) is within half a face length of the centre."""
        return bool(np.linalg.norm(point - self.centre) < self.size / 2)

    def scale_landmarks(self, factor: float) -> "Face":
        """Return the face in an image that is resized by `factor`."""
        return Face(self.landmarks * factor)

    def rotate_landmarks(self, quarter_turns: int, image_shape: tuple[int, ...]) -> "Face":
        """Return the face after its image, of `image_shape`, is rotated anticlockwise by `quarter_turns`."""
        x, y, z = self.landmarks.T
        height, width = image_shape[:2]
        for _ in range(quarter_turns):
            x, y, height, width = y, width - x, width, height
        return Face(np.column_stack([x, y, z]))

    def draw_mask(self, landmark_indices: list[int], shape: tuple[int, ...]) -> Array:
        """Return a float32 mask [height, width] that is 1 inside the contour through `landmark_indices`."""
        return draw_polygon_mask(self.landmarks[landmark_indices, :2], shape)


def draw_polygon_mask(vertices: Array, shape: tuple[int, ...]) -> Array:
    """Return a float32 mask [height, width] that is 1 inside the polygon `vertices` [count, 2], in pixels."""
    fixed_point = np.rint((vertices - 0.5) * (1 << _SUBPIXEL_BITS)).astype(np.int32)
    return cv2.fillPoly(np.zeros(shape[:2], np.float32), [fixed_point], (1,), shift=_SUBPIXEL_BITS)


def compute_segment_angle(start: Array, end: Array) -> float:
    """Return the clockwise angle in radians from the image's x axis to the segment from `start` to `end`."""
    return math.atan2(end[1] - start[1], end[0] - start[0])


def compute_centre_distance(first: Face, second: Face) -> float:
    """Return the distance between the centres of two faces, in pixels."""
    return float(np.linalg.norm(first.centre - second.centre))


def exclude_face(faces: list[Face], excluded: Face) -> list[Face]:
    """Return the `faces` whose centres are more than half a face length from that of `excluded`."""
    return [face for face in faces if compute_centre_distance(face, excluded) > excluded.size / 2]
