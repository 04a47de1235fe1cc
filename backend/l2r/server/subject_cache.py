"""Lifted portraits and footage, cached under the client's keys."""

import math
from dataclasses import dataclass

from cachetools import LRUCache

from ..core.devices import select_device
from ..core.types import Array, ProgressCallback
from ..engines.common.portrait import Portrait
from ..engines.lite2relight import store
from ..engines.mesh.footage import Footage, lift_clip
from ..engines.registry import lift_selection
from ..perception.group_members import find_seam_points
from ..protocol import Message
from .cache_lookup import require_entry
from .digests import compute_digest, compute_weights_digest
from .remote_footage import PartFetcher, RemoteFootage
from .requests import decode_photo, decode_selection

_CAPACITY_MEGAPIXELS = 200
_PORTRAIT_OVERHEAD_MEGAPIXELS = 10  # the memory of a portrait's light transport, in equivalent pixels
_PORTRAITS_PER_FOOTAGE = 6  # frames that footage holds in memory
# The other fields of a `lift` request are part of its digest. The engine is included by its resolved name.
_UNDIGESTED_FIELD_NAMES = "key", "name", "mask_name", "device", "engine"


@dataclass(frozen=True)
class SubjectEntry:
    """A cached portrait or footage."""

    subject: Portrait | Footage
    digest: str  # of everything that it was lifted from
    device_reason: str  # why "auto" selected its device
    seam_points: Array | None = None  # of a group member; see `find_seam_points`

    @property
    def first_portrait(self) -> Portrait:
        return self.subject.first_portrait if isinstance(self.subject, Footage) else self.subject


class SubjectCache:
    """An LRU cache whose capacity approximates a memory budget."""

    def __init__(self, fetch_part: PartFetcher) -> None:
        self._fetch_part = fetch_part
        self._entries: LRUCache[str, SubjectEntry] = LRUCache(_CAPACITY_MEGAPIXELS, _estimate_megapixels)
        self._weights_record: store.WeightsRecord | None = None  # that the entries were lifted with

    def get_entry(self, key: str) -> SubjectEntry:
        """Return the entry, or raise InputError if it has been evicted."""
        return require_entry(self._entries, key)

    def ensure_entry(self, request: Message, progress: ProgressCallback) -> SubjectEntry | None:
        """Return the entry of a `lift` request, or None if it is not cached and the request lacks its images."""
        fields = request.fields
        if fields.get("engine") != "mesh" and (record := store.read_record()) != self._weights_record:
            self._weights_record = record
            self._entries.clear()
        if fields["key"] not in self._entries:
            if not request.arrays and ("footage" not in fields or "mask" in fields):
                return None
            self._entries[fields["key"]] = self._lift_subject(request, progress)
        return self._entries[fields["key"]]

    def _lift_subject(self, request: Message, progress: ProgressCallback) -> SubjectEntry:
        engine, arrays = request.fields.get("engine", "auto"), list(request.arrays.values())
        device_choice = select_device(request.fields.get("device"))
        settings = sorted(item for item in request.fields.items() if item[0] not in _UNDIGESTED_FIELD_NAMES)
        if "footage" in request.fields:
            source = RemoteFootage(request.fields, self._fetch_part)
            selection = decode_selection(request)
            footage = lift_clip(
                source.open_clip(), engine, selection, source.open_mask(), device_choice.device, progress
            )
            digest = compute_digest(arrays, sorted(source.part_digests.items()), settings)
            return SubjectEntry(footage, digest, device_choice.reason)
        photo = decode_photo(request)
        selection = decode_selection(request, photo)
        portrait = lift_selection(photo, engine, selection, device_choice.device, progress)
        weights_digest = compute_weights_digest(portrait.engine)
        digest = compute_digest(arrays, portrait.engine, settings, weights_digest)
        return SubjectEntry(
            portrait, digest, device_choice.reason, find_seam_points(photo, selection, device_choice.device)
        )


def _estimate_megapixels(entry: SubjectEntry) -> float:
    portrait_count = _PORTRAITS_PER_FOOTAGE if isinstance(entry.subject, Footage) else 1
    portrait = entry.first_portrait
    pixel_count = min(math.prod(portrait.size), math.prod(portrait.compute_native_size(portrait.bounds)))
    portrait_megapixels = pixel_count / 1e6 + _PORTRAIT_OVERHEAD_MEGAPIXELS
    return min(portrait_count * portrait_megapixels, _CAPACITY_MEGAPIXELS)
