"""Axis-aligned pixel boxes in a photo, and resampling of images between them."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ...core.types import Array
from .landmarks import Face


class Box(NamedTuple):
    """A rectangle of the photo's pixels; `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def from_image(cls, image: Array) -> "Box":
        """Return the box that covers all of `image`."""
        return cls(0, 0, image.shape[1], image.shape[0])

    @property
    def slices(self) -> tuple[slice, slice]:
        """The row and column slices."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width."""
        return self.bottom - self.top, self.right - self.left

    @property
    def area(self) -> int:
        """The number of pixels."""
        return math.prod(self.shape)

    def contains_point(self, point: Array) -> bool:
        """Return whether `point` (x, y) is inside."""
        return bool(self.left <= point[0] < self.right and self.top <= point[1] < self.bottom)

    def intersect_box(self, other: "Box") -> "Box | None":
        """Return the pixels that both boxes have, or None if there are none."""
        common = Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))
        return common if min(common.shape) > 0 else None

    def merge_box(self, other: "Box") -> "Box":
        """Return the smallest box that contains both."""
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def compute_overlap(self, other: "Box") -> float:
        """Return the fraction of this box that lies in `other`."""
        common = self.intersect_box(other)
        return common.area / self.area if common else 0.0

    def compute_iou(self, other: "Box") -> float:
        """Return the intersection over union of the two boxes."""
        common = self.intersect_box(other)
        return common.area / (self.area + other.area - common.area) if common else 0.0

    def localise_box(self, inner: "Box") -> "Box":
        """Return `inner` in the pixels of a crop to this box."""
        return Box(inner.left - self.left, inner.top - self.top, inner.right - self.left, inner.bottom - self.top)

    def map_box(self, inner: "Box", shape: tuple[int, ...]) -> "Box":
        """Return `inner`, which is in an image of `shape` that spans this box, in the photo's pixels."""
        corners = np.reshape(inner, (2, 2)) * np.divide(self.shape, shape[:2])[::-1] + self[:2]
        left, top, right, bottom = np.rint(corners).astype(int).ravel().tolist()
        return Box(min(left, right - 1), min(top, bottom - 1), right, bottom)

    def crop_around_box(self, inner: "Box", margin_pixels: float) -> "Box":
        """Return `inner` plus a margin, clipped to this box."""
        margin = math.ceil(margin_pixels)
        grown = Box(inner.left - margin, inner.top - margin, inner.right + margin, inner.bottom + margin)
        return self.intersect_box(grown) or self

    def crop_to_lattice(self, inner: "Box", spacing: int) -> "Box":
        """Return `inner` grown to multiples of `spacing` pixels, clipped to this box."""
        start, end = np.floor_divide(inner[:2], spacing), -np.floor_divide(inner[2:], -spacing)
        return self.crop_around_box(Box(*(np.append(start, end) * spacing).tolist()), 0)

    def crop_to_face(self, face: Face) -> "Box":
        """Return the square of one face length around `face`, clipped to this box."""
        return self.crop_around_face(face, 0.5)

    def crop_to_mask(self, mask: Array, margin_pixels: float) -> "Box":
        """Return the bounds of `mask` plus a margin, clipped to this box, which `mask` spans at any resolution."""
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
        scale_y, scale_x = np.divide(self.shape, mask.shape)
        return Box(
            max(self.left + math.floor(x * scale_x - margin_pixels), self.left),
            max(self.top + math.floor(y * scale_y - margin_pixels), self.top),
            min(self.left + math.ceil((x + width) * scale_x + margin_pixels), self.right),
            min(self.top + math.ceil((y + height) * scale_y + margin_pixels), self.bottom),
        )

    def crop_around_face(self, face: Face, radius_face_lengths: float) -> "Box":
        """Return the square that extends `radius_face_lengths` from the centre of `face`, clipped to this box."""
        x, y = face.centre.astype(int).tolist()
        radius = int(radius_face_lengths * face.size)
        return Box(
            max(x - radius, self.left),
            max(y - radius, self.top),
            min(x + radius, self.right),
            min(y + radius, self.bottom),
        )

    def paste_image(self, image: Array, inner_box: "Box", shape: tuple[int, ...]) -> Array:
        """Resample `image`, which spans `inner_box`, into a zero image of `shape` that spans this box."""
        return resample_box(image, inner_box, self, shape, cv2.BORDER_CONSTANT)

    def transform_face(self, face: Face, shape: tuple[int, ...]) -> Face:
        """Transform `face` from the photo's pixels to those of an image of `shape` that spans this box."""
        scale_y, scale_x = np.divide(shape[:2], self.shape)
        return Face((face.landmarks - [self.left, self.top, 0]) * [scale_x, scale_y, scale_x])


def resample_box(
    image: Array, source_box: Box, target_box: Box, shape: tuple[int, ...], border_mode: int = cv2.BORDER_REPLICATE
) -> Array:
    """Bilinearly resample `image`, which spans `source_box`, to an image of `shape` that spans `target_box`."""
    source_density = np.divide(image.shape[:2], source_box.shape)[::-1]
    scale = np.divide(target_box.shape, shape[:2])[::-1] * source_density
    offset = np.subtract(target_box[:2], source_box[:2]) * source_density + scale / 2 - 0.5
    target_to_source, flags = np.column_stack([np.diag(scale), offset]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, target_to_source, (shape[1], shape[0]), flags=flags, borderMode=border_mode)
