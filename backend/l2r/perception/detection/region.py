"""Rotated square regions of interest, which are the input crops of the MediaPipe models."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ...core.types import Array

_MAX_SUPERSAMPLING = 4


@dataclass(frozen=True)
class RotatedRegion:
    """A square in continuous pixel coordinates, where the centre of the first pixel is (0.5, 0.5)."""

    centre: Array
    side_length: float
    angle_radians: float = 0.0  # clockwise, from the image's x axis to the square's

    @property
    def _axes(self) -> Array:
        return np.asarray(compute_rotation_matrix(self.angle_radians) * self.side_length)

    def uvs_to_pixels(self, uvs: Array) -> Array:
        """Transform `uvs` [..., 2], which span the square from 0 to 1, to image coordinates."""
        pixels: Array = (uvs - 0.5) @ self._axes.T + self.centre
        return pixels

    def crop_image(self, image: Array, size: int, border_mode: int = cv2.BORDER_CONSTANT) -> Array:
        """Return the region of `image` as [size, size, channels], supersampled when it is minified."""
        sampled_size = size * min(math.ceil(self.side_length / size), _MAX_SUPERSAMPLING)
        matrix, flags = self._compute_crop_to_image(sampled_size), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        crop = cv2.warpAffine(image, matrix, (sampled_size, sampled_size), flags=flags, borderMode=border_mode)
        return cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA)

    def paste_crop(self, crop: Array, image_shape: tuple[int, ...]) -> Array:
        """Warp a single-channel `crop` of the region back into a zero image of `image_shape`."""
        return cv2.warpAffine(crop, self._compute_crop_to_image(len(crop)), (image_shape[1], image_shape[0]))

    def _compute_crop_to_image(self, size: int) -> Array:
        """Return the affine matrix [2, 3] from the pixel indices of a crop of `size` to those of the image."""
        return np.column_stack([self._axes / size, self.uvs_to_pixels(np.full(2, 0.5 / size)) - 0.5])


def compute_rotation_matrix(angle_radians: float) -> Array:
    """Return the matrix [2, 2] of a clockwise rotation in image coordinates."""
    cosine, sine = math.cos(angle_radians), math.sin(angle_radians)
    return np.array([[cosine, -sine], [sine, cosine]])
