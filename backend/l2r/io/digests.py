"""The digest that identifies this build of the backend."""

from functools import cache
from importlib.resources import files

from ..protocol import BUILD_PACKAGE_NAMES, compute_build_digest


@cache
def compute_code_digest() -> str:
    """Return the SHA-256 of both packages' source and weights, so that results of two builds are never mixed."""
    return compute_build_digest(files(name) for name in BUILD_PACKAGE_NAMES)
