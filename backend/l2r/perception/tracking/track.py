"""The result of tracking, and the temporal smoothing of its landmarks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import binary_closing, gaussian_filter1d
from scipy.signal import savgol_filter

from ...core.types import Array
from ..detection.box import Box
from ..detection.landmarks import CHIN, FOREHEAD, Face

_SHAPE_SIGMA = 1.5  # frames
_POSITION_WINDOW = 5  # frames
_POSITION_POLYNOMIAL_ORDER = 2
# Face lengths. Where smoothing would move a landmark further than its noise, the difference is motion.
_DETECTED_NOISE, _INFERRED_NOISE = 0.015, 0.08
_MAX_FACE_GAP = 12  # frames; a face that is detected again within these was covered or blurred, not turned away


class Observation(NamedTuple):
    """A person in one frame, in its pixels."""

    face: Face
    is_detected: bool  # if false, `face` is inferred from the body or from earlier frames
    box: Box | None = None  # of the body, if it was needed to find the person


@dataclass(frozen=True)
class Track:
    """One person in every frame. Coordinates are in units of the frame's width."""

    landmarks: Array  # [frames, 468, 3], smoothed; interpolated or repeated where the person is absent
    boxes: Array  # [frames, 4]; NaN where the observation has none
    is_present: Array  # boolean [frames]
    is_detected: Array  # boolean [frames], as in `Observation`
    has_face: Array  # boolean [frames]: `is_detected` with its short gaps closed

    @classmethod
    def from_observations(cls, observations: dict[int, Observation], frame_count: int, width: int) -> "Track":
        """Interpolate and smooth `observations`, by frame index, of frames that are `width` pixels wide."""
        frame_indices, present_indices = np.arange(frame_count), sorted(observations)
        boxes, is_detected = np.full((frame_count, 4), np.nan), np.zeros(frame_count, bool)
        for index, observation in observations.items():
            boxes[index], is_detected[index] = observation.box or np.nan, observation.is_detected
        measured = np.array([observations[index].face.landmarks for index in present_indices], np.float32) / width
        spline = make_interp_spline(present_indices, measured, k=min(len(present_indices) - 1, 1))
        landmarks = spline(frame_indices.clip(present_indices[0], present_indices[-1])).astype(np.float32)
        padded = binary_closing(np.pad(is_detected, _MAX_FACE_GAP), np.ones(_MAX_FACE_GAP + 1))
        has_face = padded[_MAX_FACE_GAP:-_MAX_FACE_GAP]
        is_present = np.isin(frame_indices, present_indices)
        return cls(_smooth_landmarks(landmarks, is_detected), boxes / width, is_present, is_detected, has_face)

    def __len__(self) -> int:
        return len(self.is_present)

    def sample_frames(self, max_count: int, interval: int = 1) -> list[int]:
        """Return evenly spaced indices of frames with a detected face, or else with the person.

        They are the first such frame, and multiples of `interval`.
        """
        indices = np.flatnonzero(self.is_detected if self.is_detected.any() else self.is_present)
        indices = indices[(indices % interval == 0) | (indices == indices[0])]
        return sorted({int(indices[int(position)]) for position in np.linspace(0, len(indices) - 1, max_count)})

    def get_face(self, frame_index: int, width: int) -> Face:
        """Return the face in the pixels of a frame that is `width` pixels wide."""
        return Face(self.landmarks[frame_index].astype(np.float64) * width)

    def get_observation(self, frame_index: int, width: int) -> Observation | None:
        """Return the person in the pixels of a frame that is `width` pixels wide, or None if they are absent."""
        if not self.is_present[frame_index]:
            return None
        edges = self.boxes[frame_index] * width
        box = None if np.isnan(edges).any() else Box(*np.rint(edges).astype(int).tolist())
        return Observation(self.get_face(frame_index, width), bool(self.is_detected[frame_index]), box)


def _smooth_landmarks(landmarks: Array, is_detected: Array) -> Array:
    """Remove noise from `landmarks` [frames, 468, 3], but no motion: shading must stay registered with the pixels."""
    face_sizes = np.linalg.norm(landmarks[:, FOREHEAD] - landmarks[:, CHIN], axis=-1)
    noise = (face_sizes * np.where(is_detected, _DETECTED_NOISE, _INFERRED_NOISE)).astype(np.float32)[:, None, None]

    def limit_correction(measured: Array, smoothed: Array) -> Array:
        correction = smoothed - measured
        relative_length = np.linalg.norm(correction[..., :2], axis=-1, keepdims=True) / noise
        return np.asarray(measured + correction / (1 + relative_length**4))

    positions = landmarks.mean(1, keepdims=True)
    shapes = landmarks - positions
    smooth_positions = savgol_filter(positions, _POSITION_WINDOW, _POSITION_POLYNOMIAL_ORDER, axis=0, mode="nearest")
    smooth_shapes = gaussian_filter1d(shapes, _SHAPE_SIGMA, axis=0)
    return np.asarray(limit_correction(positions, smooth_positions) + limit_correction(shapes, smooth_shapes))
