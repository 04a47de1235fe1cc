"""Colour constancy: estimating the colour of the photo's light, and from it the colour of the skin.

One photo cannot distinguish dark skin from dim light, so the photo is assumed to be well exposed and the face keeps its
mean luminance. A colour cast is removed only as far as all cues other than the skin agree on it.

Tints, casts and illuminant cues are arrays [2] of log(red / green) and log(blue / green), where 0 is neutral.
"""

import numpy as np

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.colour import compute_chroma, compute_luminance, srgb_to_linear
from ...imaging.filters import resize_image
from ...perception.cutout import Cutout
from ...perception.detection.box import Box
from ...perception.detection.landmarks import LEFT_EYE, RIGHT_EYE
from ...perception.skin import SkinMasks, segment_skin
from ..geometry.layout import CutoutLayout

_SKIN_HUE_DEGREES = -56, -5
_CAST_MAGNITUDES = 0.08, 0.2  # between which a cast goes from being ignored to being removed
_NETWORK_CAST_GAIN = 3  # the network predicts about a third of a cast, as it must allow for every skin colour
_SCLERA_TINT = 0.2, -0.1
_MIN_CLOTH_SQUARE_METRES, _MIN_EYE_SQUARE_METRES = 0.01, 2e-4
_EPSILON = 1e-9


def rgb_to_tint(rgb: Array) -> Array:
    """Return the tint of the linear colour `rgb` [3]."""
    return compute_chroma(rgb / (compute_luminance(rgb) + _EPSILON))


def tint_to_rgb(tint: Array) -> Array:
    """Return the linear colour [3] that has `tint` and a mean of 1."""
    rgb = np.exp([tint[0], 0, tint[1]])
    return np.asarray(rgb / rgb.mean(), np.float32)


def estimate_colour_cast(illuminant_cues: list[Array], network_estimate: Array) -> Array:
    """Return a cast in the direction of the cues' mean, no larger than any cue or `network_estimate` supports."""
    mean_cue = np.mean(illuminant_cues, axis=0)
    direction = mean_cue / (np.hypot(*mean_cue) + _EPSILON)
    magnitude = min(cue @ direction for cue in [*illuminant_cues, network_estimate])
    return np.asarray(direction * magnitude * smoothstep(*_CAST_MAGNITUDES, magnitude))


def estimate_reference_cast(illuminant_cues: list[Array], network_estimate: Array) -> Array:
    """Return the cast of a reference portrait: the median of the estimates, with one or two more that are neutral.

    No single estimate, such as that from the skin, can determine it.
    """
    estimates = [*illuminant_cues, network_estimate]
    neutral_estimates = [np.zeros(2)] * (1 + len(estimates) % 2)
    return np.asarray(np.median([*estimates, *neutral_estimates], axis=0))


def compute_network_cast(photo_colour: Array, predicted_colour: Array) -> Array:
    """Return the cast implied by the face's mean RGB in the photo and the network's prediction for white light."""
    return np.asarray(_NETWORK_CAST_GAIN * (rgb_to_tint(photo_colour) - rgb_to_tint(predicted_colour)))


def estimate_skin_colour(photo_colour: Array, predicted_colour: Array, illuminant_cues: list[Array]) -> Array:
    """Return the face's mean RGB under white light, with the luminance of `photo_colour`."""
    cast = estimate_colour_cast(illuminant_cues, compute_network_cast(photo_colour, predicted_colour))
    tint = rgb_to_tint(photo_colour) - cast

    # A remaining hue that no skin has is also attributed to the light. A neutral colour is unchanged.
    min_hue, max_hue = np.radians(_SKIN_HUE_DEGREES)
    tint_hue = np.arctan2(tint[1], tint[0])
    hue_radians = np.clip(tint_hue, min_hue, max_hue)
    direction = np.array([np.cos(hue_radians), np.sin(hue_radians)])
    rgb = tint_to_rgb(direction * max(tint @ direction, 0))
    return np.asarray(rgb * compute_luminance(photo_colour) / compute_luminance(rgb))


def measure_illuminant_cues(cutout: Cutout) -> list[Array]:
    """Return the result of `measure_cues_on_grid` for a cutout that has no layout yet."""
    layout = CutoutLayout(cutout)
    rgb = layout.grid.resample_image(cutout.rgb).clip(0)
    skin = segment_skin(rgb, layout.alpha, layout.face, layout.grid.texel_size, layout.visibility)
    return measure_cues_on_grid(cutout, layout, rgb, skin)


def measure_cues_on_grid(cutout: Cutout, layout: CutoutLayout, rgb: Array, skin: SkinMasks) -> list[Array]:
    """Return the light's tint according to the background and, if they are large enough, the clothes and the sclera.

    `rgb` [height, width, 3] and `skin` are on the layout's grid.
    """
    grid, texel_area = layout.grid, layout.grid.texel_size**2
    thumbnail = srgb_to_linear(resize_image(cutout.preview, (64, 64)))
    background_mask = 1 - Box(0, 0, *cutout.size).paste_image(cutout.alpha, cutout.box, thumbnail.shape)
    cues = [rgb_to_tint(np.tensordot(background_mask, thumbnail, 2))]

    is_below_chin = grid.compute_texel_centres()[1] < -0.13
    cloth_mask = layout.alpha * (1 - skin.likelihood) * is_below_chin * grid.compute_photo_mask()
    if cloth_mask.sum() * texel_area > _MIN_CLOTH_SQUARE_METRES:
        cues.append(rgb_to_tint(np.tensordot(cloth_mask, rgb, 2)))

    eye_colours = rgb[layout.face.draw_mask(LEFT_EYE, rgb.shape) + layout.face.draw_mask(RIGHT_EYE, rgb.shape) > 0]
    if cutout.has_face and len(eye_colours) * texel_area > _MIN_EYE_SQUARE_METRES:
        whiteness = eye_colours.min(1)
        cues.append(rgb_to_tint(eye_colours[whiteness >= np.quantile(whiteness, 0.8)].mean(0)) - _SCLERA_TINT)
    return cues
