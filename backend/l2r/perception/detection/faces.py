"""Face detection (BlazeFace) and landmark regression (MediaPipe's face mesh) in 8-bit sRGB images."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from operator import attrgetter, itemgetter

import cv2
import numpy as np

from ...core.types import Array
from .landmarks import Face, compute_segment_angle
from .litert import run_model
from .region import RotatedRegion, compute_rotation_matrix

_MIN_DETECTION_LOGIT = 0.0
_SUPPRESSION_IOU = 0.3
_MIN_PRESENCE_LOGIT = 3.0
_RELIABLE_PRESENCE_LOGIT = 10.0  # hands, ears and patterns reach lower values, as do profiles and blurred faces
_CONFIDENT_PRESENCE_LOGIT = 14.0

_PADDED_SEARCH_SCALE = 1.6  # of the image's long side
_COARSE_TILES_PER_SIDE = 2
_FINE_TILES_PER_SIDE = 5
_HEAD_REGION_SIZE = 3.5  # face lengths

_LANDMARK_INPUT_SIZE = 192  # pixels
_CROP_SCALE = 1.5  # of the face's bounding square
_MAX_ALIGNMENT_ITERATIONS = 3
_ROLL_TOLERANCE_RADIANS = 0.1
# The scale, and the rotation in radians, of the crops that `refine_face` averages.
_CROP_JITTERS = ((1, 0), (0.94, 0.06), (0.94, -0.06), (1.06, 0.06), (1.06, -0.06))
_THUMBNAIL_SIZE = 96  # pixels


@dataclass(frozen=True)
class _Detector:
    model_name: str
    input_size: int  # pixels
    anchors: Array  # [count, 2], from 0 to 1


def _generate_anchors(grid_size: int, anchors_per_location: int) -> Array:
    rows, columns = np.mgrid[:grid_size, :grid_size]
    centres = (np.stack([columns, rows], -1).reshape(-1, 2) + 0.5) / grid_size
    return np.repeat(centres, anchors_per_location, axis=0)


_DETECTORS = (
    _Detector("face_detection_short_range", 128, np.vstack([_generate_anchors(16, 2), _generate_anchors(8, 6)])),
    _Detector("face_detection_full_range_sparse", 192, _generate_anchors(48, 1)),
)


def detect_faces(image: Array) -> list[Face]:
    """Return the faces in `image` [height, width, 3], largest first.

    Rotated regions and fine tiles are searched only if the upright search detects nothing.
    """
    height, width = image.shape[:2]
    long_side = max(height, width)
    full_region = RotatedRegion(np.array([width, height]) / 2, long_side)
    padded_region = replace(full_region, side_length=_PADDED_SEARCH_SCALE * long_side)
    coarse_tiles = _generate_tiles(width, height, long_side / _COARSE_TILES_PER_SIDE)
    faces = _search_regions(image, [full_region, padded_region, *coarse_tiles])
    if not faces:
        inverted_tiles = [replace(tile, angle_radians=math.pi) for tile in coarse_tiles]
        fine_tiles = _generate_tiles(width, height, long_side / _FINE_TILES_PER_SIDE)
        faces = _search_regions(image, [*_generate_quarter_turns(full_region), *inverted_tiles, *fine_tiles])
    return sorted(faces, key=attrgetter("size"), reverse=True)


def detect_faces_near(image: Array, head: Face) -> list[Face]:
    """Return the faces around the estimate of a `head`, largest first, however small they are in `image`."""
    faces = _search_regions(image, [RotatedRegion(head.centre, _HEAD_REGION_SIZE * head.size, head.roll_radians)])
    return sorted(faces, key=attrgetter("size"), reverse=True)


def is_face_reliable(image: Array, face: Face) -> bool:
    """Return whether the landmark model is so sure of `face` that it needs no confirmation by a body."""
    return _predict_landmarks(image, _compute_face_region(face))[1] > _RELIABLE_PRESENCE_LOGIT


def follow_face(image: Array, previous_face: Face) -> Face | None:
    """Return the face near `previous_face`, which is from the preceding frame, or None if it is absent."""
    coarse_face, _ = _predict_landmarks(image, _compute_face_region(previous_face))
    face, presence_logit = _predict_landmarks(image, _compute_face_region(coarse_face))
    return refine_face(image, face) if presence_logit > _MIN_PRESENCE_LOGIT else None


def refine_face(image: Array, face: Face) -> Face:
    """Reduce landmark noise by averaging the predictions for jittered crops (test-time augmentation)."""
    region = _compute_face_region(face)
    jittered_regions = [
        RotatedRegion(region.centre, region.side_length * scale, region.angle_radians + rotation_radians)
        for scale, rotation_radians in _CROP_JITTERS
    ]
    return Face(np.mean([_predict_landmarks(image, jittered)[0].landmarks for jittered in jittered_regions], axis=0))


def crop_thumbnails(image: Array, faces: list[Face]) -> Array:
    """Return upright crops of `faces` as uint8 [count, size, size, 3]."""
    crops = [_compute_face_region(face).crop_image(image, _THUMBNAIL_SIZE, cv2.BORDER_REPLICATE) for face in faces]
    return np.array(crops, np.uint8).reshape(-1, _THUMBNAIL_SIZE, _THUMBNAIL_SIZE, 3)


def _generate_tiles(width: int, height: int, tile_size: float) -> list[RotatedRegion]:
    """Cover the image with square tiles that overlap by at least half."""
    lefts, tops = (
        np.linspace(0, max(extent - tile_size, 0), max(math.ceil(2 * extent / tile_size) - 1, 1))
        for extent in (width, height)
    )
    centre_offset = np.minimum(tile_size, [width, height]) / 2
    return [RotatedRegion(np.array(corner) + centre_offset, tile_size) for corner in product(lefts, tops)]


def _generate_quarter_turns(region: RotatedRegion) -> list[RotatedRegion]:
    """Return `region` at absolute angles of 90, 180 and 270 degrees."""
    return [replace(region, angle_radians=quarter_turns * math.pi / 2) for quarter_turns in (1, 2, 3)]


def _search_regions(image: Array, regions: list[RotatedRegion]) -> list[Face]:
    """Verify the detections in `regions` with the landmark model, best score first, and drop duplicates."""
    detections = [detection for region in regions for detection in _run_detectors(image, region)]
    faces: list[Face] = []
    for _, region in sorted(detections, key=itemgetter(0), reverse=True):
        if _is_inside_any_face(region.centre, faces):
            continue
        face, presence_logit = _align_landmarks(image, region)
        # The detectors report a rotated face as an upright one with a low score.
        if presence_logit < _CONFIDENT_PRESENCE_LOGIT:
            candidates = (_align_landmarks(image, rotated) for rotated in _generate_quarter_turns(region))
            rotated_face, rotated_logit = max(candidates, key=itemgetter(1))
            if rotated_logit > _CONFIDENT_PRESENCE_LOGIT:
                face, presence_logit = rotated_face, rotated_logit
        if presence_logit > _MIN_PRESENCE_LOGIT and not _is_inside_any_face(face.centre, faces):
            faces.append(face)
    return faces


def _is_inside_any_face(point: Array, faces: list[Face]) -> bool:
    return any(face.contains_point(point) for face in faces)


def _run_detectors(image: Array, region: RotatedRegion) -> Iterator[tuple[float, RotatedRegion]]:
    """Yield the logit and the landmark model's crop for every detection that survives non-maximum suppression."""
    for detector in _DETECTORS:
        offsets, logits = run_model(detector.model_name, region.crop_image(image, detector.input_size) / 127.5 - 1)
        is_detected = logits[:, 0] > _MIN_DETECTION_LOGIT
        # Per anchor: the centre's offset, the box size, then six key points, of which the first two are the eyes.
        points = offsets[is_detected].reshape(-1, 8, 2) / detector.input_size
        centres, sizes = points[:, 0] + detector.anchors[is_detected], points[:, 1]
        scores, boxes = logits[is_detected, 0], np.hstack([centres - sizes / 2, sizes])
        for index in cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), 0, _SUPPRESSION_IOU):
            side_length = float(sizes[index].max()) * region.side_length * _CROP_SCALE
            angle_radians = region.angle_radians + compute_segment_angle(points[index, 2], points[index, 3])
            yield float(scores[index]), RotatedRegion(region.uvs_to_pixels(centres[index]), side_length, angle_radians)


def _align_landmarks(image: Array, region: RotatedRegion) -> tuple[Face, float]:
    """Re-crop around the predicted landmarks until the roll converges or the face is clearly absent."""
    face, presence_logit = _predict_landmarks(image, region)
    for _ in range(_MAX_ALIGNMENT_ITERATIONS):
        previous_roll = face.roll_radians
        face, presence_logit = _predict_landmarks(image, _compute_face_region(face))
        roll_change = abs(math.remainder(face.roll_radians - previous_roll, math.tau))
        if roll_change < _ROLL_TOLERANCE_RADIANS or presence_logit < -_MIN_PRESENCE_LOGIT:
            break
    return face, presence_logit


def _predict_landmarks(image: Array, region: RotatedRegion) -> tuple[Face, float]:
    """Return the face in `region` and the logit of its presence."""
    crop = region.crop_image(image, _LANDMARK_INPUT_SIZE, cv2.BORDER_REPLICATE)
    points, presence_logit = run_model("face_landmark", crop / 255)
    points = points.reshape(-1, 3) / _LANDMARK_INPUT_SIZE
    landmarks = np.column_stack([region.uvs_to_pixels(points[:, :2]), points[:, 2] * region.side_length])
    return Face(landmarks), presence_logit.item()


def _compute_face_region(face: Face) -> RotatedRegion:
    """Return the landmark model's crop: the bounding square in the face's upright frame, with a margin."""
    rotation = compute_rotation_matrix(face.roll_radians)
    upright_points = face.landmarks[:, :2] @ rotation
    minimum, maximum = upright_points.min(0), upright_points.max(0)
    side_length = max(float((maximum - minimum).max()) * _CROP_SCALE, 1)
    return RotatedRegion(rotation @ (minimum + maximum) / 2, side_length, face.roll_radians)
