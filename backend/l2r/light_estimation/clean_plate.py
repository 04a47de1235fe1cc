"""The clean plate: a photo's background, with the person removed by inpainting."""

from functools import cached_property

import cv2
import numpy as np

from ..core.types import Array
from ..imaging.filters import blur_gaussian, resize_image, scale_shape
from ..perception.cutout import Cutout

_INPAINTING_SIZE = 256  # pixels on the long side
_MIN_PERSON_ALPHA = 0.02
_INPAINTING_MARGIN = 0.025  # around the person, as a fraction of the long side
_BLEND_MARGIN = 0.02  # likewise
# In pixels of the inpainted image.
_INPAINTING_RADIUS = 3
_BLEND_SIGMA = 1.5
_STREAK_BLUR_SIGMAS = (1, 3, 9)

_UINT16_MAX = 65535
_AREA_EPSILON = 1e-9


class CleanPlate:
    """The background of the linear photo `rgb` [height, width, 3]. `cutout` may be from a smaller copy of the photo."""

    def __init__(self, rgb: Array, cutout: Cutout) -> None:
        self._photo_rgb, self._cutout = rgb, cutout

    @cached_property
    def rgb(self) -> Array:
        """The plate at the photo's resolution, linear [height, width, 3]."""
        photo = self._photo_rgb
        weight = resize_image(blur_gaussian(self._draw_person_mask(_BLEND_MARGIN), _BLEND_SIGMA), photo.shape)
        return np.asarray(photo + weight[..., None] * (resize_image(self.inpainted_rgb, photo.shape) - photo))

    @cached_property
    def inpainted_rgb(self) -> Array:
        """The plate at a low resolution, inpainted by fast marching (Telea 2004).

        The method leaves streaks, so the blur increases with the distance from the known pixels.
        """
        mask = self._draw_person_mask(_INPAINTING_MARGIN).astype(np.uint8)
        # Use 16 bits, because OpenCV's inpainting drifts by one level per step.
        encoded = (np.sqrt(resize_image(self._photo_rgb, mask.shape).clip(0, 1)) * _UINT16_MAX).astype(np.uint16)
        channels = [cv2.inpaint(plane, mask, _INPAINTING_RADIUS, cv2.INPAINT_TELEA) for plane in cv2.split(encoded)]
        inpainted = np.square(np.dstack(channels) / np.float32(_UINT16_MAX))
        distance = cv2.distanceTransform(mask, cv2.DIST_L2, 5)[..., None]
        for sigma in _STREAK_BLUR_SIGMAS:
            blur_weight = (distance / (2 * sigma) - 0.5).clip(0, 1)  # rises between one and three sigmas
            inpainted += blur_weight * (blur_gaussian(inpainted, sigma) - inpainted)
        return np.asarray(inpainted)

    def composite_foreground(self, rgba: Array) -> Array:
        """Composite straight-alpha `rgba` [height, width, 4] over the plate, and return opaque RGBA.

        The plate is scaled to cover `rgba`, and shifted so that the foreground hides the inpainted area.
        """
        plate_shape, shape, alpha = self.rgb.shape[:2], rgba.shape[:2], rgba[..., 3:]
        zoom = max(np.divide(shape, plate_shape))
        zoomed_shape = np.divide(shape, zoom)
        rounded_shape = np.rint(zoomed_shape)
        crop_shape = np.minimum(rounded_shape, plate_shape).astype(int).clip(1)
        aligned_corner = self._person_centroid * plate_shape - _compute_centroid(rgba[..., 3]) * crop_shape
        top, left = aligned_corner.clip(0, plate_shape - crop_shape).astype(int)
        background = resize_image(self.rgb[top : top + crop_shape[0], left : left + crop_shape[1]], shape)
        return np.dstack([background + alpha * (rgba[..., :3] - background), np.ones_like(alpha)])

    @cached_property
    def _person_centroid(self) -> Array:
        return _compute_centroid(self._draw_person_mask(0))

    def _draw_person_mask(self, margin: float) -> Array:
        """Return the person's mask at the inpainting resolution, dilated by `margin` times the long side."""
        shape, cutout = self._photo_rgb.shape, self._cutout
        alpha = cutout.photo_box.paste_image(cutout.alpha, cutout.box, cutout.photo_box.shape)
        is_person = resize_image(alpha, scale_shape(shape, _INPAINTING_SIZE / max(shape))) > _MIN_PERSON_ALPHA
        distance = cv2.distanceTransform((~is_person).astype(np.uint8), cv2.DIST_L2, 5)
        return (distance <= margin * _INPAINTING_SIZE).astype(np.float32)


def _compute_centroid(weights: Array) -> Array:
    """Return the centroid (row, column) of `weights` [height, width], as fractions of the height and width."""
    moments = cv2.moments(np.ascontiguousarray(weights))
    return np.asarray(np.array([moments["m01"], moments["m10"]]) / (moments["m00"] + _AREA_EPSILON) / weights.shape)
