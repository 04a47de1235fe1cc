"""One pass over a clip, which selects a person and tracks them."""

import copy
from collections import deque
from collections.abc import Iterable

import torch

from ...core.errors import InputError, NoFaceError
from ...core.types import Array
from ...io.result_cache import bypass_cache
from ..cutout import select_person
from ..detection.faces import detect_faces
from ..people import survey_image
from .track import Observation, Track
from .tracker import Tracker

_SEARCH_INTERVAL = 8  # frames between searches for an absent person
_IMMEDIATE_SEARCH_COUNT = 4  # consecutive frames that are searched when a person is lost
_MIN_REPLACEMENT_SCALE = 2.0  # of the head of a subject who has shown no face, from which a new face replaces it


def track_person(images: Iterable[Array], person_index: int | None, device: torch.device) -> Track:
    """Track a person through 8-bit sRGB `images`.

    `person_index` selects as in a photo, in the first searched image that has enough people.
    """
    state, frame_count, shape = _ClipState(person_index, device), 0, None
    with bypass_cache():
        for frame_count, image in enumerate(images, 1):
            shape = shape or image.shape
            if image.shape != shape:
                raise InputError(f"Frame {frame_count} has another size than the first; export all frames at one size.")
            state.add_frame(frame_count - 1, image)
        state.search_last_frame()
    if not shape or not state.observations:
        missing = f"face {person_index}" if person_index else "face and no person"
        raise NoFaceError(f"Found no {missing} in the footage; choose footage of someone, or a lower face number.")
    return Track.from_observations(state.observations, frame_count, shape[1])


class _ClipState:
    """While the person is absent, most frames are skipped; they are tracked backwards once the person is found."""

    def __init__(self, person_index: int | None, device: torch.device) -> None:
        self._person_index, self._device = person_index, device
        self.observations: dict[int, Observation] = {}
        self._tracker: Tracker | None = None
        self._recent_frames: deque[tuple[int, Array]] = deque(maxlen=_SEARCH_INTERVAL)
        self._skipped_count = 0  # frames since the last search
        self._miss_count = 0  # consecutive searches that failed
        self._has_seen_face = False

    def add_frame(self, frame_index: int, image: Array) -> None:
        """Track or skip the next frame."""
        self._recent_frames.append((frame_index, image))
        self._skipped_count += 1
        if self._miss_count < _IMMEDIATE_SEARCH_COUNT or frame_index % _SEARCH_INTERVAL == 0:
            self.search_last_frame()

    def search_last_frame(self) -> None:
        """Search the last frame if it is new, and with a person there, the frames before it that have none."""
        if not self._skipped_count:
            return
        frame_index, image = self._recent_frames[-1]
        observation = self._tracker.locate_subject(image) if self._tracker else self._select_subject(image)
        if self._tracker and frame_index % _SEARCH_INTERVAL == 0 and self._detect_replacement(image, observation):
            observation = self._select_subject(image) or observation
        self._skipped_count, self._miss_count = 0, 0 if observation else self._miss_count + 1
        backward_tracker = copy.copy(self._tracker)
        for index, earlier_image in reversed(self._recent_frames):
            if not backward_tracker or index in self.observations:
                break
            observation = observation if index == frame_index else backward_tracker.locate_subject(earlier_image)
            if not observation:
                break
            self.observations[index] = observation
            self._has_seen_face |= observation.is_detected

    def _select_subject(self, image: Array) -> Observation | None:
        """Start a new track if `image` has enough people."""
        people = survey_image(image, detect_faces(image), self._device).people
        if len(people) <= (self._person_index or 0):
            return None
        others = [
            Observation(person.face, person.has_face, None if person.has_face else person.box) for person in people
        ]
        subject = others.pop(select_person(people, self._person_index))
        self._tracker, self.observations = Tracker(image, subject, others, self._device), {}
        return subject

    def _detect_replacement(self, image: Array, subject: Observation | None) -> bool:
        """Return whether a subject who has shown no face was only a passer-by before the real one entered."""
        if self._has_seen_face or (subject and subject.is_detected):
            return False
        faces = detect_faces(image)[self._person_index or 0 :]
        return bool(faces) and (not subject or faces[0].size > _MIN_REPLACEMENT_SCALE * subject.face.size)
