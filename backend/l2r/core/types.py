"""Type aliases shared by all layers."""

import os
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
PathLike = str | os.PathLike[str]
ProgressCallback = Callable[[float, str], None]
"""Receives the completed fraction in 0..1 and the name of the next step. It may raise to cancel the operation."""


def ignore_progress(fraction: float, step_name: str) -> None:
    """Do nothing: the default `ProgressCallback`."""
