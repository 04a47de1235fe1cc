"""The OT3 training task and its examples: stage subjects, composited over the environment that lights them."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np
import torch
from cachetools import LRUCache, cachedmethod
from numpy.random import Generator
from torch import Tensor

from l2r_models.ot3.config import LATENT_SIZE
from l2r_models.ot3.losses import TrainingBatch, compute_losses
from l2r_models.ot3.model import OT3

from ..core.types import Array
from ..imaging.filters import resize_image
from ..light_estimation.ot3.framing import MIN_FOREGROUND_ALPHA, encode_gamma
from ..light_estimation.ot3.lobes import project_sources
from ..scene.environment import Environment
from ..scene.light import Light
from ..stage.dataset import Subject
from ..stage.lights import RandomLights
from ..stage.relighting import lamp_weights, render_backdrop
from .augmentation.camera import simulate_camera
from .augmentation.lighting import add_portrait_lighting
from .ot3_subjects import AugmentedCrop, DecomposedView, augment_view, decompose_view
from .trainer import Batch, Examples, MuonTask

# A crop is slow to prepare, so it is relit many times while a sliding window of crops, the pool, passes over it.
_POOL_SIZE = 200
_EXAMPLES_PER_CROP = 10
_CROP_CANDIDATE_COUNT = 4  # the source, and candidates for a reference that is another subject
_VIEW_CACHE_BYTES = 6 << 30

_UNIFORM_LIGHT = Light(Environment(np.ones((16, 32, 3), np.float32)))
_TARGET_ROTATIONS_DEGREES = (-90, 0, 90)
_LOG_EXPOSURE_SIGMA = 0.25
_MAX_IMAGE_VALUE = 1.5
_ALPHA_EPSILON = 1e-6

_BACKGROUND_SIZE = 24  # pixels
_MAX_BACKGROUND_RADIANCE = 4
_WALL_PROBABILITY = 0.35
_WALL_TINT_EXPONENT = 0.7  # on the light's colour
_WALL_SIZE_RANGE = (2, 9)  # texels; the upper bound is exclusive
_WALL_LOG_BRIGHTNESS_RANGE = (-4, 0)
_MAX_WALL_LOG_COLOUR_SIGMA = 0.8
_MAX_WALL_COLOUR_NOISE_SIGMA = 0.3


class _LitImage(NamedTuple):
    rgb: Array  # linear [size, size, 3]
    lobe_weights: Array  # [LOBE_COUNT, 3]


class OT3Examples(Examples):
    """Examples of two subjects and two lights, with the fields of `TrainingBatch`; images are `size` pixels square."""

    def __init__(self, subjects: list[Subject], lights: RandomLights, size: int) -> None:
        self._views = [(subject, view_index) for subject in subjects for view_index in range(len(subject.views))]
        self._lights, self._size = lights, size
        max_view_bytes = max(view.byte_count for subject in subjects for view in subject.views)
        self._view_cache: LRUCache[int, DecomposedView] = LRUCache(max(_VIEW_CACHE_BYTES // max_view_bytes, 2))
        self._crop_cache: LRUCache[int, AugmentedCrop] = LRUCache(2 * _POOL_SIZE)

    def __getitem__(self, index: int) -> Batch:
        return self.draw(np.random.default_rng([self.seed, index]), index // _EXAMPLES_PER_CROP)

    def draw(self, rng: Generator, pool_start: int = 0) -> Batch:
        """Draw one example from the pool of crops that begins at index `pool_start`."""
        offsets = rng.permutation(_POOL_SIZE)[:_CROP_CANDIDATE_COUNT]
        crops = (self._get_crop(pool_start + int(offset)) for offset in offsets)
        source = next(crops)
        reference = next((crop for crop in crops if crop.subject_name != source.subject_name), source)
        source_light, target_light = self._draw_light(rng), self._draw_light(rng)
        uses_walls = rng.random(2) < _WALL_PROBABILITY
        source_wall, target_wall = (_draw_wall(rng) if uses_wall else None for uses_wall in uses_walls)
        exposure_jitter = np.exp(rng.normal(0, _LOG_EXPOSURE_SIGMA, 2))
        source_exposure, reference_exposure = exposure_jitter * [source.exposure, reference.exposure]

        target_lights = [*map(target_light.rotated, _TARGET_ROTATIONS_DEGREES), _UNIFORM_LIGHT]
        inputs = [
            *_render_images(source, [source_light], source_wall, source_exposure),
            *_render_images(reference, [target_light], target_wall, reference_exposure),
        ]
        targets = _render_images(source, target_lights, target_wall, source_exposure)
        images = [*(simulate_camera(image.rgb, rng) for image in inputs), *(image.rgb for image in targets)]
        masks = [source.matte, reference.matte, *[source.matte] * len(targets)]
        return {
            "images": encode_gamma(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)),
            "masks": torch.from_numpy(np.stack(masks)).permute(0, 3, 1, 2),
            "lobes": torch.from_numpy(np.stack([image.lobe_weights for image in inputs + targets])),
            "normals": torch.from_numpy(source.normals).permute(2, 0, 1),
            "noise": torch.from_numpy(rng.standard_normal(LATENT_SIZE, np.float32)),
        }

    def _draw_light(self, rng: Generator) -> Light:
        return add_portrait_lighting(self._lights.draw(rng), rng)

    @cachedmethod(attrgetter("_crop_cache"))
    def _get_crop(self, crop_index: int) -> AugmentedCrop:
        rng = np.random.default_rng([self.seed, crop_index, 1])
        return augment_view(self._get_view(crop_index % len(self._views)), self._size, rng)

    @cachedmethod(attrgetter("_view_cache"))
    def _get_view(self, index: int) -> DecomposedView:
        return decompose_view(*self._views[index])


class OT3Task(MuonTask):
    """Training of `network` on batches of `OT3Examples`."""

    learning_rate = 3e-3

    def __init__(self, network: OT3) -> None:
        super().__init__()
        self.network = network

    def losses(self, batch: Batch) -> tuple[dict[str, Tensor], list[Tensor]]:
        return compute_losses(self.network, TrainingBatch(**batch))


def _render_images(crop: AugmentedCrop, lights: list[Light], wall: Array | None, exposure: float) -> list[_LitImage]:
    """Render `crop` under `lights`, over the albedo map `wall` or else over the environment.

    Every light is metered to brightness 1, because a single photo cannot distinguish dim light from dark skin.
    """
    light_weights = np.stack([lamp_weights(light, crop.light_directions) for light in lights])
    images = []
    for light, power, premultiplied in zip(lights, light_weights, crop.relight_olat(light_weights), strict=True):
        lobe_weights, brightness = project_sources(crop.light_directions, power)
        if wall is None:
            background = render_backdrop(light, _BACKGROUND_SIZE) / brightness
        else:
            background = wall * (3 * lobe_weights.sum(0)) ** _WALL_TINT_EXPONENT
        background = resize_image(background.clip(max=_MAX_BACKGROUND_RADIANCE).astype(np.float32), premultiplied.shape)
        foreground = premultiplied / (brightness * crop.matte + _ALPHA_EPSILON)
        rgb = np.where(crop.matte > MIN_FOREGROUND_ALPHA, foreground, background) * exposure
        images.append(_LitImage(rgb.clip(0, _MAX_IMAGE_VALUE).astype(np.float32), lobe_weights))
    return images


def _draw_wall(rng: Generator) -> Array:
    """Draw the albedo [size, size, 3] of a studio backdrop or a room, whose colour is a poor cue for the light's."""
    size = int(rng.integers(*_WALL_SIZE_RANGE))
    brightness_noise = rng.normal(0, rng.random(), (size, size, 1))
    colour_noise = rng.normal(0, _MAX_WALL_COLOUR_NOISE_SIGMA * rng.random(), (size, size, 3))
    log_colour = rng.uniform(*_WALL_LOG_BRIGHTNESS_RANGE) + rng.normal(0, _MAX_WALL_LOG_COLOUR_SIGMA * rng.random(), 3)
    return np.exp(log_colour + (brightness_noise + colour_noise))
