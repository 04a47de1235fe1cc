"""Training examples for the delighter: crops of synthetic photos, with their ground truth."""

import math

import numpy as np
import torch
from cachetools import FIFOCache
from torch import Tensor
from torch.nn import functional

from l2r_models.delighter.channels import CHANNEL_COUNT, FACE, MATTE, MIRROR_X, PHOTO, X_COMPONENTS, mirror_maps

from ...core.errors import InputError
from ...core.types import Array
from ...imaging.colour import compute_luminance
from ...stage.dataset import Subject
from ...stage.lights import RandomLights
from ...stage.relighting import lamp_weights
from ..augmentation.appearance import randomise_appearance
from ..augmentation.camera import apply_colour_grade, simulate_camera
from ..augmentation.lighting import add_key_light, draw_hard_light
from ..augmentation.surface import add_creases, add_subsurface_scattering, sharpen_maps
from ..trainer import Batch, Examples
from .fitted_view import FittedView, fit_view

# An example's channels: the network's input, albedo, normals, depth residual, validity mask and skin weight.
EXAMPLE_CHANNEL_COUNTS = CHANNEL_COUNT, 3, 3, 1, 1, 1
_TARGET_NORMAL_X = CHANNEL_COUNT + 3

# A photo is slow to synthesise, so it is cropped several times while it stays in a sliding pool.
CROPS_PER_PHOTO, POOL_SIZE = 5, 400
_PHOTO_STREAM, _FIT_STREAM = 1, 2  # the last entry of a random seed

_HARD_LIGHT_ROUGHNESS_RANGE = 0.35, 0.6
# Auto-exposure only partly compensates for the albedo of the face.
_EXPOSURE_ALBEDO_EXPONENT, _EXPOSURE_GAIN, _EXPOSURE_LOG_STD = 0.6, 0.55, 0.35
_LUMINANCE_EPSILON = 1e-9
_CONTRAST_RANGE, _SATURATION_RANGE = (0.9, 1.25), (0.8, 1.15)
_WHITE_BALANCE_LOG_STD, _MIN_PERSON_MATTE = 0.025, 0.02

_CROP_SHAPE = 144, 128  # texels
_CROP_OFFSET_BELOW_FACE = 0.13  # fraction of the crop's height
_CROP_JITTER_TEXELS = 16, 20  # x, y
_ROLL_STD_RADIANS, _ZOOM_LOG_STD, _STRETCH_LOG_STD = 0.1, 0.05, 0.035
_NEAREST_PROBABILITY, _MIRROR_PROBABILITY = 0.5, 0.5
_MIN_RESAMPLED_VALIDITY = 0.99


class DelighterExamples(Examples):
    """Yields {"example": [sum(EXAMPLE_CHANNEL_COUNTS), height, width]}."""

    def __init__(self, subjects: list[Subject], lights: RandomLights, hard_light_probability: float = 0.4) -> None:
        self._views = [(subject, view_index) for subject in subjects for view_index in range(len(subject.views))]
        self._lights, self._hard_light_probability = lights, hard_light_probability
        self._photo_cache: FIFOCache[int, Tensor] = FIFOCache(POOL_SIZE + POOL_SIZE // 2)
        self._fitted_views: dict[int, FittedView | None] = {}

    def __getitem__(self, index: int) -> Batch:
        return self.draw(np.random.default_rng([self.seed, index]), index // CROPS_PER_PHOTO)

    def draw(self, rng: np.random.Generator, pool_start: int = 0) -> Batch:
        """Crop one of the POOL_SIZE photos from index `pool_start` on."""
        crop = _draw_crop(self._get_photo(pool_start + int(rng.integers(POOL_SIZE))), rng)
        # A change of white balance leaves the shading of the initial estimate as it is.
        log_gains = torch.from_numpy(rng.normal(0, _WHITE_BALANCE_LOG_STD, (3, 1, 1)))
        crop[PHOTO] += log_gains * (crop[MATTE] > _MIN_PERSON_MATTE)
        return {"example": crop}

    def _get_photo(self, photo_index: int) -> Tensor:
        if photo_index not in self._photo_cache:
            rng, view_count = np.random.default_rng([self.seed, photo_index, _PHOTO_STREAM]), len(self._views)
            candidates = (self._get_fitted_view((photo_index + offset) % view_count) for offset in range(view_count))
            if (view := next(filter(None, candidates), None)) is None:
                raise InputError("No view in the data has albedo, normals and a face; render it with `l2r stage`.")
            self._photo_cache[photo_index] = torch.from_numpy(self._synthesise_photo(view, rng)).permute(2, 0, 1).half()
        return self._photo_cache[photo_index]

    def _get_fitted_view(self, index: int) -> FittedView | None:
        if index not in self._fitted_views:
            subject, view_index = self._views[index]
            rng = np.random.default_rng([self.seed, index, _FIT_STREAM])
            self._fitted_views[index] = fit_view(subject.view(view_index), subject.lamps, rng)
        return self._fitted_views[index]

    def _synthesise_photo(self, view: FittedView, rng: np.random.Generator) -> Array:
        """Return an uncropped example, [height, width, channels]."""
        skin = view.skin
        albedo, specular_gain, cloth_mask = randomise_appearance(view.albedo, skin, view.estimate.network_face, rng)
        albedo, normals = sharpen_maps(albedo, view.normals, view.valid_mask, rng)
        normals = add_creases(normals, cloth_mask, rng)
        shading, specular = self._draw_shading(view, albedo, normals, rng)
        radiance = albedo * add_subsurface_scattering(shading, view.person_mask, skin, rng) + specular_gain * specular
        albedo = albedo * view.cavity

        def measure_skin_luminance(rgb: Array) -> Array:
            return compute_luminance(skin.compute_mean(rgb))

        target_luminance = float(measure_skin_luminance(albedo)) ** _EXPOSURE_ALBEDO_EXPONENT * _EXPOSURE_GAIN
        target_luminance *= np.exp(rng.normal(0, _EXPOSURE_LOG_STD))
        contrast, saturation = rng.uniform(*_CONTRAST_RANGE), rng.uniform(*_SATURATION_RANGE)
        # The camera's colour grade belongs in the target albedo too.
        exposed = [
            rgb * target_luminance / (measure_skin_luminance(rgb) + _LUMINANCE_EPSILON) for rgb in (radiance, albedo)
        ]
        radiance, albedo = (apply_colour_grade(rgb, target_luminance, contrast, saturation) for rgb in exposed)
        layers = (
            view.estimate.build_network_input(simulate_camera(radiance, rng)).channels,
            albedo / measure_skin_luminance(albedo),
            normals,
            view.depth_residual,
            view.valid_mask,
            skin.facial_skin / skin.facial_skin.max(),
        )
        return np.dstack([layer.astype(np.float32) for layer in layers])

    def _draw_shading(
        self, view: FittedView, albedo: Array, normals: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return RGB shading and specular, both [height, width, 3], under a random portrait light."""
        directions, view_direction = view.light_directions, view.camera_axes[:, 2]
        weights = lamp_weights(self._lights.draw(rng), directions)
        if rng.random() >= self._hard_light_probability:
            return view.shade_olat(add_key_light(weights, directions, view_direction, rng), normals)
        fill_weights, key_light = draw_hard_light(weights, directions, view_direction, rng)
        fill_shading, fill_specular = view.shade_olat(fill_weights, normals)
        roughness = rng.uniform(*_HARD_LIGHT_ROUGHNESS_RANGE)
        key_shading, key_specular = view.shade_directional(key_light, normals, albedo, roughness)
        return fill_shading + key_shading, fill_specular + key_specular


def _draw_crop(example: Tensor, rng: np.random.Generator) -> Tensor:
    """Crop `example` around the face with a random rotation, stretch and mirroring, which vary the few head shapes."""
    face_row, face_column = example[FACE].nonzero().float().mean(0).tolist()
    centre = np.array([face_column, face_row + _CROP_OFFSET_BELOW_FACE * _CROP_SHAPE[0]])
    centre = centre + rng.uniform(-1, 1, 2) * _CROP_JITTER_TEXELS
    roll = rng.normal(0, _ROLL_STD_RADIANS)
    zoom = np.exp(rng.normal(0, _ZOOM_LOG_STD) + rng.normal(0, _STRETCH_LOG_STD, 2))
    rotation = np.array([[math.cos(roll), -math.sin(roll)], [math.sin(roll), math.cos(roll)]])
    size = np.array([example.shape[2], example.shape[1]])
    matrix = np.column_stack([rotation * zoom * _CROP_SHAPE[::-1], 2 * centre - size]) / size[:, None]
    uvs = functional.affine_grid(torch.from_numpy(matrix).float()[None], [1, 1, *_CROP_SHAPE], align_corners=False)
    mode = "nearest" if rng.random() < _NEAREST_PROBABILITY else "bilinear"
    crop = functional.grid_sample(example[None].float(), uvs, mode, "border", align_corners=False)[0]

    # The last two channels weight the loss. They are zero at invalid texels and outside the photo.
    crop[-2:] = (crop[-2:] * (crop[-2] > _MIN_RESAMPLED_VALIDITY)) * (uvs[0].abs().amax(-1) < 1)
    x_components = *X_COMPONENTS, _TARGET_NORMAL_X
    for channel in x_components:
        transform = rotation / zoom[:, None] if channel == MIRROR_X else rotation
        crop[channel : channel + 2] = torch.tensordot(crop.new_tensor(transform), crop[channel : channel + 2], 1)
    return mirror_maps(crop, *x_components) if rng.random() < _MIRROR_PROBABILITY else crop
