"""Content digests that identify a portrait or a light on any machine."""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np

from ..core.types import Array
from ..engines.lite2relight import store
from ..io.digests import compute_code_digest
from ..light_estimation.ot3.weights import get_weights_path


def compute_digest(arrays: list[Array], *settings: object) -> str:
    """Return the SHA-256 of `arrays`, the `repr` of `settings`, and the backend's code with its bundled weights."""
    digest = hashlib.sha256(repr((compute_code_digest(), settings, [array.shape for array in arrays])).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def compute_weights_digest(engine: str) -> str | None:
    """Return the digest of the replaceable weights that `engine` uses, or None if it has none."""
    if engine == "ot3":
        return _compute_file_digest(get_weights_path())
    if engine == "lite2relight":
        record = store.require_record()
        paths = sorted((store.get_store_directory() / record.directory_name).glob("*.safetensors"))
        return compute_digest([], record.config, record.orientation, [_compute_file_digest(path) for path in paths])
    return None


@cache
def _compute_file_digest(path: Path) -> str | None:
    """Return the SHA-256 of a weights file, or None if it is unreadable. Like its network, it is cached by path."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:  # reported when the network is loaded
        return None
