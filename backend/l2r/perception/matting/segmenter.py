"""Promptable segmentation of one region of a photo with SAM 2.1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch

from l2r_models.sam2 import decoder
from l2r_models.sam2.decoder import ImageEmbedding

from ...core.types import Array
from ...imaging.filters import blur_gaussian, resize_image
from ..caching import cache_result
from ..detection.box import Box
from ..pretrained import load_segmenter, normalise_image

_MAX_INPUT_PIXELS = 672**2
_INPUT_GRANULARITY = 224  # pixels: an attention window of the backbone's main stage, so that none is padded
_MAX_INPUT_SIDE = 8 * _INPUT_GRANULARITY
_MIN_RELATIVE_DENSITY = 0.78
_LOGIT_STRIDE = 4
_LOGIT_SIGMA = 0.5  # logit pixels; removes the checkerboard of the decoder's transposed convolutions


@dataclass(frozen=True)
class Prompt:
    """What selects one object. Points are (x, y), and all coordinates are in the photo's pixels."""

    box: Box | None = None
    foreground_points: Sequence[Array] = ()
    background_points: Sequence[Array] = ()


@dataclass(frozen=True)
class Prediction:
    """The candidates for one prompt. The first suits an unambiguous prompt; the others are parts and wholes."""

    logits: Array  # [4, height, width], over the segmenter's region at a quarter of its `mask_shape`
    predicted_ious: Array  # [4]


class Segmenter:
    """The embedding of `region` of a photo, from which a prompt's mask is decoded in tens of milliseconds."""

    def __init__(self, image: Array, embedding: ImageEmbedding, region: Box) -> None:
        self.image, self.embedding, self.region = image, embedding, region
        self.device = embedding.stride_16.device
        height, width = (_LOGIT_STRIDE * length for length in embedding.stride_4.shape[2:])
        scale = math.sqrt(height * width / math.prod(region.shape))
        self.mask_shape = max(round(region.shape[0] * scale), 2), max(round(region.shape[1] * scale), 2)

    @classmethod
    def from_image(cls, image: Array, region: Box, device: torch.device) -> "Segmenter":
        """Encode the 8-bit sRGB `image`, which spans `region`, after resizing it to at most `_MAX_INPUT_PIXELS`."""
        shape = _choose_input_shape(region.shape)

        @torch.inference_mode()
        def compute_arrays() -> dict[str, Array]:
            embedding = load_segmenter(device).encode_image(normalise_image(image, shape, device))
            return {name: features.half().cpu().numpy() for name, features in embedding._asdict().items()}

        arrays = cache_result("embedding", [image, shape, device.type], compute_arrays)
        maps = {name: torch.from_numpy(features).to(device).float() for name, features in arrays.items()}
        return cls(image, ImageEmbedding(**maps), region)

    def predict_masks(self, prompt: Prompt) -> Prediction:
        """Decode the candidates for `prompt`."""
        points = [*prompt.foreground_points, *prompt.background_points, np.zeros(2)]
        labels = [decoder.FOREGROUND_LABEL] * len(prompt.foreground_points)
        labels += [decoder.BACKGROUND_LABEL] * len(prompt.background_points) + [decoder.PADDING_LABEL]
        if prompt.box:
            points = [np.array(prompt.box[:2]), np.array(prompt.box[2:]), *points]
            labels = [decoder.TOP_LEFT_LABEL, decoder.BOTTOM_RIGHT_LABEL, *labels]
        uvs = ((np.array(points) - self.region[:2]) / self.region.shape[::-1]).clip(0, 1)
        features = self.embedding.stride_16
        with torch.inference_mode():
            logits, ious = load_segmenter(self.device).decode_masks(
                self.embedding,
                features.new_tensor(uvs[None]),
                torch.tensor([labels], device=self.device),
            )
        return Prediction(logits[0].cpu().numpy(), ious[0].cpu().numpy())

    def upsample_logits(self, logits: Array) -> Array:
        """Resize `logits` [height, width] to `mask_shape`, whose pixels are square."""
        extended = np.pad(logits[1:-1, 1:-1], 1, "edge")  # the decoder's zero padding lowers the outermost logits
        return resize_image(blur_gaussian(np.maximum(logits, extended), _LOGIT_SIGMA), self.mask_shape)

    def to_mask_pixels(self, points: Array) -> Array:
        """Transform `points` [..., 2] from the photo's pixels to those of a mask."""
        return np.asarray((points - self.region[:2]) * np.divide(self.mask_shape, self.region.shape)[::-1])

    def to_photo_pixels(self, points: Array) -> Array:
        """Transform `points` [..., 2] from the pixels of a mask to the photo's."""
        return np.asarray(points * np.divide(self.region.shape, self.mask_shape)[::-1] + self.region[:2])


def _choose_input_shape(shape: tuple[int, int]) -> tuple[int, int]:
    """Return the smallest multiples of `_INPUT_GRANULARITY` that resolve `shape` almost as well as is possible."""
    counts = range(1, _MAX_INPUT_SIDE // _INPUT_GRANULARITY + 1)
    # The axis with the lower sampling density limits the detail.
    densities = {
        (rows, columns): min(rows / shape[0], columns / shape[1])
        for rows, columns in product(counts, counts)
        if rows * columns * _INPUT_GRANULARITY**2 <= _MAX_INPUT_PIXELS
    }
    min_density = _MIN_RELATIVE_DENSITY * max(densities.values())
    rows, columns = min((pair for pair, density in densities.items() if density >= min_density), key=math.prod)
    return rows * _INPUT_GRANULARITY, columns * _INPUT_GRANULARITY
