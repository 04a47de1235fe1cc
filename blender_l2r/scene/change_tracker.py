"""The record of scene changes that `handlers.change_detection` maintains."""

from dataclasses import dataclass, field

from .fingerprints import FingerprintCache


@dataclass
class ChangeTracker:
    """Monotonic change counters, and a fingerprint cache that is invalidated as the scene changes."""

    update_count: int = 0  # counts every depsgraph update
    edit_count: int = 0  # counts the updates that can affect the light or a portrait, which excludes selection
    fingerprints: FingerprintCache = field(default_factory=FingerprintCache)

    def invalidate_fingerprints(self) -> None:
        """Record a change of unknown extent, such as an undo step."""
        self.update_count += 1
        self.edit_count += 1
        self.fingerprints = FingerprintCache()
