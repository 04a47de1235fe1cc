"""Caching of perception's results on disk, which a change to its code or its weights invalidates."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files

from ..core.types import Array
from ..io.model_catalogue import MODELS
from ..io.result_cache import load_or_compute
from ..protocol import compute_build_digest

_SOURCE_PACKAGES = "l2r.perception", "l2r.imaging", "l2r_models"


def cache_result(name: str, inputs: Sequence[object], compute: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """Return `load_or_compute` for the stage of perception that is called `name`."""
    return load_or_compute([_compute_source_digest(), MODELS, name, *inputs], compute)


@cache
def _compute_source_digest() -> str:
    return compute_build_digest(map(files, _SOURCE_PACKAGES))
