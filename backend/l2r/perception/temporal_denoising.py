"""Motion-compensated denoising of a frame's colours and matte, because delighting amplifies noise and flicker."""

from dataclasses import replace

import cv2
import numpy as np

from ..core.types import Array
from ..imaging.colour import compute_signed_root
from ..imaging.filters import blur_gaussian
from ..io.photo import Photo
from .optical_flow import OpticalFlow, prepare_flow_image

_NOISE_SIGMA = 0.025  # in the square root of linear light: about six 8-bit levels
_ERROR_BLUR_SIGMA = 1  # pixels
_MAX_NEIGHBOUR_WEIGHT = 0.3
_MAX_ALPHA_NOISE = 0.4  # a larger local difference is motion, which the flow missed for lack of contrast
_EDGE_KERNEL = np.ones((5, 5), np.uint8)


class TemporalDenoiser:
    """Averages `photo` with its warped `neighbours` at the pixels where their colours agree."""

    def __init__(self, photo: Photo, neighbours: list[Photo]) -> None:
        encoded, target = compute_signed_root(photo.rgb), prepare_flow_image(photo)
        self._flows = [OpticalFlow.from_images(prepare_flow_image(neighbour), target) for neighbour in neighbours]
        self._weights = []
        correction = np.zeros_like(encoded)
        for neighbour, flow in zip(neighbours, self._flows, strict=True):
            difference = flow.warp_image(compute_signed_root(neighbour.rgb), cv2.INTER_CUBIC) - encoded
            squared_error = blur_gaussian(np.einsum("ijk,ijk->ij", difference, difference), _ERROR_BLUR_SIGMA)
            relative_error = squared_error / (3 * _NOISE_SIGMA**2)
            self._weights.append(_MAX_NEIGHBOUR_WEIGHT / (1 + relative_error**2))
            correction += difference * self._weights[-1][..., None]
        encoded += correction
        self.photo = replace(photo, rgb=encoded * np.abs(encoded))

    def denoise_matte(self, matte: Array, neighbour_mattes: list[Array]) -> Array:
        """Return `matte` averaged likewise. Away from its own edges it is unchanged, so no ghost can appear."""
        correction = np.zeros_like(matte)
        for neighbour_matte, flow, weight in zip(neighbour_mattes, self._flows, self._weights, strict=True):
            difference = flow.warp_image(neighbour_matte) - matte
            relative_error = blur_gaussian(np.abs(difference), _ERROR_BLUR_SIGMA) / _MAX_ALPHA_NOISE
            correction += difference * weight / (1 + np.square(np.square(relative_error)))
        is_near_edge = cv2.morphologyEx(matte, cv2.MORPH_GRADIENT, _EDGE_KERNEL) > 0
        return np.asarray((matte + correction * is_near_edge).clip(0, 1))
