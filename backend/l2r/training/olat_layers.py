"""Separate OLAT images into diffuse shading and specular reflection, so that the albedo can be replaced."""

import numpy as np

from ..core.types import Array

_ALBEDO_OFFSET, _DIVISOR_OFFSET = 0.003, 0.01  # keep the quotient stable on black surfaces
_BOUNCE_COSINE, _MAX_BOUNCE_COSINE = 0.1, 0.2  # indirect light, as a term added to the cosine


def separate_shading_and_specular(radiance: Array, albedo: Array, normals: Array, light_directions: Array) -> Array:
    """Return [light_count, 4, pixel_count]: RGB shading, then grey specular radiance.

    `radiance` is [light_count, 3, pixel_count], `albedo` and `normals` are [pixel_count, 3], and `light_directions` is
    in the frame of the normals. Whatever exceeds the Lambertian response and some bounce light counts as specular.
    """
    offset_albedo = albedo.T + _ALBEDO_OFFSET
    cosine = (light_directions.astype(np.float32) @ normals.T).clip(0)[:, None]
    specular = (radiance - offset_albedo * (cosine + _BOUNCE_COSINE) / np.pi).min(1, keepdims=True).clip(0)
    shading = (radiance - specular) / (offset_albedo + _DIVISOR_OFFSET)
    return np.concatenate([np.minimum(shading, (cosine + _MAX_BOUNCE_COSINE) / np.pi), specular], 1)
