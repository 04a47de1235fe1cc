"""The inputs of one relit frame: the camera and the light, expressed in portrait space."""

from dataclasses import dataclass
from typing import Any

from ..properties.edits import Edit
from .digests import compute_digest, round_values
from .light_probes import ProbeRequest
from .world import WorldLight


@dataclass(frozen=True)
class RenderRequest:
    """Everything but the subject that a frame depends on.

    The digests in existing bakes depend on the keys of `fields`, their order and the types of their values.
    """

    frame: int
    pixels_per_metre: float  # the view's resolution at the portrait's plane
    world_light: WorldLight
    scene_probe: ProbeRequest | None  # for the light of the scene's objects at the head
    edits: list[Edit]
    parameters: dict[str, Any]  # the remaining fields: look, passes, index, position, orthographic, axes

    @property
    def fields(self) -> dict[str, Any]:
        """The fields of the "render" message; see docs/protocol.md."""
        world_light = self.world_light
        light_fields: dict[str, Any] = {
            "light": world_light.source.key,
            "lookup": round_values(world_light.scene_to_map),
            "strength": world_light.strength,
        }
        if world_light.second_source:
            light_fields |= {"second": world_light.second_source.key, "blend": world_light.blend}
        probe_key = self.scene_probe and self.scene_probe.key
        edits = [{"name": f"'{edit.name}'", "suffix": edit.suffix, "strength": edit.strength} for edit in self.edits]
        return self.parameters | light_fields | {"surroundings": probe_key, "edits": edits}

    def compute_digest(self, *subject_keys: object) -> str:
        """Return the digest of this request and of `subject_keys`, which identify the frame's remaining inputs."""
        return compute_digest(subject_keys, self.fields, [edit.content for edit in self.edits])
