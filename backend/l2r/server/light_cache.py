"""Environment lights and light probes, cached under the client's keys, and their composition into a frame's light."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from cachetools import LRUCache

from ..protocol import Message
from ..scene.light import Light
from ..scene.light_probe import LightProbe
from .cache_lookup import require_entry
from .digests import compute_digest
from .requests import decode_light, decode_light_probe

BLACK_LIGHT = Light.uniform(strength=0)
_CAPACITY = 64  # lights, and as many probes
_SCENE_LIGHT_FIELDS = "light", "strength", "second", "blend", "lookup", "surroundings"


@dataclass(frozen=True)
class _LightEntry:
    light: Light
    digest: str


class LightCache:
    """LRU caches of lights and probes. The latest composed light is reused, since often only the camera moves."""

    def __init__(self) -> None:
        self._lights: LRUCache[str, _LightEntry] = LRUCache(_CAPACITY)
        self._probes: LRUCache[str, LightProbe] = LRUCache(_CAPACITY)
        self._scene_light_key: object = None
        self._scene_light = BLACK_LIGHT

    def ensure_light(self, request: Message) -> str | None:
        """Return the digest of a `light` request's light, or None if it is not cached and the request has no image."""
        key = request.fields["key"]
        if key not in self._lights:
            if not request.arrays:
                return None
            light = decode_light(request)
            self._lights[key] = _LightEntry(light, compute_digest([light.environment.radiance]))
        return self._lights[key].digest

    def ensure_probe(self, request: Message) -> bool:
        """Store the probe of a `surroundings` request, if it has one, and return whether its key is cached."""
        key = request.fields["key"]
        if request.arrays:
            self._probes[key] = decode_light_probe(request)
        return self._probes.get(key) is not None  # unlike `in`, this marks the entry as recently used

    def compose_light(self, fields: dict[str, Any]) -> Light:
        """Return the light of a `render` or `environment` request, in portrait space."""
        key = [fields.get(name) for name in _SCENE_LIGHT_FIELDS]
        if key != self._scene_light_key:
            self._scene_light = self._compose_scene_light(fields)
            self._scene_light_key = key
        return self._scene_light.transform_to_frame(np.array(fields.get("axes", np.eye(3)), float))

    def _compose_scene_light(self, fields: dict[str, Any]) -> Light:
        light = replace(require_entry(self._lights, fields["light"]).light, strength=fields["strength"])
        if fields.get("second"):
            light = light.blended(require_entry(self._lights, fields["second"]).light, fields["blend"])
        light = light.transform_to_frame(np.array(fields["lookup"], float))
        if fields.get("surroundings"):
            light = require_entry(self._probes, fields["surroundings"]).compose_light(light)
        return light
