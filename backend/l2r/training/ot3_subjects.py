"""Preparation of stage views for OT3 training: intrinsic decomposition, then random appearance, crop and flip."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from l2r_models.resampling import resize_antialiased

from ..core.types import Array
from ..imaging.colour import linear_to_srgb_bytes
from ..imaging.filters import resize_image
from ..perception.detection.faces import detect_faces
from ..perception.detection.landmarks import Face
from ..perception.skin import SkinMasks, segment_skin
from ..scene.camera import Camera
from ..stage.dataset import Subject
from .augmentation.appearance import randomise_appearance
from .olat_layers import separate_shading_and_specular

_DEFAULT_VIEW_WIDTH_METRES = 0.6  # for a camera without a window
_MIN_DECOMPOSED_ALPHA = 0.02
_DETECTION_BACKGROUND_GREY = 0.3

_CROP_SIZE_RANGE_METRES = (0.27, 0.95)  # log-uniform: from the head alone to the waist
_HEADROOM_RANGE_METRES = (0.09, 0.17)  # above the head's centre
_HEADROOM_FRACTION = 0.04  # of the crop's size, in addition
_HEAD_POSITION_SIGMA = 0.07  # horizontally, as a fraction of the crop's size
_FLIP_PROBABILITY = 0.5
_MIRROR_X = np.array([-1, 1, 1], np.float32)

# Automatic exposure moves the bright albedo half of the way to the target, on a logarithmic scale.
_BRIGHT_ALBEDO_QUANTILE = 0.85
_TARGET_BRIGHT_ALBEDO = 0.25
_ALBEDO_OFFSET = 0.01
_MAX_EXPOSURE_CORRECTION = 3
_EXPOSURE_EXPONENT = 0.5


@dataclass(frozen=True)
class DecomposedView:
    """A view's one-light-at-a-time (OLAT) images, separated into albedo, shading and specular."""

    subject_name: str
    layers: Tensor  # float16 [lights, 4, height, width]: RGB shading and specular, premultiplied
    light_directions: Array  # [lights, 3], in portrait space
    matte: Array  # [height, width]
    albedo: Array  # [height, width, 3]
    normals: Array  # [height, width, 3]; 0 if unknown
    skin_and_face: tuple[SkinMasks, Face] | None  # None if the appearance cannot be randomised
    head_centre: Array  # (x, y) in pixels
    pixel_size_metres: float


@dataclass(frozen=True)
class AugmentedCrop:
    """A square crop of one subject with a randomised appearance, ready for relighting."""

    subject_name: str
    olat: Tensor  # bfloat16 [3, lights, pixels], premultiplied
    light_directions: Array  # [lights, 3], in portrait space
    matte: Array  # [size, size, 1]
    normals: Array  # [size, size, 3]
    exposure: float  # the gain that a camera's automatic exposure would apply

    def relight_olat(self, light_weights: Array) -> Array:
        """Return premultiplied images [count, size, size, 3] for `light_weights` [count, lights, 3]."""
        images = torch.from_numpy(light_weights).permute(2, 0, 1).bfloat16() @ self.olat
        return images.float().permute(1, 2, 0).view(len(light_weights), *self.matte.shape[:2], 3).numpy()


def decompose_view(subject: Subject, view_index: int) -> DecomposedView:
    """Read and decompose a view. A capture has no albedo pass, so its OLAT images are the shading of white albedo."""
    view = subject.view(view_index)
    window, (height, width) = view.camera.window, view.matte.shape
    pixel_size = (window.width if window else _DEFAULT_VIEW_WIDTH_METRES) / width
    head_centre = np.array([-window.left, window.top]) / pixel_size if window else np.array([width / 2, height / 4])
    camera_directions = subject.lamps @ view.camera.axes
    olat, layers = view.olat.transpose(0, 3, 1, 2), np.zeros((len(camera_directions), 4, height, width), np.float16)
    if view.albedo is None or view.normals is None:
        albedo = np.ones((height, width, 3), np.float32)
        normals, skin_and_face = np.zeros_like(albedo), None
        layers[:, :3] = olat
    else:
        albedo, normals, is_covered = view.albedo, view.normals, view.matte > _MIN_DECOMPOSED_ALPHA
        alpha = view.matte[is_covered]
        radiance = olat[..., is_covered] / alpha
        separated = separate_shading_and_specular(radiance, albedo[is_covered], normals[is_covered], camera_directions)
        layers[..., is_covered] = separated * alpha
        skin_and_face = _detect_skin_and_face(albedo, normals, view.matte, pixel_size)
    return DecomposedView(
        subject_name=subject.name,
        layers=torch.from_numpy(layers),
        light_directions=(camera_directions @ Camera().axes.T).astype(np.float32),
        matte=view.matte,
        albedo=albedo,
        normals=normals,
        skin_and_face=skin_and_face,
        head_centre=head_centre,
        pixel_size_metres=pixel_size,
    )


def augment_view(view: DecomposedView, size: int, rng: Generator) -> AugmentedCrop:
    """Randomise the appearance of `view`, crop it at random, resize it to `size` pixels and flip it at random."""
    albedo, specular_gain = view.albedo, np.ones_like(view.matte)[..., None]
    if view.skin_and_face:
        albedo, specular_gain, _ = randomise_appearance(albedo, *view.skin_and_face, rng)
    crop = _draw_crop_slices(view, rng)

    shading, specular = view.layers[..., *crop].float().tensor_split([3], 1)
    albedo_map, gain_map = (torch.from_numpy(image[crop]).permute(2, 0, 1) for image in (albedo, specular_gain))
    olat = resize_antialiased(shading.mul_(albedo_map).addcmul_(specular, gain_map), (size, size))
    matte, normals = resize_image(view.matte[crop], (size, size)), resize_image(view.normals[crop], (size, size))
    light_directions = view.light_directions
    if rng.random() < _FLIP_PROBABILITY:
        olat, matte = olat.flip(3), matte[:, ::-1]
        normals, light_directions = normals[:, ::-1] * _MIRROR_X, light_directions * _MIRROR_X
    return AugmentedCrop(
        subject_name=view.subject_name,
        olat=olat.transpose(0, 1).flatten(2).bfloat16().contiguous(),
        light_directions=light_directions,
        matte=matte[..., None].copy(),
        normals=normals,
        exposure=_compute_exposure(albedo[crop], view.matte[crop]),
    )


def _detect_skin_and_face(
    albedo: Array, normals: Array, matte: Array, pixel_size_metres: float
) -> tuple[SkinMasks, Face] | None:
    """Detect the largest face in a frontally lit render over grey, and segment its skin in `albedo`."""
    grey = _DETECTION_BACKGROUND_GREY
    faces = detect_faces(linear_to_srgb_bytes(grey + matte[..., None] * (albedo * normals[..., 2:] - grey)))
    return (segment_skin(albedo, matte, faces[0], pixel_size_metres), faces[0]) if faces else None


def _draw_crop_slices(view: DecomposedView, rng: Generator) -> tuple[slice, slice]:
    """Draw a square inside `view`, with the head near the middle of its top edge."""
    size_metres = np.exp(rng.uniform(*np.log(_CROP_SIZE_RANGE_METRES)))
    size = min(round(size_metres / view.pixel_size_metres), min(view.matte.shape))
    headroom = rng.uniform(*_HEADROOM_RANGE_METRES) / view.pixel_size_metres + _HEADROOM_FRACTION * size
    corner = view.head_centre - [size * rng.normal(0.5, _HEAD_POSITION_SIGMA), headroom]
    left, top = corner.clip(0, np.subtract(view.matte.shape[::-1], size)).astype(int)
    return slice(top, top + size), slice(left, left + size)


def _compute_exposure(albedo: Array, matte: Array) -> float:
    bright_albedo = np.quantile(albedo.mean(-1)[matte >= matte.mean()], _BRIGHT_ALBEDO_QUANTILE)
    correction = min(_TARGET_BRIGHT_ALBEDO / (bright_albedo + _ALBEDO_OFFSET), _MAX_EXPOSURE_CORRECTION)
    return float(correction**_EXPOSURE_EXPONENT)
