"""The public `Light`: image-based lighting from a distant environment."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.types import Array, PathLike
from ..io.photo import ImageSource
from .environment import Environment, ReferenceEncoding, read_environment
from .equirectangular import MAP_HEIGHT, compute_map_directions, resize_streamed_map, sample_environment_map

_MAX_STRENGTH = 1e9


@dataclass(frozen=True, eq=False)
class Light:
    """A rotated and scaled environment. Its radiance from direction `d` is `strength * map(scene_to_map @ d)`.

    In the constructors, `rotation` is the Z angle of Blender's Mapping node, in degrees.
    """

    environment: Environment
    scene_to_map: Array = field(default_factory=lambda: np.eye(3))  # orthogonal [3, 3]
    strength: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.strength <= _MAX_STRENGTH:
            raise InputError(f"The light's strength is {self.strength:g}; use a number from 0 to 1e9.")

    @classmethod
    def from_hdri(cls, path: PathLike, rotation: float = 0.0, strength: float = 1.0) -> "Light":
        """Read an equirectangular image file."""
        return cls(read_environment(Path(path), str(path)), strength=strength).rotated(rotation)

    @classmethod
    def from_array(cls, radiance: Array, rotation: float = 0.0, strength: float = 1.0) -> "Light":
        """Use linear `radiance` [height, width, channels], top row first. Negative and non-finite values count as 0."""
        if radiance.ndim != 3 or not radiance.size:
            raise InputError(f"An array of shape {radiance.shape} is not an HDRI; pass [height, width, 3].")
        resized = resize_streamed_map(lambda top, bottom: radiance[top:bottom], *radiance.shape[:2])
        return cls(Environment(resized), strength=strength).rotated(rotation)

    @classmethod
    def from_portrait(cls, photo: ImageSource, rotation: float = 0.0, strength: float = 1.0) -> "Light":
        """Estimate the light in a photo of a person, whose camera is on -Y. `Reference.read` has more options."""
        # The only import from a higher layer. It is deferred because that layer imports this module.
        from ..light_estimation.reference import Reference

        return replace(Reference.read(photo).light, strength=strength).rotated(rotation)

    @classmethod
    def uniform(cls, colour: tuple[float, float, float] = (1, 1, 1), strength: float = 1.0) -> "Light":
        """Return a light with the linear radiance `colour` from every direction."""
        return cls.from_array(np.array([[colour]], np.float32), strength=strength)

    @property
    def radiance(self) -> Array:
        """The equirectangular map [MAP_HEIGHT, 2 * MAP_HEIGHT, 3] with the rotation and strength applied."""
        directions = compute_map_directions(MAP_HEIGHT) @ self.scene_to_map.T
        return sample_environment_map(self.environment.radiance, directions) * np.float32(self.strength)

    def rotated(self, degrees: float) -> "Light":
        """Return this light rotated about Z by a further `degrees`, clockwise as seen from above."""
        if not math.isfinite(degrees):
            raise InputError(f"The light's rotation is {degrees}; give an angle in degrees.")
        cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        return self.transform_to_frame(np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]]))

    def blended(self, other: "Light", weight: float) -> "Light":
        """Interpolate radiance linearly between this light, at a `weight` of 0, and `other`, at 1."""
        if not 0 <= weight <= 1:
            raise InputError(f"The blend is {weight:g}; use a number from 0 to 1.")
        if weight in (0, 1):
            return other if weight else self
        map_to_other_map = other.scene_to_map @ self.scene_to_map.T
        other_directions = compute_map_directions(MAP_HEIGHT) @ map_to_other_map.T
        other_radiance = sample_environment_map(other.environment.radiance, other_directions)
        gain, other_gain = (1 - weight) * self.strength, weight * other.strength
        radiance = gain * self.environment.radiance + other_gain * other_radiance

        other_fraction = other_gain / (gain + other_gain or 1)
        encodings = [
            replace(encoding, weight=encoding.weight * (1 - other_fraction))
            for encoding in self.environment.reference_encodings
        ]
        encodings += [
            ReferenceEncoding(
                encoding.code, encoding.weight * other_fraction, encoding.map_to_reference @ map_to_other_map
            )
            for encoding in other.environment.reference_encodings
        ]
        return Light(Environment(radiance, tuple(encodings)), self.scene_to_map)

    def transform_to_frame(self, axes: Array) -> "Light":
        """Express this light in the coordinate frame whose axes are the columns of the orthogonal matrix `axes`."""
        return replace(self, scene_to_map=self.scene_to_map @ axes)
