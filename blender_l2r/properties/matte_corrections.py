"""Editing and reading a portrait's corrections: the clicks and strokes that add objects to its matte or remove them."""

from collections.abc import Iterable, Sequence
from typing import Any

import bpy

from .portrait_settings import get_portrait_settings


def add_correction(portrait: bpy.types.Object, points: Iterable[Sequence[float]], is_removal: bool) -> None:
    """Append a click or a polyline, whose `points` are (x, y) in 0..1 from the photo's top left corner."""
    correction = get_portrait_settings(portrait).matte_corrections.add()
    correction.is_removal = is_removal
    for point in points:
        correction.points.add().position = point
    portrait.update_tag()


def read_corrections(portrait: bpy.types.Object) -> list[dict[str, Any]]:
    """Return the "corrections" field of a request; see docs/protocol.md."""
    return [
        {"points": [point.position[:] for point in correction.points], "is_removal": correction.is_removal}
        for correction in get_portrait_settings(portrait).matte_corrections
    ]
