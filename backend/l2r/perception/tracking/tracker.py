"""Following one person from frame to frame: by the face, else by the body, and never onto somebody else."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ..detection.box import Box
from ..detection.faces import detect_faces, follow_face, is_face_reliable
from ..detection.landmarks import Face, compute_centre_distance
from ..people import survey_image
from .appearance import Appearance, HeadTemplate
from .track import Observation

# Frames between searches of the whole frame.
_FACE_SEARCH_INTERVAL, _CHANGED_SEARCH_INTERVAL, _BODY_SEARCH_INTERVAL = 24, 2, 8
_MAX_COASTING_FRAMES = 3  # in which the template alone locates a head that no detector finds

# Correlations of the head's template.
_MIN_MOTION_CORRELATION = 0.6  # from which the match predicts the head's position
_MIN_IDENTITY_CORRELATION = 0.85  # from which it is the same head

# Distances between appearances, and costs, in CIELAB units.
_MIN_CHANGED_DISTANCE = 3.0
_MAX_ADJACENT_DISTANCE = 14.0  # of someone who is where the subject was in the last frame
_MAX_IDENTITY_DISTANCE = 10.0  # of anyone else
_POSITION_COST, _MAX_POSITION_COST = 1.0, 3.0  # per face length
_SCALE_COST, _MAX_SCALE_COST = 8.0, 3.0  # per unit of the logarithm of the ratio of sizes
_APPEARANCE_RATE = 0.05  # per frame, of the exponential moving average

# Face lengths.
_MAX_CONTINUOUS_ERROR = 0.15  # between the predicted and the detected face
_MIN_BYSTANDER_DISTANCE = 0.5
_MAX_ADJACENT_ERROR = 1.0
_BODY_ERROR_RANGE = 0.25, 0.6  # in which a head that is inferred from the body replaces the predicted one

_MIN_ADJACENT_IOU = 0.3  # of a body's boxes in consecutive frames
# The complementary filter of the predicted head and the inferred one. The prediction has no rotation.
_MIN_POSITION_GAIN, _SHAPE_GAIN, _ROTATION_GAIN = 0.2, 0.2, 0.4
_MAX_BYSTANDER_COUNT = 16


class _Candidate(NamedTuple):
    observation: Observation
    appearance: Appearance

    @classmethod
    def from_image(cls, image: Array, observation: Observation) -> "_Candidate":
        return cls(observation, Appearance.from_image(image, observation))

    def differs_from(self, other: "_Candidate") -> bool:
        """Return whether the appearance has changed by more than noise, as when somebody steps in front."""
        return self.appearance.compute_distance(other.appearance) > _MIN_CHANGED_DISTANCE

    def is_adjacent_to(self, other: "_Candidate") -> bool:
        """Return whether the heads or the bodies are as close as one person's in consecutive frames."""
        (face, _, box), (other_face, _, other_box) = self.observation, other.observation
        if box and other_box:
            return box.compute_iou(other_box) > _MIN_ADJACENT_IOU
        return compute_centre_distance(face, other_face) < _MAX_ADJACENT_ERROR * min(face.size, other_face.size)

    def compute_cost(self, other: "_Candidate") -> float:
        """Return the cost of associating the two as one person."""
        face, other_face = self.observation.face, other.observation.face
        position_cost = min(_POSITION_COST * compute_centre_distance(face, other_face) / face.size, _MAX_POSITION_COST)
        scale_cost = min(_SCALE_COST * abs(math.log(face.size / other_face.size)), _MAX_SCALE_COST)
        return self.appearance.compute_distance(other.appearance) + position_cost + scale_cost


class Tracker:
    """Follows the `subject` of `image` through the frames after it, or before it. Images are 8-bit sRGB.

    Its attributes are replaced and never modified, so a shallow copy tracks independently.
    """

    def __init__(self, image: Array, subject: Observation, others: list[Observation], device: torch.device) -> None:
        self._device = device
        self._subject = _Candidate.from_image(image, subject)  # the last position, and the mean appearance
        self._template = HeadTemplate(image, subject.face)
        self._bystanders = [_Candidate.from_image(image, other) for other in others[:_MAX_BYSTANDER_COUNT]]
        self._frames_since_search = 0
        self._miss_count = 0  # consecutive searches that failed
        self._is_lost = False

    def locate_subject(self, image: Array) -> Observation | None:
        """Return the subject in the next frame, or None if they are absent."""
        self._frames_since_search += 1
        displacement, correlation = self._template.find_displacement(image, self._subject.observation.face.centre)
        last = self._subject.observation
        predicted = _translate_observation(last, displacement * (correlation > _MIN_MOTION_CORRELATION))
        expected = _Candidate(predicted, self._subject.appearance)
        carried = _Candidate.from_image(image, predicted._replace(is_detected=False))
        is_unchanged = correlation > _MIN_IDENTITY_CORRELATION and not carried.differs_from(expected)

        found = self._follow_face(image, expected, correlation)
        if found:
            search_interval = _CHANGED_SEARCH_INTERVAL if found.differs_from(expected) else _FACE_SEARCH_INTERVAL
            if self._frames_since_search >= search_interval:
                self._record_search(image, found, [Observation(face, True) for face in detect_faces(image)])
        elif last.box and is_unchanged and self._frames_since_search < _BODY_SEARCH_INTERVAL:
            return self._update_subject(carried)
        else:
            found = self._search_frame(image, expected)
        if found:
            self._template, self._miss_count = HeadTemplate(image, found.observation.face), 0
            return self._update_subject(found)
        self._miss_count += 1
        may_coast = self._miss_count <= _MAX_COASTING_FRAMES and correlation > _MIN_MOTION_CORRELATION
        if may_coast and self._select_subject([carried], expected):
            return self._update_subject(carried)
        self._is_lost = True
        return None

    def _follow_face(self, image: Array, expected: _Candidate, correlation: float) -> _Candidate | None:
        """Return the face at the `expected` position, where the template has `correlation`, if it is the subject's."""
        predicted_face = expected.observation.face
        if not (face := follow_face(image, predicted_face)):
            return None
        if not expected.observation.is_detected and not is_face_reliable(image, face):
            return None  # the landmark model also fires on the back of a head
        error = compute_centre_distance(face, predicted_face) / predicted_face.size
        is_continuous = correlation > _MIN_IDENTITY_CORRELATION and error < _MAX_CONTINUOUS_ERROR
        return self._select_subject([_Candidate.from_image(image, Observation(face, True))], expected, is_continuous)

    def _search_frame(self, image: Array, expected: _Candidate) -> _Candidate | None:
        """Search all faces, unless a body is being tracked, and then all bodies.

        After a cut, any face that is not a bystander's is the subject's.
        """
        faces = [] if expected.observation.box and not self._is_lost else detect_faces(image)
        observations = [Observation(face, True) for face in faces]
        candidates = [_Candidate.from_image(image, observation) for observation in observations]
        found = self._select_subject(candidates, expected)
        if (
            not found
            and self._template.detect_cut(image)
            and (found := self._select_subject(candidates, expected, True))
        ):
            self._subject = found
        if not found:
            survey = survey_image(image, faces, self._device)
            observations = [Observation(person.face, person.has_face, person.box) for person in survey.people]
            found = self._select_subject([_Candidate.from_image(image, body) for body in observations], expected)
        if not found:
            return None
        self._record_search(image, found, observations)
        face, is_detected, box = found.observation
        if is_detected:
            return found._replace(observation=Observation(follow_face(image, face) or face, True))
        return found._replace(observation=Observation(_fuse_heads(expected.observation.face, face), False, box))

    def _select_subject(
        self, candidates: list[_Candidate], expected: _Candidate, accepts_any_appearance: bool = False
    ) -> _Candidate | None:
        """Return the candidate that is most like the subject, of those that are not more like a bystander."""

        def is_plausible(candidate: _Candidate) -> bool:
            is_adjacent = not self._is_lost and expected.is_adjacent_to(candidate)
            max_distance = _MAX_ADJACENT_DISTANCE if is_adjacent else _MAX_IDENTITY_DISTANCE
            cost, distance = (
                expected.compute_cost(candidate),
                expected.appearance.compute_distance(candidate.appearance),
            )
            is_similar = accepts_any_appearance or distance < max_distance
            return is_similar and all(cost < bystander.compute_cost(candidate) for bystander in self._bystanders)

        return min(filter(is_plausible, candidates), key=expected.compute_cost, default=None)

    def _record_search(self, image: Array, subject: _Candidate, observations: list[Observation]) -> None:
        """Remember as bystanders the `observations` that are not `subject`."""
        face = subject.observation.face
        bystanders = [
            _Candidate.from_image(image, observation)
            for observation in observations
            if compute_centre_distance(observation.face, face) > _MIN_BYSTANDER_DISTANCE * face.size
        ]
        self._bystanders, self._frames_since_search = [*bystanders, *self._bystanders][:_MAX_BYSTANDER_COUNT], 0

    def _update_subject(self, found: _Candidate) -> Observation:
        appearance = self._subject.appearance.blend_towards(found.appearance, _APPEARANCE_RATE)
        self._subject, self._is_lost = _Candidate(found.observation, appearance), False
        return found.observation


def _translate_observation(observation: Observation, displacement: Array) -> Observation:
    face, is_detected, box = observation
    moved_box = box and Box(*np.rint(box + np.tile(displacement, 2)).astype(int).tolist())
    return Observation(Face(face.landmarks + np.append(displacement, 0)), is_detected, moved_box)


def _fuse_heads(predicted: Face, inferred: Face) -> Face:
    """Correct the drift of the `predicted` head with the `inferred` one, which is noisy but has none."""
    error = compute_centre_distance(predicted, inferred) / predicted.size
    position_gain = max(float(smoothstep(*_BODY_ERROR_RANGE, np.array(error))), _MIN_POSITION_GAIN)
    start, end = predicted.landmarks.mean(0), inferred.landmarks.mean(0)
    start_shape, end_shape = predicted.landmarks - start, inferred.landmarks - end
    rotation = Rotation.align_vectors(end_shape, start_shape)[0]
    shape = start_shape + _SHAPE_GAIN * (rotation.apply(end_shape, inverse=True) - start_shape)
    return Face((rotation**_ROTATION_GAIN).apply(shape) + start + position_gain * (end - start))
