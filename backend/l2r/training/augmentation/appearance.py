"""Randomise a person's albedo: complexion, make-up, beard, hair and clothes.

A `_LOG_RGB` constant is a direction in log RGB, which a random strength multiplies. A `_SCALE` is in texels, and a
`_DIVISOR` divides the size of the face.
"""

import cv2
import numpy as np

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.colour import compute_luminance
from ...imaging.filters import blur_gaussian, compute_local_mean
from ...perception.detection.landmarks import CHIN, LEFT_EYE, LIPS, RIGHT_EYE, Face
from ...perception.skin import SkinMasks
from ...stage.lights import WARM_LOG_RGB
from .noise import draw_value_noise

_NOSE_BASE_LANDMARK, _FOREHEAD_LANDMARK = 2, 151
_SKIN_LIKELIHOOD_EDGES = 0.05, 0.6
_CHIN_EDGES = -0.1, 0.1  # face sizes below the chin
_ALBEDO_LIMITS = 0.004, 0.95
_SKIN_SPECULAR_RANGE, _HAIR_SPECULAR_RANGE, _CLOTH_SPECULAR_EXPONENT = (0.5, 1.8), (0.2, 1), 3

# Clothes or hair replaced by skin.
_BARE_BODY_PROBABILITY, _BALD_PROBABILITY = 0.2, 0.15
_CERTAIN_SKIN_EXPONENT = 4
_FEATURE_BLUR_TEXELS, _FEATURE_MASK_SATURATION = 2, 0.3
_EXPOSED_SKIN_LOG_STD = 0.06

# Complexion.
_MELANIN_STD, _MELANIN_LOG_RGB = 0.12, (1, 1.15, 1.3)
_UNDERTONE_STD, _UNDERTONE_LOG_RGB = 0.06, (1, 0, -0.7)
_BLUE_LOG_MEAN_STD = 0.04, 0.06
_REDNESS_DIVISOR, _MAX_REDNESS, _REDNESS_LOG_RGB = 4, 0.09, (0.2, -1, -0.8)
_GRAIN_SCALE, _MAX_GRAIN = 1.3, 0.06
_FRECKLE_PROBABILITY, _FRECKLE_SCALE, _FRECKLE_NOISE_EDGES = 0.3, 1.5, (1.2, 2.2)
_FRECKLE_STRENGTH_RANGE, _FRECKLE_LOG_RGB = (0.1, 0.7), (0.8, 1, 1.2)

_MAKE_UP_PROBABILITY = 0.3
_LIP_BLUR_TEXELS, _MAX_LIPSTICK, _LIPSTICK_MAX_RED, _LIPSTICK_BLUE = 0.6, 1.5, 0.6, 0.8  # absorption relative to green
_EYELID_OFFSET_TEXELS, _EYELID_BLUR_DIVISOR = -2, 30
_MAX_EYE_SHADOW, _EYE_SHADOW_CHANNEL_RANGE = 2, (0.5, 1.2)

_BEARD_PROBABILITY = 0.25
_BEARD_LINE_RANGE = -0.02, 0.06  # face sizes below the nose
_BEARD_LINE_SCALE_DIVISOR, _BEARD_LINE_AMPLITUDE_DIVISOR = 5, 40
_BEARD_EDGES_TEXELS, _BEARD_BLUR_TEXELS = (-2, 4), 1.5
_STUBBLE_CONTRAST, _STUBBLE_SCALE = 0.35, 1.1
_BEARD_STRENGTH_RANGE, _BEARD_LOG_RGB = (0.2, 2), (1.1, 1, 0.9)

# Fair or grey hair and pale clothes, of which the stage has few.
_DYE_PROBABILITY = 0.45
_MAX_BLONDNESS, _BLOND_LOG_RGB = 0.7, (0, -0.8, -1.6)
_CLOTH_DYE_LOG_STD = 0.4
_DYE_LOG_ALBEDO_RANGE, _DYE_CONTRAST_RANGE = (-3, -0.4), (0.3, 1)
_DETAIL_BLACK_LEVEL, _MIN_REGION_WEIGHT = 0.02, 1e-6
_HAIR_LOG_STD, _HAIR_WARMTH_STD, _HAIR_GRAIN_SCALE, _MAX_HAIR_GRAIN = 0.3, 0.08, 1.2, 0.25
_CLOTH_LOG_STD, _CLOTH_TINT_PROBABILITY = 0.3, 0.5

_HAT_PROBABILITY = 0.12
_BRIM_OFFSET_RANGE = -0.3, 0.05  # face sizes below the forehead
_BRIM_AMPLITUDE_DIVISOR, _BRIM_EDGES_TEXELS = 20, (0.7, -0.7)
_HAT_LOG_ALBEDO_RANGE, _HAT_LOG_STD, _MAX_HAT_ALBEDO = (-4, 0.5), 0.6, 0.9

# Convex patches and prints on the clothes. Positions and radii are in face sizes from the centre of the face.
_HAIR_PATCH_PROBABILITY = 0.25
_PATCH_COUNTS = 0, 0, 2, 5, 16  # equally likely
_PATCH_CENTRE_MEAN, _PATCH_CENTRE_STD, _PATCH_RADIUS_RANGE = (0, 0.5), (0.6, 1), (0.03, 0.45)
_PATCH_LOG_ALBEDO_RANGE, _PATCH_LOG_STD, _PATCH_BLUR_TEXELS = (-4, 0), 0.7, 0.5
_PRINT_PROBABILITY, _PRINT_SHARPNESS, _PRINT_SCALE_RANGE = 0.3, 3, (1, 8)
_MAX_PRINT_CONTRAST, _PRINT_LOG_STD = 0.4, 0.1


def randomise_appearance(
    albedo: Array, skin: SkinMasks, face: Face, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Return a new linear albedo [height, width, 3], a specular gain [height, width, 1] and a cloth mask."""
    editor = _AlbedoEditor(albedo, skin, face, rng)
    below_chin = smoothstep(*_CHIN_EDGES, (editor.rows - face.landmarks[CHIN, 1]) / face.size)
    for region, probability in ((below_chin, _BARE_BODY_PROBABILITY), (1 - below_chin, _BALD_PROBABILITY)):
        if rng.random() < probability:
            editor.expose_skin(region)
    editor.vary_complexion()
    if rng.random() < _MAKE_UP_PROBABILITY:
        editor.add_make_up()
    if rng.random() < _BEARD_PROBABILITY:
        editor.add_beard()

    hair_mask, cloth_mask = (1 - editor.skin_mask) * (1 - below_chin), (1 - editor.skin_mask) * below_chin
    editor.recolour_hair_and_cloth(hair_mask, cloth_mask)
    if rng.random() < _HAT_PROBABILITY:
        editor.add_hat()
    patches_cover_hair = rng.random() < _HAIR_PATCH_PROBABILITY
    patch_region = cloth_mask + hair_mask * (1 - blur_gaussian(skin.face, 1)) * patches_cover_hair
    for _ in range(rng.choice(_PATCH_COUNTS)):
        editor.add_patch(patch_region)
    if rng.random() < _PRINT_PROBABILITY:
        editor.add_print(cloth_mask)

    specular_gain = (
        editor.skin_mask * rng.uniform(*_SKIN_SPECULAR_RANGE)
        + hair_mask * rng.uniform(*_HAIR_SPECULAR_RANGE)
        + cloth_mask * rng.random() ** _CLOTH_SPECULAR_EXPONENT
    )
    return editor.compose_albedo(), specular_gain[..., None].astype(np.float32), cloth_mask


class _AlbedoEditor:
    """Accumulates random edits of two kinds: colours blended into the albedo, and gains that multiply it at the end."""

    def __init__(self, albedo: Array, skin: SkinMasks, face: Face, rng: np.random.Generator) -> None:
        self._albedo, self._skin, self._face, self._rng = albedo, skin, face, rng
        self._shape = skin.face.shape
        self._log_gain = np.zeros((*self._shape, 3), np.float32)
        self.rows = np.asarray(np.indices(self._shape, np.float32)[0])
        self.skin_mask: Array = np.maximum(smoothstep(*_SKIN_LIKELIHOOD_EDGES, skin.likelihood), skin.face)

    def compose_albedo(self) -> Array:
        return np.asarray((self._albedo * np.exp(self._log_gain)).clip(*_ALBEDO_LIMITS), np.float32)

    def expose_skin(self, region: Array) -> None:
        """Give everything in `region` but the facial features the mean colour of the skin."""
        certain_skin = self.skin_mask * np.maximum(self._skin.face, self._skin.likelihood**_CERTAIN_SKIN_EXPONENT)
        weight = region * (1 - cv2.erode(certain_skin, np.ones((3, 3))))
        features = blur_gaussian(self._skin.features, _FEATURE_BLUR_TEXELS).clip(0, _FEATURE_MASK_SATURATION)
        weight *= 1 - features / _FEATURE_MASK_SATURATION
        colour = self._skin.compute_mean(self._albedo) * np.exp(self._rng.normal(0, _EXPOSED_SKIN_LOG_STD))
        self._blend_colour(weight, colour)
        self.skin_mask = np.maximum(self.skin_mask, region)

    def vary_complexion(self) -> None:
        rng, mask = self._rng, self.skin_mask
        melanin = rng.normal(0, _MELANIN_STD) * np.array(_MELANIN_LOG_RGB)
        self._add_log_gain(mask, melanin + rng.normal(0, _UNDERTONE_STD) * np.array(_UNDERTONE_LOG_RGB))
        self._add_log_gain(mask, np.array([0, 0, rng.normal(*_BLUE_LOG_MEAN_STD)]))
        redness = self._draw_noise(self._face.size / _REDNESS_DIVISOR)
        self._add_log_gain(mask * redness, rng.uniform(0, _MAX_REDNESS) * np.array(_REDNESS_LOG_RGB))
        self._add_log_gain(mask * self._draw_noise(_GRAIN_SCALE), rng.uniform(0, _MAX_GRAIN) * np.ones(3))
        if rng.random() < _FRECKLE_PROBABILITY:
            freckles = smoothstep(*_FRECKLE_NOISE_EDGES, self._draw_noise(_FRECKLE_SCALE))
            self._add_log_gain(mask * freckles, -rng.uniform(*_FRECKLE_STRENGTH_RANGE) * np.array(_FRECKLE_LOG_RGB))

    def add_make_up(self) -> None:
        rng, face = self._rng, self._face
        lips = blur_gaussian(face.draw_mask(LIPS, self._shape), _LIP_BLUR_TEXELS)
        strength = rng.uniform(0, _MAX_LIPSTICK)
        self._add_log_gain(lips, -strength * np.array([rng.uniform(0, _LIPSTICK_MAX_RED), 1, _LIPSTICK_BLUE]))
        eyes = face.draw_mask(LEFT_EYE, self._shape) + face.draw_mask(RIGHT_EYE, self._shape)
        eyelids = blur_gaussian(np.roll(eyes, _EYELID_OFFSET_TEXELS, 0), face.size / _EYELID_BLUR_DIVISOR)
        self._add_log_gain(eyelids, -rng.uniform(0, _MAX_EYE_SHADOW) * rng.uniform(*_EYE_SHADOW_CHANNEL_RANGE, 3))

    def add_beard(self) -> None:
        rng, skin, size = self._rng, self._skin, self._face.size
        top_row = self._face.landmarks[_NOSE_BASE_LANDMARK, 1] + rng.uniform(*_BEARD_LINE_RANGE) * size
        top_rows = top_row + self._draw_noise(size / _BEARD_LINE_SCALE_DIVISOR) * size / _BEARD_LINE_AMPLITUDE_DIVISOR
        below_top = smoothstep(*_BEARD_EDGES_TEXELS, self.rows - top_rows)
        beard = below_top * blur_gaussian(skin.face, _BEARD_BLUR_TEXELS) * (1 - skin.features)
        stubble = 1 + _STUBBLE_CONTRAST * self._draw_noise(_STUBBLE_SCALE)
        self._add_log_gain(beard * stubble, -rng.uniform(*_BEARD_STRENGTH_RANGE) * np.array(_BEARD_LOG_RGB))

    def recolour_hair_and_cloth(self, hair_mask: Array, cloth_mask: Array) -> None:
        rng = self._rng
        hair_tint = np.exp(rng.uniform(0, _MAX_BLONDNESS) * np.array(_BLOND_LOG_RGB))
        cloth_tint = np.exp(rng.normal(0, _CLOTH_DYE_LOG_STD, 3) * rng.random())
        for region, tint in ((hair_mask, hair_tint), (cloth_mask, cloth_tint)):
            if rng.random() < _DYE_PROBABILITY:
                self._dye_region(region, tint)
        hair_log_gain = rng.normal(0, _HAIR_LOG_STD) + rng.normal(0, _HAIR_WARMTH_STD) * np.array(WARM_LOG_RGB)
        self._add_log_gain(hair_mask, hair_log_gain)
        hair_grain = self._draw_noise(_HAIR_GRAIN_SCALE)
        self._add_log_gain(hair_mask * hair_grain, rng.uniform(0, _MAX_HAIR_GRAIN) * np.ones(3))
        brightness, channel_shifts = rng.normal(0, _CLOTH_LOG_STD), rng.normal(0, _CLOTH_LOG_STD, 3)
        self._add_log_gain(cloth_mask, brightness + channel_shifts * (rng.random() < _CLOTH_TINT_PROBABILITY))

    def add_hat(self) -> None:
        """Cover everything above a wavy line on the forehead with one colour, like a hat or a scarf."""
        size = self._face.size
        offset = self._rng.uniform(*_BRIM_OFFSET_RANGE) + self._draw_noise(2 * size) / _BRIM_AMPLITUDE_DIVISOR
        brim_rows = self._face.landmarks[_FOREHEAD_LANDMARK, 1] + size * offset
        colour = self._draw_colour(_HAT_LOG_ALBEDO_RANGE, _HAT_LOG_STD).clip(0, _MAX_HAT_ALBEDO)
        self._blend_colour(smoothstep(*_BRIM_EDGES_TEXELS, self.rows - brim_rows), colour)

    def add_patch(self, region: Array) -> None:
        rng, size = self._rng, self._face.size
        centre = self._face.centre + rng.normal(_PATCH_CENTRE_MEAN, _PATCH_CENTRE_STD) * size
        corners = centre + rng.normal(0, size * rng.uniform(*_PATCH_RADIUS_RANGE), (4, 2))
        patch = cv2.fillConvexPoly(np.zeros(self._shape, np.float32), cv2.convexHull(corners.astype(np.int32)), (1,))
        colour = self._draw_colour(_PATCH_LOG_ALBEDO_RANGE, _PATCH_LOG_STD)
        self._blend_colour(region * blur_gaussian(patch, _PATCH_BLUR_TEXELS), colour)

    def add_print(self, cloth_mask: Array) -> None:
        rng = self._rng
        pattern = np.tanh(_PRINT_SHARPNESS * self._draw_noise(rng.uniform(*_PRINT_SCALE_RANGE)))
        self._add_log_gain(cloth_mask * pattern, rng.uniform(0, _MAX_PRINT_CONTRAST) + rng.normal(0, _PRINT_LOG_STD, 3))

    def _dye_region(self, region: Array, tint: Array) -> None:
        """Replace the colour in `region`, keeping some of its luminance detail."""
        luminance = compute_luminance(self._albedo)
        local_mean = compute_local_mean(luminance, region + _MIN_REGION_WEIGHT, self._face.size)
        detail = (luminance + _DETAIL_BLACK_LEVEL) / (local_mean + _DETAIL_BLACK_LEVEL)
        colour = tint * np.exp(self._rng.uniform(*_DYE_LOG_ALBEDO_RANGE))
        self._blend_colour(region, colour * detail[..., None] ** self._rng.uniform(*_DYE_CONTRAST_RANGE))

    def _draw_colour(self, log_albedo_range: tuple[float, float], max_log_std: float) -> Array:
        rng = self._rng
        return np.exp(rng.uniform(*log_albedo_range) + rng.normal(0, max_log_std, 3) * rng.random())

    def _draw_noise(self, scale_texels: float) -> Array:
        return draw_value_noise(self._rng, self._shape, scale_texels)

    def _blend_colour(self, weight: Array, colour: Array) -> None:
        self._albedo = self._albedo + weight[..., None] * (colour - self._albedo)

    def _add_log_gain(self, weight: Array, log_rgb: Array) -> None:
        self._log_gain += weight[..., None] * log_rgb.astype(np.float32)
