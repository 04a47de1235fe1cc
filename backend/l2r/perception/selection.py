"""The user's choice of a person, and of how they are cut out."""

from dataclasses import dataclass

from ..core.errors import InputError
from ..core.types import Array

MAX_EDGE_PIXELS = 100  # the limit of choke and feather


@dataclass(frozen=True)
class Correction:
    """A click or a stroke that adds the objects under it to the matte, or removes them."""

    points: tuple[tuple[float, float], ...]  # a polyline of (x, y), in 0..1 from the photo's top left corner
    is_removal: bool = False

    def __post_init__(self) -> None:
        if not self.points or not all(0 <= value <= 1 for point in self.points for value in point):
            raise InputError(f"A correction has the points {self.points}; give at least one (x, y), both in 0..1.")


@dataclass(frozen=True)
class Selection:
    """Which person of a photo to extract, and with which matte."""

    person_index: int | None = None  # into `PhotoGroup.people`; None selects the most prominent person
    mask: Array | None = None  # [height, width]; replaces the photo's alpha and the automatic matte
    is_group_member: bool = False  # whether the others are extracted too, so that no pixel may be in two mattes
    choke: float = 0.0  # photo pixels by which the outline moves inwards; a negative value spreads the matte
    feather: float = 0.0  # photo pixels to either side of the outline over which alpha is blurred
    despill: float = 1.0  # 0..1: the strength with which the background's colour cast is removed
    corrections: tuple[Correction, ...] = ()  # applied in order

    def __post_init__(self) -> None:
        check_person_index(self.person_index)
        _check_range("choke", self.choke, -MAX_EDGE_PIXELS, MAX_EDGE_PIXELS)
        _check_range("feather", self.feather, 0, MAX_EDGE_PIXELS)
        _check_range("despill", self.despill, 0, 1)


def check_person_index(person_index: int | None) -> None:
    """Raise InputError if `person_index` is negative."""
    if person_index is not None and person_index < 0:
        raise InputError(f"There is no face {person_index}; count from 0, the largest.")


def _check_range(name: str, value: float, minimum: float, maximum: float) -> None:
    if not minimum <= value <= maximum:
        raise InputError(f"{name} is {value}; give a number from {minimum} to {maximum}.")
