"""Artistic controls over the shading of a frame."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..core.errors import InputError

_VALID_RANGES: Mapping[str, tuple[float, float]] = {
    "exposure": (-16, 16),
    "shadow_softness": (0, 1),
    "highlights": (0, 10),
    "photo_light": (0, 1),
}


@dataclass(frozen=True)
class Look:
    """Adjustments for `Portrait.render`. The defaults leave the shading unchanged."""

    exposure: float = 0.0  # stops
    shadow_softness: float = 0.0  # 0 keeps the lights' angular radii; 1 widens them to that of a large softbox
    highlights: float = 1.0  # gain of the specular reflection
    photo_light: float = 0.0  # fraction of the photo's original lighting to retain; 1 reproduces the photo

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in _VALID_RANGES.items():
            if not minimum <= (value := getattr(self, name)) <= maximum:
                label = name.replace("_", " ")
                raise InputError(f"The {label} is {value:g}; use a number from {minimum} to {maximum}.")
