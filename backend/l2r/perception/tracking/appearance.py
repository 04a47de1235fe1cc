"""Colour descriptors for the re-identification of a person, and correlation matching of their head."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ...core.types import Array
from ...imaging.filters import resize_image
from ..detection.box import Box
from ..detection.landmarks import CHIN, FOREHEAD, Face, compute_segment_angle
from ..detection.region import RotatedRegion, compute_rotation_matrix
from .track import Observation

# The face, the hair and the chest: left, top, right and bottom in face lengths from the face's centre.
_PARTS = (-0.25, -0.35, 0.25, 0.35), (-0.3, -0.68, 0.3, -0.48), (-0.65, 0.8, 0.65, 1.8)
_PART_WEIGHTS = 0.3, 0.2, 0.5
_BODY_REGION = 0.3, 0.15, 0.7, 0.8  # as fractions of the box
_SAMPLES_PER_SIDE = 16
_MIN_VISIBLE_FRACTION = 0.25  # of a region
_QUANTILES = np.linspace(0.1, 0.9, 5)
_LAB_WEIGHTS = np.float32([0.5, 1, 1])  # lightness changes more than colour with the light
_MAX_DISTANCE = 25.0  # CIELAB units
_MAX_LEAN_RADIANS = 1.0  # up to this roll, the body leans half as much as the head

_TEMPLATE_DENSITY = 32  # pixels per face length
_TEMPLATE_SIZE, _SEARCH_SIZE = 40, 200  # pixels
_DISPLACEMENT_PENALTY = 0.08  # correlation per face length

_THUMBNAIL_SHAPE = 16, 16
_CUT_QUANTILE, _MIN_CUT_DISTANCE = 0.25, 5.0  # at a cut, the other pixels of a thumbnail change by more CIELAB units


@dataclass(frozen=True)
class Appearance:
    """The distribution of a person's colours, as quantiles in weighted CIELAB. They are NaN for an unseen region."""

    parts: Array  # [parts, quantiles, 3]: the face, the hair and the chest
    body: Array  # [quantiles, 3]: the middle of the body's box

    @classmethod
    def from_image(cls, image: Array, observation: Observation) -> "Appearance":
        """Describe the person of `observation` in an 8-bit sRGB `image`."""
        face, is_detected, box = observation
        roll = compute_segment_angle(face.landmarks[FOREHEAD], face.landmarks[CHIN]) - math.pi / 2  # also from behind
        axes = compute_rotation_matrix(roll / 2 if abs(roll) < _MAX_LEAN_RADIANS else roll) * face.size
        parts = np.stack([_measure_quantiles(image, _create_grid(part) @ axes.T + face.centre) for part in _PARTS])
        body = np.full_like(parts[0], np.nan)
        if not is_detected:
            parts[0] = np.nan
        if box:
            body = _measure_quantiles(image, _create_grid(_BODY_REGION) * box.shape[::-1] + box[:2])
        return cls(parts, body)

    def compute_distance(self, other: "Appearance") -> float:
        """Return the Wasserstein distance in CIELAB units: of the bodies, or else the mean of the common parts.

        The parts are placed by the head, which is imprecise when it is inferred from a body.
        """
        if np.isfinite(body_distance := _compute_wasserstein_distance(self.body, other.body)):
            return float(body_distance)
        distances = _compute_wasserstein_distance(self.parts, other.parts)
        is_common = np.isfinite(distances)
        weights = np.array(_PART_WEIGHTS)[is_common]
        return float(np.average(distances[is_common], weights=weights)) if is_common.any() else _MAX_DISTANCE

    def blend_towards(self, other: "Appearance", fraction: float) -> "Appearance":
        """Interpolate linearly. An unseen part is remembered, but not the body, whose box changes with the framing."""
        parts = self.parts + fraction * (other.parts - self.parts)
        body = other.body + (1 - fraction) * np.nan_to_num(self.body - other.body)
        return Appearance(np.where(np.isnan(parts), np.fmax(self.parts, other.parts), parts), body)


class HeadTemplate:
    """The pixels around a head in one 8-bit sRGB frame, and a thumbnail of that frame."""

    def __init__(self, image: Array, face: Face) -> None:
        self._pixel_size = face.size / _TEMPLATE_DENSITY
        self._pixels = self._crop_image(image, face.centre, _TEMPLATE_SIZE)
        self._thumbnail = _convert_to_lab(resize_image(image, _THUMBNAIL_SHAPE))
        self._is_in_frame = Box.from_image(image).contains_point(face.centre)

    def find_displacement(self, image: Array, centre: Array) -> tuple[Array, float]:
        """Return the offset (x, y) from `centre` to the best match in `image`, and its normalised cross-correlation."""
        if not self._is_in_frame:
            return np.zeros(2), 0.0
        scores = cv2.matchTemplate(self._crop_image(image, centre, _SEARCH_SIZE), self._pixels, cv2.TM_CCOEFF_NORMED)
        offsets = np.arange(len(scores)) - len(scores) // 2
        penalties = np.hypot(offsets, offsets[:, None]) * (_DISPLACEMENT_PENALTY / _TEMPLATE_DENSITY)
        row, column = np.unravel_index((scores - penalties).argmax(), scores.shape)
        return offsets[[column, row]] * self._pixel_size, float(scores[row, column])

    def detect_cut(self, image: Array) -> bool:
        """Return whether nearly all of `image` differs from the template's frame."""
        distances = np.linalg.norm(_convert_to_lab(resize_image(image, _THUMBNAIL_SHAPE)) - self._thumbnail, axis=-1)
        return bool(np.quantile(distances, _CUT_QUANTILE) > _MIN_CUT_DISTANCE)

    def _crop_image(self, image: Array, centre: Array, size: int) -> Array:
        return RotatedRegion(centre, size * self._pixel_size).crop_image(image, size, cv2.BORDER_REPLICATE)


def _create_grid(region: tuple[float, float, float, float]) -> Array:
    """Return points (x, y) [count, 2] that cover `region`: left, top, right and bottom."""
    columns, rows = np.linspace(region[:2], region[2:], _SAMPLES_PER_SIDE).T
    return np.stack(np.meshgrid(columns, rows), -1).reshape(-1, 2)


def _measure_quantiles(image: Array, points: Array) -> Array:
    """Return [quantiles, 3] of the colours at `points`, or NaN if too few are inside `image`."""
    is_visible = ((points >= 0) & (points < image.shape[1::-1])).all(-1)
    if is_visible.mean() < _MIN_VISIBLE_FRACTION:
        return np.full((len(_QUANTILES), 3), np.nan)
    columns, rows = points[is_visible].astype(int).T
    return np.asarray(np.quantile(_convert_to_lab(image[None, rows, columns])[0], _QUANTILES, axis=0))


def _compute_wasserstein_distance(first: Array, second: Array) -> Array:
    return np.asarray(np.linalg.norm(first - second, axis=-1).mean(-1).clip(max=_MAX_DISTANCE))


def _convert_to_lab(image: Array) -> Array:
    return np.asarray(cv2.cvtColor(image / np.float32(255), cv2.COLOR_RGB2Lab) * _LAB_WEIGHTS)
