"""Training examples of the matting network: a cutout over a background, through a simulated camera."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from ...core.types import Array
from ...imaging.filters import blur_gaussian, resize_image, scale_shape
from ..trainer import Batch, Examples
from .masks import simulate_mask
from .textures import sample_log_uniform, sample_smooth_noise

SIDE_PIXELS = 192
_MIPMAP_LEVEL_COUNT = 3
_OUTLINE_SAMPLE_COUNT = 256


@dataclass(frozen=True)
class Source:
    """An 8-bit sRGB image, with or without straight alpha, that crops are taken from."""

    mipmaps: list[Array]
    centres: Array  # [count, 2]: x and y of crop centres, in pixels of the first mipmap

    @classmethod
    def from_image(cls, image: Array) -> "Source":
        """Build the mipmaps. Crops of a cutout are centred on its outline, with more weight on hair."""
        mipmaps = [image]
        for _ in range(_MIPMAP_LEVEL_COUNT - 1):
            mipmaps.append(resize_image(mipmaps[-1], scale_shape(mipmaps[-1].shape, 0.5)))
        coarse = mipmaps[-1]
        is_centre = (coarse[..., 3] > 25) & (coarse[..., 3] < 230) if image.shape[2] == 4 else coarse[..., 0] >= 0
        centres = np.argwhere(is_centre | ~is_centre.any())[:, ::-1] * (len(image) / len(coarse))
        return cls(mipmaps, np.random.default_rng(0).choice(centres, _OUTLINE_SAMPLE_COUNT))

    def sample_crop(self, rng: np.random.Generator, scale: float, angle_degrees: float) -> Array:
        """Return a float32 crop in 0..1 of SIDE_PIXELS, magnified by `scale`, rotated and randomly mirrored."""
        level = min(max(math.floor(-math.log2(scale) + 0.2), 0), len(self.mipmaps) - 1)
        centre = rng.choice(self.centres) / 2**level
        matrix = cv2.getRotationMatrix2D(tuple(centre), angle_degrees, scale * 2**level)
        matrix[:, 2] += SIDE_PIXELS / 2 + rng.uniform(-24, 24, 2) - centre
        if rng.random() < 0.5:
            matrix[0] = (0, 0, SIDE_PIXELS) - matrix[0]
        crop = cv2.warpAffine(self.mipmaps[level], matrix, (SIDE_PIXELS,) * 2, borderMode=cv2.BORDER_REFLECT)
        return crop * np.float32(1 / 255)


@dataclass
class MattingExamples(Examples):
    """Composites of `cutouts` over `backgrounds`."""

    cutouts: list[Source]
    backgrounds: list[Source]

    def draw(self, rng: np.random.Generator) -> Batch:
        """Return the sRGB `image` and its `alpha`, and the `coarse_image` and a simulated `mask` at half their size."""
        foreground, alpha = self._sample_foreground(rng)
        background = self._sample_background(rng, foreground, alpha)
        image, alpha = _composite_layers(rng, foreground, alpha, background)
        image = _simulate_camera(rng, image)
        coarse_shape = scale_shape(alpha.shape, 0.5)
        mask = simulate_mask(rng, resize_image(alpha, coarse_shape))
        arrays = {
            "image": image,
            "alpha": alpha,
            "coarse_image": np.sqrt(resize_image(image * image, coarse_shape)),
            "mask": resize_image(mask.astype(np.float32), coarse_shape),
        }
        return {name: torch.from_numpy(np.atleast_3d(array)).permute(2, 0, 1) for name, array in arrays.items()}

    def _sample_foreground(self, rng: np.random.Generator) -> tuple[Array, Array]:
        source = self.cutouts[rng.integers(len(self.cutouts))]
        angle_degrees = rng.normal(0, 15) if rng.random() < 0.6 else rng.uniform(0, 360)
        scale = sample_log_uniform(rng, 0.25, 0.6) if rng.random() < 0.2 else sample_log_uniform(rng, 0.55, 1.6)
        crop = source.sample_crop(rng, scale, angle_degrees)
        colour, alpha = cv2.cvtColor(crop, cv2.COLOR_RGBA2RGB), cv2.extractChannel(crop, 3)
        if rng.random() < 0.1:  # most portraits show dark clothes
            colour = 1 - colour
        if rng.random() < 0.1:
            colour = cv2.addWeighted(colour, 0.4, self._sample_photo(rng), 0.6, 0)
        if rng.random() < 0.25:  # a rim light or a shadowed edge, from one side
            rim = alpha - np.roll(blur_gaussian(alpha, rng.uniform(1, 5)), tuple(rng.integers(-3, 4, 2)), (0, 1))
            colour = colour * _expand_grey(1 + rng.uniform(-0.8, 1.8) * rim.clip(0))
        return _shift_colours(rng, colour, 0.12), alpha

    def _sample_background(self, rng: np.random.Generator, foreground: Array, alpha: Array) -> Array:
        kind = rng.random()
        if kind < 0.28:  # a plain backdrop
            colour = np.sqrt(rng.random()) + rng.normal(0, rng.choice([0.03, 0.3]), 3)
            background = colour.astype(np.float32) + _expand_grey(0.03 * sample_smooth_noise(rng, alpha.shape, 150))
        elif kind < 0.35:  # another person
            other, other_alpha = self._sample_foreground(rng)
            background = cv2.blendLinear(other, self._sample_photo(rng), other_alpha, 1 - other_alpha)
        else:
            background = _shift_colours(rng, self._sample_photo(rng), 0.2)
        if rng.random() < 0.12:  # a background of the foreground's colour
            offset = np.subtract(cv2.mean(foreground, (alpha > 0.5).view(np.uint8)), cv2.mean(background))[:3]
            background = background + (rng.uniform(0.5, 1) * offset).astype(np.float32)
        if rng.random() < 0.12:  # the person's shadow
            shadow = np.roll(blur_gaussian(alpha, rng.uniform(1, 8)), tuple(rng.integers(-12, 13, 2)), (0, 1))
            background = background * _expand_grey(1 - rng.uniform(0.1, 0.6) * shadow)
        if rng.random() < 0.35:
            background = blur_gaussian(background, sample_log_uniform(rng, 0.6, 4))
        return np.asarray(background.clip(0, 1))

    def _sample_photo(self, rng: np.random.Generator) -> Array:
        source = self.backgrounds[rng.integers(len(self.backgrounds))]
        angle_degrees = 90 * rng.integers(4) + rng.normal(0, 12)
        return source.sample_crop(rng, sample_log_uniform(rng, 0.4, 1.8), angle_degrees)


def _shift_colours(rng: np.random.Generator, image: Array, permutation_probability: float) -> Array:
    """Apply a random exposure, white balance, saturation and black level, and sometimes permute the channels."""
    saturation = rng.uniform(0.5, 1.3)
    matrix = saturation * np.eye(3) + (1 - saturation) / 3
    if rng.random() < permutation_probability:
        matrix = rng.permutation(matrix)
    matrix *= np.exp(rng.normal(-0.08, 0.22) + rng.normal(0, 0.06, (3, 1)))
    return cv2.transform(image, np.c_[matrix, np.full(3, rng.normal(0.01, 0.03))]).clip(0, 1)


def _composite_layers(
    rng: np.random.Generator, foreground: Array, alpha: Array, background: Array
) -> tuple[Array, Array]:
    """Return the composite and its alpha, blended in linear light or in gamma space, with defocus or motion blur."""
    if rng.random() < 0.25:  # the background's light wraps round the outline
        wrap = rng.uniform(0.1, 0.5) * (1 - blur_gaussian(alpha, rng.uniform(1, 4)))
        foreground = cv2.blendLinear(foreground, cv2.blur(background, (15, 15)), 1 - wrap, wrap)
    is_linear = rng.random() < 0.65
    if is_linear:
        foreground, background = foreground * foreground, background * background
    premultiplied = foreground * _expand_grey(alpha)
    blur_kind = rng.random()
    if blur_kind < 0.1:
        sigma = sample_log_uniform(rng, 0.6, 3)
        premultiplied, alpha = blur_gaussian(premultiplied, sigma), blur_gaussian(alpha, sigma)
    elif blur_kind < 0.15:
        kernel = _sample_motion_kernel(rng)
        premultiplied, alpha = cv2.filter2D(premultiplied, -1, kernel), cv2.filter2D(alpha, -1, kernel)
    image = premultiplied + background * _expand_grey(1 - alpha)
    if rng.random() < 0.35:  # the lens
        sigma = rng.uniform(0.4, 1)
        image, alpha = blur_gaussian(image, sigma), blur_gaussian(alpha, sigma)
    return np.sqrt(image.clip(0)) if is_linear else image, alpha.clip(0, 1)


def _sample_motion_kernel(rng: np.random.Generator) -> Array:
    radius = int(rng.integers(2, 8))
    kernel, x = np.zeros((2 * radius + 1,) * 2, np.float32), int(rng.integers(2 * radius + 1))
    cv2.line(kernel, (x, 0), (2 * radius - x, 2 * radius), 1)
    return np.asarray((kernel.T if rng.random() < 0.6 else kernel) / kernel.sum())


def _simulate_camera(rng: np.random.Generator, image: Array) -> Array:
    """Apply sharpening, noise, 8-bit quantisation and JPEG compression to an sRGB `image` in 0..1."""
    if rng.random() < 0.3:
        amount = rng.uniform(0.2, 1.2)
        image = cv2.addWeighted(image, 1 + amount, blur_gaussian(image, rng.uniform(0.7, 1.8)), -amount, 0)
    if rng.random() < 0.6:
        grain_shape = scale_shape(image.shape, rng.uniform(0.5, 1))
        grain = rng.random((*grain_shape, 3), np.float32) - np.float32(0.5)
        mixing = sample_log_uniform(rng, 0.01, 0.09) * (0.5 + rng.random() * np.eye(3))
        image = image + resize_image(cv2.transform(grain, mixing), image.shape)
    pixels = cv2.convertScaleAbs(image.clip(0, 1), alpha=255)
    if rng.random() < 0.65:
        _, encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 98))])
        pixels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
    return pixels * np.float32(1 / 255)


def _expand_grey(image: Array) -> Array:
    """Repeat a float32 `image` in three channels, which is faster to multiply by than a broadcast."""
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
