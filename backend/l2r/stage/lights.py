"""Random environment lights for training: rotated and tinted HDRIs or skies, with suns and softboxes added."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.types import Array
from ..scene.environment import Environment
from ..scene.equirectangular import MAP_HEIGHT, compute_map_directions, compute_solid_angles, resize_environment_map
from ..scene.light import Light

WARM_LOG_RGB = 1, 0, -1.3  # the direction in log RGB of a fall in colour temperature

_HDRI_PROBABILITY = 0.7
_HDRI_SOURCE_COUNTS = 0, 0, 1, 2  # equally likely numbers of added sources
_MAX_SKY_SOURCE_COUNT = 3
_HORIZON_SHARPNESS = 3
_GROUND_GAIN_RANGE = 0.1, 1
_SOURCE_LOG_POWER_RANGE = -1.2, 1.5  # relative to a mean radiance of 1
_SOURCE_LOG_WIDTH_RANGE = -4, -0.7  # log radians
_SOURCE_MEAN_DIRECTION = 0, 0, 0.5  # of a unit Gaussian
_TEMPERATURE_LOG_STD = 0.2
_SATURATED_PROBABILITY, _SATURATED_LOG_STD, _NEUTRAL_LOG_STD = 0.12, 0.7, 0.04


def find_hdris(sources: Sequence[Path]) -> list[Path]:
    """Return the .hdr and .exr files among `sources`, searching directories recursively."""
    hdri_paths = []
    for source in sources:
        candidates = sorted(source.rglob("[!.]*")) if source.is_dir() else [source]
        if not (matches := [path for path in candidates if path.suffix.lower() in (".hdr", ".exr")]):
            raise InputError(f"There is no .hdr or .exr file at {source}; check the path.")
        hdri_paths += matches
    return hdri_paths


def compute_mean_radiance(radiance: Array) -> float:
    """Return the mean of an equirectangular map [height, width, 3] over the sphere and the three channels."""
    return float((radiance * compute_solid_angles(*radiance.shape[:2])).sum()) / (12 * np.pi)


class RandomLights:
    """A distribution of lights with a mean radiance of 1.

    Without `hdris`, every light is synthetic. Maps of a smaller `height` are faster, but suit only OLAT relighting.
    """

    def __init__(self, hdris: Sequence[Path] = (), height: int = MAP_HEIGHT) -> None:
        self._directions = compute_map_directions(height).astype(np.float32)
        maps = [resize_environment_map(Light.from_hdri(path).environment.radiance, height) for path in hdris]
        for path, radiance in zip(hdris, maps, strict=True):
            if not radiance.any():
                raise InputError(f"{path} is black; leave it out.")
        self._maps = [radiance / compute_mean_radiance(radiance) for radiance in maps]

    def draw_hdri(self, rng: np.random.Generator) -> Light:
        """Draw one of the HDRIs with a random rotation and no other augmentation."""
        return Light(Environment(self._maps[rng.integers(len(self._maps))])).rotated(rng.uniform(0, 360))

    def draw(self, rng: np.random.Generator) -> Light:
        """Draw an HDRI or a gradient sky, randomly mirrored, tinted and rotated, with up to three added sources."""
        uses_hdri = bool(self._maps) and rng.random() < _HDRI_PROBABILITY
        radiance = self._maps[rng.integers(len(self._maps))] if uses_hdri else self._draw_sky(rng)
        radiance = radiance[:, :: rng.choice([-1, 1])] * _draw_tint(rng)
        source_count = rng.choice(_HDRI_SOURCE_COUNTS) if uses_hdri else rng.integers(1, _MAX_SKY_SOURCE_COUNT + 1)
        for _ in range(source_count):
            radiance = radiance + self._draw_source(rng) * np.exp(rng.uniform(*_SOURCE_LOG_POWER_RANGE))
        environment = Environment((radiance / compute_mean_radiance(radiance)).astype(np.float32))
        return Light(environment).rotated(rng.uniform(0, 360))

    def _draw_sky(self, rng: np.random.Generator) -> Array:
        sky_weight = 0.5 + 0.5 * np.tanh(_HORIZON_SHARPNESS * self._directions[..., 2:])
        sky = sky_weight * _draw_tint(rng)
        return np.asarray(sky + (1 - sky_weight) * _draw_tint(rng) * rng.uniform(*_GROUND_GAIN_RANGE))

    def _draw_source(self, rng: np.random.Generator) -> Array:
        """Draw a spherical Gaussian, from a sun to a wide softbox, that is more often above the horizon."""
        direction = rng.normal(size=3) + _SOURCE_MEAN_DIRECTION
        cosine = self._directions @ (direction / np.linalg.norm(direction)).astype(np.float32)
        width_radians = float(np.exp(rng.uniform(*_SOURCE_LOG_WIDTH_RANGE)))
        lobe = np.exp((cosine - cosine.max()) / width_radians**2)[..., None] * _draw_tint(rng)
        return np.asarray(lobe / compute_mean_radiance(lobe))


def _draw_tint(rng: np.random.Generator) -> Array:
    """Draw RGB gains [3] with a mean of 1: mostly a change of colour temperature, sometimes a saturated colour."""
    temperature_shift = rng.normal(0, _TEMPERATURE_LOG_STD) * np.array(WARM_LOG_RGB)
    channel_log_std = _SATURATED_LOG_STD if rng.random() < _SATURATED_PROBABILITY else _NEUTRAL_LOG_STD
    gains = np.exp(temperature_shift + rng.normal(0, channel_log_std, 3))
    return np.asarray(gains / gains.mean(), np.float32)
