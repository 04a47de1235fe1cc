"""A loaded model together with the convention of its environment maps."""

from dataclasses import dataclass

from l2r_models.lite2relight import Lite2Relight

from .light_map import MapOrientation


@dataclass(frozen=True)
class LoadedWeights:
    """Everything that a portrait needs in order to run the networks."""

    model: Lite2Relight
    orientation: MapOrientation
