"""Resizing, blurring and inpainting of NumPy images, [height, width] or [height, width, channels]."""

import cv2
import numpy as np

from ..core.types import Array

_MIN_SIGMA_PIXELS = 0.01  # OpenCV rejects 0
_MAX_DIRECT_SIGMA_PIXELS = 8  # a wider blur runs on a downsampled image,
_DOWNSAMPLED_SIGMA_PIXELS = 4  # at the scale that gives it this sigma

_MIN_INPAINTING_WEIGHT = 1e-20
_PYRAMID_WEIGHT_GAIN = 3  # a coarse pixel is fully known once a third of its area is
_PYRAMID_SIGMA_PIXELS = 0.6

_MIN_LOCAL_SUPPORT = 1e-6
_LOCAL_SUPPORT_GAIN = 10  # a local mean is fully known once the blurred weight reaches a tenth


def resize_image(image: Array, shape: tuple[int, ...]) -> Array:
    """Resize to the height and width `shape[:2]`: by area averaging when downsampling, else bilinearly."""
    is_downsampling = shape[0] * shape[1] < image.shape[0] * image.shape[1]
    interpolation = cv2.INTER_AREA if is_downsampling else cv2.INTER_LINEAR
    return cv2.resize(image, (shape[1], shape[0]), interpolation=interpolation)


def scale_shape(shape: tuple[int, ...], factor: float) -> tuple[int, int]:
    """Return the height and width `shape[:2]` times `factor`, rounded, and at least 2."""
    return max(round(shape[0] * factor), 2), max(round(shape[1] * factor), 2)


def blur_gaussian(image: Array, sigma: float) -> Array:
    """Return a float32 Gaussian blur of `sigma` pixels with reflected borders. Its cost is bounded for any `sigma`."""
    image = image.astype(np.float32, copy=False)
    if sigma <= _MAX_DIRECT_SIGMA_PIXELS:
        return cv2.GaussianBlur(image, (0, 0), max(sigma, _MIN_SIGMA_PIXELS), borderType=cv2.BORDER_REFLECT)
    downsampled = resize_image(image, scale_shape(image.shape, _DOWNSAMPLED_SIGMA_PIXELS / sigma))
    return resize_image(blur_gaussian(downsampled, _DOWNSAMPLED_SIGMA_PIXELS), image.shape)


def compute_signed_distance(mask: Array) -> Array:
    """Return the distance in pixels to the contour of a boolean `mask` [height, width], positive inside.

    The image border is not a contour.
    """
    inner_distance, outer_distance = (
        np.minimum(cv2.distanceTransform(region.astype(np.uint8), cv2.DIST_L2, 5), sum(mask.shape))
        for region in (mask, ~mask)
    )
    return np.where(mask, inner_distance - 0.5, 0.5 - outer_distance)


def inpaint_push_pull(image: Array, weight: Array) -> Array:
    """Keep `image` where `weight` [height, width] is 1, and extrapolate it smoothly where `weight` is 0.

    This is push-pull interpolation on an image pyramid.
    """
    weight = weight.astype(np.float32)
    channel_weight = _broadcast_over_channels(weight, image)
    if max(weight.shape) <= 2:
        mean = (image * channel_weight).sum((0, 1)) / max(float(weight.sum()), _MIN_INPAINTING_WEIGHT)
        return np.broadcast_to(mean, image.shape).astype(np.float32)
    coarse_shape = scale_shape(weight.shape, 0.5)
    coarse_weight = resize_image(weight, coarse_shape)
    divisor = _broadcast_over_channels(np.maximum(coarse_weight, _MIN_INPAINTING_WEIGHT), image)
    coarse_image = resize_image(image * channel_weight, coarse_shape) / divisor
    coarse_image = inpaint_push_pull(coarse_image, np.minimum(coarse_weight * _PYRAMID_WEIGHT_GAIN, 1))
    upsampled = resize_image(blur_gaussian(coarse_image, _PYRAMID_SIGMA_PIXELS), weight.shape)
    inpainted: Array = upsampled + channel_weight * (image - upsampled)
    return inpainted


def compute_local_mean(image: Array, weight: Array, sigma: float) -> Array:
    """Return the mean of `image` under `weight` [height, width] in a Gaussian window of `sigma` pixels.

    This is normalised convolution. Pixels with no weight in their window are inpainted.
    """
    support = blur_gaussian(weight, sigma)
    weighted_sum = blur_gaussian(image * _broadcast_over_channels(weight, image), sigma)
    mean = weighted_sum / _broadcast_over_channels(np.maximum(support, _MIN_LOCAL_SUPPORT), image)
    return inpaint_push_pull(mean, np.minimum(support * _LOCAL_SUPPORT_GAIN, 1))


def _broadcast_over_channels(weight: Array, image: Array) -> Array:
    return weight if image.ndim == 2 else weight[..., None]
