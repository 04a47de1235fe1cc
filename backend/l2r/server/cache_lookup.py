"""Look-up of the keys that a client believes to be cached."""

from collections.abc import Mapping

from ..core.errors import InputError


def require_entry[Entry](cache: Mapping[str, Entry], key: str) -> Entry:
    """Return `cache[key]`, or raise InputError if the entry has been evicted."""
    if key not in cache:
        raise InputError("The backend no longer holds this portrait or world; try again.")
    return cache[key]
