"""Dense optical flow between frames of footage, and its photometric verification."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..core.types import Array
from ..imaging.filters import blur_gaussian, resize_image
from ..io.photo import Photo

_MAX_FLOW_SIZE = 640  # pixels
_ERROR_BLUR_SIGMA = 1  # pixels
_HALF_CONFIDENCE_ERROR = 24.0  # 8-bit levels
_CONFIDENCE_SIGMA = 2  # pixels
_CONFIDENCE_EROSION_KERNEL = np.ones((4 * _CONFIDENCE_SIGMA + 1,) * 2, np.uint8)


@dataclass(frozen=True)
class OpticalFlow:
    """A backward flow field from a target frame to a source frame."""

    displacements: Array  # [height, width, 2]: (x, y) in pixels, from a target pixel to its position in the source

    @classmethod
    def from_images(cls, source: Array, target: Array) -> "OpticalFlow":
        """Estimate the flow between two 8-bit sRGB images by dense inverse search (DIS)."""
        estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        source, target = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (source, target))
        return cls(estimator.calc(target, source, None))  # type: ignore[call-overload]

    def warp_image(self, image: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
        """Warp `image`, which spans the source frame at any resolution, to the target frame."""
        height, width = image.shape[:2]
        scaled_displacements = self.displacements * np.float32(width / self.displacements.shape[1])
        offset_x, offset_y = cv2.split(resize_image(scaled_displacements, image.shape))
        columns = offset_x + np.arange(width, dtype=np.float32)
        rows = offset_y + np.arange(height, dtype=np.float32)[:, None]
        return cv2.remap(image, columns, rows, interpolation, borderMode=cv2.BORDER_REPLICATE)


def compute_warp_error(flow: OpticalFlow, source: Array, target: Array) -> Array:
    """Return the local photometric error [height, width], in 8-bit levels, of warping sRGB `source` to `target`."""
    channel_errors = cv2.absdiff(flow.warp_image(source), target).astype(np.float32)
    return blur_gaussian(channel_errors.max(-1), _ERROR_BLUR_SIGMA)


def estimate_confidence(flow: OpticalFlow, source: Array, target: Array) -> Array:
    """Return a smooth weight [height, width] in 0..1, which is 0 at and around what `flow` does not explain."""
    error = blur_gaussian(compute_warp_error(flow, source, target), _CONFIDENCE_SIGMA)
    confidence = 1 / (1 + (error / _HALF_CONFIDENCE_ERROR) ** 4)
    return blur_gaussian(cv2.erode(confidence, _CONFIDENCE_EROSION_KERNEL), _CONFIDENCE_SIGMA)


def prepare_flow_image(photo: Photo) -> Array:
    """Return the reduced 8-bit sRGB image on which flow is estimated."""
    return photo.create_preview(_MAX_FLOW_SIZE)
