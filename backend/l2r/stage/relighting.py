"""Image-based relighting (the paper's Eq. 1): any light is a weighted sum of a person's OLAT images."""

import numpy as np
import torch

from ..core.types import Array
from ..scene.equirectangular import compute_map_directions, compute_solid_angles, sample_environment_map
from ..scene.light import Light

_BACKDROP_TAN_HALF_FOV = 0.4  # the paper's 45 mm lens
_LIGHTS_PER_CHUNK = 16  # converted to float32 at a time


def render_backdrop(light: Light, size: int) -> Array:
    """Return the environment behind the person, [size, size, 3] linear RGB, from a camera on the -Y axis."""
    offsets = np.linspace(-_BACKDROP_TAN_HALF_FOV, _BACKDROP_TAN_HALF_FOV, size)
    x, z = np.meshgrid(offsets, -offsets)
    rays = np.dstack([x, np.ones_like(x), z]) / np.sqrt(1 + x * x + z * z)[..., None]
    return sample_environment_map(light.environment.radiance, rays @ light.scene_to_map.T) * light.strength


def lamp_weights(light: Light, light_directions: Array) -> Array:
    """Return the RGB irradiance [light_count, 3] that `light` gives each of `light_directions` [light_count, 3].

    Every texel goes to its nearest direction (a spherical Voronoi partition), so a sun casts one shadow.
    """
    radiance = light.environment.radiance
    texel_directions = compute_map_directions(len(radiance)).reshape(-1, 3).astype(np.float32)
    nearest_indices = (texel_directions @ (light.scene_to_map @ light_directions.T).astype(np.float32)).argmax(1)
    texel_power = (radiance * compute_solid_angles(*radiance.shape[:2])).reshape(-1, 3) * light.strength
    channel_sums = [np.bincount(nearest_indices, channel, len(light_directions)) for channel in texel_power.T]
    return np.column_stack(channel_sums).astype(np.float32)


def relight(olat: Array, weights: Array) -> Array:
    """Sum `olat` [light_count, height, width, 3] by `weights` [light_count, 3] into linear, premultiplied float32."""
    image_chunks = torch.split(torch.from_numpy(olat).flatten(1), _LIGHTS_PER_CHUNK)
    weight_chunks = torch.split(torch.from_numpy(weights), _LIGHTS_PER_CHUNK)
    # One matrix product of every channel with every weight, and then its diagonal, is faster than a strided sum.
    products = torch.zeros(3, olat[0].size)
    for image_chunk, weight_chunk in zip(image_chunks, weight_chunks, strict=True):
        products.addmm_(weight_chunk.T, image_chunk.float())
    return products.view(3, *olat.shape[1:]).diagonal(dim1=0, dim2=3).contiguous().numpy()
