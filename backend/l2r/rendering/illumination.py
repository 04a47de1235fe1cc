"""One light on the layers of a surface."""

import numpy as np
import torch
from torch import Tensor

from ..scene.light import Light
from ..scene.look import Look
from .height_field import HeightField
from .light_sources import LightSources
from .shading import IncidentLight, compute_incident_light, compute_specular
from .surface_layer import SurfaceLayer
from .view import View


class Illumination:
    """Shades layers under one light, and caches the view-independent part for use while only the camera moves."""

    def __init__(self, light: Light, look: Look, device: torch.device) -> None:
        self._light, self._shadow_softness = light, look.shadow_softness
        self._sources = LightSources.from_light(light, device, look.shadow_softness)
        self._incident_lights: dict[HeightField, IncidentLight] = {}

    def matches_light(self, light: Light, look: Look) -> bool:
        """Return whether the cache is valid for `light` and `look`."""
        cached_key = self._light.environment, self._light.strength, self._shadow_softness
        key = light.environment, light.strength, look.shadow_softness
        return key == cached_key and np.array_equal(self._light.scene_to_map, light.scene_to_map)

    def shade_layer(self, layer: SurfaceLayer, view: View, look: Look) -> Tensor:
        """Return a lighting map [6, height, width]: the RGB factor on albedo, then RGB specular radiance."""
        height_field = layer.height_field
        if height_field not in self._incident_lights:
            sources = self._sources.transform_to_frame(layer.axes)
            self._incident_lights[height_field] = compute_incident_light(height_field, layer.material, sources)
        incident_light = self._incident_lights[height_field]
        specular = compute_specular(height_field, layer.material, incident_light, layer.compute_view_directions(view))
        return torch.cat([incident_light.diffuse, specular.mul_(look.highlights)])
