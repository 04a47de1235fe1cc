"""Finding everyone in an image, by matching detected faces with detected bodies."""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch

from ..core.types import Array
from .caching import cache_result
from .detection.box import Box
from .detection.faces import detect_faces_near, is_face_reliable
from .detection.landmarks import LANDMARK_COUNT, Face
from .detection.objects import Detection, Detections, detect_objects
from .detection.pose import estimate_body_box
from .face_matching import is_at_head_of_box, is_same_head, match_faces
from .head_locator import MIN_HEAD_CONFIDENCE, locate_head_in_box

_MIN_FACELESS_SCORE = 0.9  # of the detection of a body in which no face is found
_MAX_FACELESS_COUNT = 12  # bodies that are searched for a small face or a head, largest first
_MAX_PRINTED_FACE_SCALE = 0.5  # of the size of the face of the person who wears or holds the print
_MAX_DUPLICATE_OVERLAP = 0.9  # a box that lies further inside a person's box usually shows a part of that person
_MIN_ENCLOSED_HEAD_CONFIDENCE = 5.0  # for such a box
# A body without a head is a person only if it is about as large as everyone else, and not inside their boxes.
_MIN_HEADLESS_AREA_SCALE, _MAX_HEADLESS_OVERLAP = 0.5, 0.5
_MIN_MESH_FRONTALITY = 0.45  # of a head whose doubtful face is fitted
_MAX_LOG_SIZE_DIFFERENCE, _MAX_ROLL_DIFFERENCE_RADIANS = 0.6, 1.0  # between a face and the head of its body
_MIN_TILED_IMAGE_SIZE = 1000  # pixels; the detector sees a smaller image at nearly its full resolution
_TILE_FRACTION = 0.56  # of each side
_BODY_SEARCH_RADIUS = 10  # face lengths
_MIN_PROMINENT_SCALE = 1.7  # the mean ratio of the head's and the body's size to those of the largest face's


@dataclass(frozen=True)
class Person:
    """One person, in the pixels of the image in which they were found."""

    box: Box
    face: Face
    has_face: bool  # if false, `face` is the mean face at the head that the body implies
    face_index: int = -1  # into the result of `detect_faces`, or -1 if that search missed the person


@dataclass(frozen=True)
class Survey:
    """The contents of an image."""

    people: list[Person]  # those that `detect_faces` found at its indices, and the others by descending area
    portable_boxes: list[Box]  # of objects that a person may wear or hold
    foreign_boxes: list[Box]  # of what nobody does: furniture, and bodies whose head is not in the image

    def map_boxes(self, photo_box: Box, shape: tuple[int, ...]) -> "Survey":
        """Transform the survey from an image of `shape`, which spans `photo_box`, to the photo's pixels."""
        scale = max(photo_box.shape) / max(shape)
        return Survey(
            [
                replace(person, box=photo_box.map_box(person.box, shape), face=person.face.scale_landmarks(scale))
                for person in self.people
            ],
            [photo_box.map_box(box, shape) for box in self.portable_boxes],
            [photo_box.map_box(box, shape) for box in self.foreign_boxes],
        )

    def select_surroundings(self, person: Person) -> "Survey":
        """Return what overlaps the box of `person`, without that person, by descending area of the overlap."""

        def get_overlap(box: Box) -> float:
            return person.box.compute_overlap(box)

        others = [other for other in self.people if other is not person and get_overlap(other.box)]
        return Survey(
            sorted(others, key=lambda other: get_overlap(other.box), reverse=True),
            sorted(filter(get_overlap, self.portable_boxes), key=get_overlap, reverse=True),
            sorted(filter(get_overlap, self.foreign_boxes), key=get_overlap, reverse=True),
        )


def survey_image(image: Array, faces: list[Face], device: torch.device) -> Survey:
    """Return the people in an upright 8-bit sRGB `image`, in which `detect_faces` found `faces`."""

    def compute_arrays() -> dict[str, Array]:
        survey = _compute_survey(image, faces, device)
        return {
            "boxes": np.array([person.box for person in survey.people], int).reshape(-1, 4),
            "landmarks": np.array([person.face.landmarks for person in survey.people]).reshape(-1, LANDMARK_COUNT, 3),
            "has_face": np.array([person.has_face for person in survey.people], bool),
            "face_indices": np.array([person.face_index for person in survey.people], int),
            "portable_boxes": np.array(survey.portable_boxes, int).reshape(-1, 4),
            "foreign_boxes": np.array(survey.foreign_boxes, int).reshape(-1, 4),
        }

    arrays = cache_result("survey", [image, *(face.landmarks for face in faces), device.type], compute_arrays)
    rows = zip(*(arrays[name] for name in ("boxes", "landmarks", "has_face", "face_indices")), strict=True)
    people = [
        Person(Box(*box.tolist()), Face(landmarks), bool(has_face), int(face_index))
        for box, landmarks, has_face, face_index in rows
    ]
    portable, foreign = ([Box(*box) for box in arrays[name].tolist()] for name in ("portable_boxes", "foreign_boxes"))
    return Survey(people, portable, foreign)


def select_prominent_person(people: list[Person]) -> int:
    """Return the index of the subject: the largest face of `detect_faces`, unless one whom it missed is far larger."""
    detected = [index for index, person in enumerate(people) if person.face_index >= 0]
    missed = [index for index, person in enumerate(people) if person.face_index < 0]
    candidates = sorted(detected, key=lambda index: people[index].face_index)[:1] + missed[:1]

    def compute_prominence(index: int) -> float:
        person = people[index]
        size = math.sqrt(person.face.size * math.sqrt(person.box.area))
        return size * (_MIN_PROMINENT_SCALE if person.face_index >= 0 else 1)

    return max(candidates, key=compute_prominence)


def find_missed_face(image: Array, head: Face) -> Face | None:
    """Return the face at the `head` that a body implies, if it is frontal enough and a search there detects it."""
    faces = detect_faces_near(image, head) if head.frontality > _MIN_MESH_FRONTALITY else []
    return next((face for face in faces if _is_face_of_head(face, head)), None)


def _compute_survey(image: Array, faces: list[Face], device: torch.device) -> Survey:
    detections = detect_objects(image, device)
    survey = _assign_detections(image, faces, detections)
    if survey.people or max(image.shape) < _MIN_TILED_IMAGE_SIZE:
        return survey
    return _assign_detections(image, faces, detections._replace(people=_detect_small_bodies(image, faces, device)))


def _detect_small_bodies(image: Array, faces: list[Face], device: torch.device) -> list[Detection]:
    """Detect people at a higher magnification: around the largest face, or failing that in four overlapping tiles."""
    image_box = Box.from_image(image)

    def detect_in_box(box: Box) -> list[Detection]:
        bodies = detect_objects(image[box.slices], device).people
        return [body._replace(box=box.map_box(body.box, box.shape)) for body in bodies]

    if faces and (bodies := detect_in_box(image_box.crop_around_face(faces[0], _BODY_SEARCH_RADIUS))):
        return bodies
    height, width = (round(_TILE_FRACTION * extent) for extent in image_box.shape)
    corners = product((0, image_box.right - width), (0, image_box.bottom - height))
    return [body for left, top in corners for body in detect_in_box(Box(left, top, left + width, top + height))]


def _assign_detections(image: Array, faces: list[Face], detections: Detections) -> Survey:
    image_box = Box.from_image(image)
    reliable_indices = [index for index, face in enumerate(faces) if is_face_reliable(image, face)]
    doubtful_faces = {index: face for index, face in enumerate(faces) if index not in reliable_indices}
    body_boxes = [detection.box for detection in detections.people]
    matches = match_faces(image, [faces[index] for index in reliable_indices], body_boxes)

    people: list[Person] = []
    for match_index, face_index in enumerate(reliable_indices):
        face = faces[face_index]
        if match_index in matches:
            box = body_boxes[matches[match_index]].merge_box(image_box.crop_to_face(face))
            people.append(Person(box, face, True, face_index))
        elif not any(_is_printed_on(face, person) for person in people):
            people.append(Person(estimate_body_box(image, face), face, True, face_index))

    foreign_boxes = [detection.box for detection in detections.furniture]
    bodies = [detection for index, detection in enumerate(detections.people) if index not in matches.values()]
    bodies.sort(key=lambda body: (body.score > _MIN_FACELESS_SCORE, body.box.area), reverse=True)
    for rank, body in enumerate(bodies):
        if rank < _MAX_FACELESS_COUNT and (person := _identify_body(image, body, doubtful_faces, people)):
            people.append(person)
            doubtful_faces.pop(person.face_index, None)
        else:
            foreign_boxes.append(body.box)
    return Survey(_order_people(people), [detection.box for detection in detections.portable_objects], foreign_boxes)


def _is_printed_on(face: Face, person: Person) -> bool:
    """Return whether `face`, which has no body of its own, is an image on a shirt or a badge of `person`."""
    return person.box.contains_point(face.centre) and face.size < _MAX_PRINTED_FACE_SCALE * person.face.size


def _identify_body(
    image: Array, body: Detection, doubtful_faces: dict[int, Face], people: list[Person]
) -> Person | None:
    """Return the person in a box that has no reliable face, or None if it shows only a part of someone.

    `doubtful_faces` maps indices of `detect_faces` to the faces that count only where a body confirms them.
    """
    box = body.box

    def is_new(face: Face) -> bool:
        return not any(is_same_head(face, person.face) for person in people)

    candidates = [(index, face) for index, face in doubtful_faces.items() if box.contains_point(face.centre)]
    candidates = [(index, face) for index, face in candidates if is_new(face)]
    if body.score < _MIN_FACELESS_SCORE and not candidates:
        return None
    head, confidence = locate_head_in_box(image, box, [face for _, face in candidates])
    if confidence < MIN_HEAD_CONFIDENCE or not is_new(head):
        for face_index, candidate in candidates:
            if is_at_head_of_box(candidate, box) and abs(candidate.roll_radians) < _MAX_ROLL_DIFFERENCE_RADIANS:
                return Person(box, candidate, True, face_index)

    is_inside_other = any(box.compute_overlap(person.box) > _MAX_DUPLICATE_OVERLAP for person in people)
    has_head = box.contains_point(head.centre) and confidence > (
        _MIN_ENCLOSED_HEAD_CONFIDENCE if is_inside_other else MIN_HEAD_CONFIDENCE
    )
    if not has_head:
        is_prominent = all(box.area > _MIN_HEADLESS_AREA_SCALE * person.box.area for person in people)
        is_separate = all(box.compute_overlap(person.box) < _MAX_HEADLESS_OVERLAP for person in people)
        is_person = body.score > _MIN_FACELESS_SCORE and is_prominent and is_separate and is_new(head)
        return Person(box, head, False) if is_person else None
    if not is_new(head):
        return None

    # The face mesh is wrong in a true profile, but the detection keeps its index.
    face_index, face = next(((index, face) for index, face in candidates if is_same_head(face, head)), (-1, None))
    if not (face and head.frontality > _MIN_MESH_FRONTALITY and _is_face_of_head(face, head)):
        face = find_missed_face(image, head)
    return Person(box, face or head, face is not None, face_index)


def _is_face_of_head(face: Face, head: Face) -> bool:
    """Return whether the position, the size and the roll of `face` agree with the `head` that its body implies."""
    roll_difference = abs(math.remainder(face.roll_radians - head.roll_radians, math.tau))
    is_same_size = abs(math.log(face.size / head.size)) < _MAX_LOG_SIZE_DIFFERENCE
    return is_same_head(face, head) and is_same_size and roll_difference < _MAX_ROLL_DIFFERENCE_RADIANS


def _order_people(people: list[Person]) -> list[Person]:
    """Put everyone at their `face_index` if the list is long enough, and the others into the gaps, largest first."""
    by_index = {person.face_index: person for person in people if 0 <= person.face_index < len(people)}
    others = [person for person in people if by_index.get(person.face_index) is not person]
    others.sort(key=lambda person: (person.face_index >= 0, person.box.area))
    return [by_index.get(index) or others.pop() for index in range(len(people))]
