"""Converting relative to absolute albedo, so that the face has its estimated colour under uniform white light."""

from dataclasses import replace

import numpy as np

from l2r_models.interpolation import smoothstep

from ...core.types import Array
from ...imaging.colour import compute_luminance
from ...imaging.filters import blur_gaussian
from ...imaging.tensor_maps import array_to_map, map_to_array, normalise_vectors
from ...perception.cutout import LightFit
from ...perception.skin import SkinMasks
from ...rendering.brdf import SKIN_REFLECTANCE
from ...rendering.height_field import HeightField
from ...rendering.light_sources import LightSources
from ...rendering.material import Material
from ...rendering.shading import compute_incident_light, compute_specular
from ...rendering.view import View
from ...scene.light import Light
from ..geometry.layout import CutoutLayout
from .colour_cast import estimate_skin_colour
from .delighting import DelightingResult

# As fractions of the face's mean colour in the photo.
_MAX_SKIN_SPECULAR_FRACTION, _MIN_SKIN_DIFFUSE_FRACTION = 0.5, 0.2

# The specular that is subtracted from materials other than skin.
_MAX_SPECULAR_FRACTION = 0.6  # of the darkest channel
_SPECULAR_SIGMA_TEXELS = 1.5
_MIN_DIFFUSE_FRACTION = 0.3

# The edges of smoothsteps, from the head's centre.
_BODY_HEIGHT_METRES = -0.11, -0.2  # from the chin to the collar
_FIGURE_LENGTH_METRES = 0.75, 1.1  # of the visible body

_COLOUR_EPSILON, _GAIN_EPSILON = 1e-6, 1e-9


def fit_skin_albedo(
    rgb: Array,
    delighting: DelightingResult,
    skin: SkinMasks,
    illuminant_cues: list[Array],
    front: HeightField,
    material: Material,
    photo_view: View,
) -> LightFit:
    """Return the skin albedo that renders, under uniform white light, as the face's colour in `rgb` less its cast.

    Without `illuminant_cues` no cast is removed. If no skin is visible, the result is for the dominant colour.
    """
    device, relative_albedo = front.points.device, delighting.albedo
    photo_colour = skin.compute_mean(rgb) + _COLOUR_EPSILON
    trial_material = replace(material, albedo=array_to_map(relative_albedo * photo_colour, device))
    view_directions = normalise_vectors(photo_view.compute_view_vectors(front.points))
    incident_light = compute_incident_light(front, trial_material, LightSources.from_light(Light.uniform(), device))
    specular = map_to_array(compute_specular(front, trial_material, incident_light, view_directions))
    mean_specular = np.minimum(skin.compute_mean(specular), _MAX_SKIN_SPECULAR_FRACTION * photo_colour)
    mean_specular *= skin.likelihood.any()  # `scale_albedo` subtracts that of other materials
    mean_shading = skin.compute_mean(relative_albedo * map_to_array(incident_light.diffuse)) + _COLOUR_EPSILON

    target_colour = photo_colour
    if illuminant_cues:
        # The network predicts only a hue, so its diffuse colour is scaled to the photo's luminance.
        diffuse = delighting.skin_colour * mean_shading
        diffuse = diffuse * compute_luminance(photo_colour - mean_specular) / compute_luminance(diffuse)
        target_colour = estimate_skin_colour(photo_colour, diffuse + mean_specular, illuminant_cues)
    skin_albedo = np.maximum(target_colour - mean_specular, _MIN_SKIN_DIFFUSE_FRACTION * photo_colour) / mean_shading
    white_balance = target_colour / photo_colour
    return LightFit(delighting.light_weights, skin_albedo.astype(np.float32), white_balance.astype(np.float32))


def scale_albedo(
    relative_albedo: Array, rgb: Array, skin: SkinMasks, material: Material, light_fit: LightFit, layout: CutoutLayout
) -> Array:
    """Return the absolute albedo [height, width, 3]. `rgb` is the photo plus the black level.

    Removing the specular from skin saturates its colour. Clothes, hair and teeth do not get that change of hue: they
    are white-balanced, and lose only their own specular.
    """
    skin_albedo = relative_albedo * light_fit.skin_albedo
    gain = skin.compute_mean(skin_albedo) / skin.compute_mean(rgb) + _GAIN_EPSILON
    other_albedo = skin_albedo * (light_fit.white_balance * compute_luminance(gain) / gain)
    other_albedo = _match_body_brightness(other_albedo, rgb, skin, layout)
    specular = np.minimum(
        SKIN_REFLECTANCE * map_to_array(material.specular_strength)[..., 0],
        _MAX_SPECULAR_FRACTION * blur_gaussian(other_albedo.min(-1), _SPECULAR_SIGMA_TEXELS),
    )
    other_albedo = np.maximum(other_albedo - specular[..., None], _MIN_DIFFUSE_FRACTION * other_albedo)
    skin_weight = (skin.likelihood * (1 - skin.features))[..., None]
    return np.asarray(other_albedo + skin_weight * (skin_albedo - other_albedo), np.float32)


def _match_body_brightness(albedo: Array, rgb: Array, skin: SkinMasks, layout: CutoutLayout) -> Array:
    """Scale `albedo` on the clothes, so that they have the mean luminance that they have in `rgb`.

    A light that is fitted to a face does not describe a full-length figure, nor one fitted to a cheek the rest of the
    person. A bust with a face is unchanged.
    """
    alpha, y = layout.alpha * layout.grid.compute_photo_mask(), layout.grid.compute_texel_centres()[1]
    body_mask = np.ones_like(alpha)
    if layout.has_face:
        figure_weight = float(smoothstep(*_FIGURE_LENGTH_METRES, np.max(-y * (alpha > 0.5))))
        body_mask = figure_weight * smoothstep(*_BODY_HEIGHT_METRES, y)
    weight = alpha * body_mask * (1 - skin.likelihood) + _GAIN_EPSILON
    target, current = (
        np.average(compute_luminance(values), weights=weight) + _COLOUR_EPSILON for values in (rgb, albedo)
    )
    return np.asarray(albedo * (target / current) ** body_mask[..., None], np.float32)
