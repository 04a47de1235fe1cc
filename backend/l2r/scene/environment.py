"""Environment maps, and their decomposition into directional lights and a residual map."""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..core.types import Array
from ..imaging.colour import LUMINANCE_WEIGHTS, compute_luminance
from ..io.hdr import open_image_reader
from .equirectangular import MAP_HEIGHT, compute_map_directions, compute_solid_angles, resize_streamed_map

MAX_DIRECTIONAL_LIGHTS = 4
_PEAK_WINDOW_TEXELS = (5, 5)
_EXTRACTION_RADIUS_RADIANS = math.radians(9)  # the background is measured in the ring from once to twice this radius
_MIN_POWER_FRACTION = 0.04  # of the map's total luminous power, for a peak to become a directional light


@dataclass(frozen=True)
class DirectionalLight:
    """A distant source of small angular size, such as the sun, for which a shadow map is computed."""

    direction: Array  # unit vector [3] towards the source
    irradiance: Array  # linear RGB [3], on a surface that faces the source
    angular_radius: float  # radians

    def compute_lobe(self, height: int) -> Array:
        """Return the source as a spherical Gaussian [height, 2 * height, 1] whose integral is 1.

        The lobe is at least one texel wide.
        """
        sharpness = 4 / max(self.angular_radius, np.pi / height) ** 2  # gives the second moment of a disc
        lobe = np.exp(sharpness * (compute_map_directions(height) @ self.direction - 1))[..., None]
        return np.asarray(lobe / (lobe * compute_solid_angles(height, 2 * height)).sum(), np.float32)


class LightDecomposition(NamedTuple):
    """An environment as the sum of at most MAX_DIRECTIONAL_LIGHTS directional lights and a low-frequency map."""

    directional_lights: list[DirectionalLight]
    residual_radiance: Array  # [height, 2 * height, 3]


@dataclass(frozen=True, eq=False)
class ReferenceEncoding:
    """The ot3 engine's lighting code of a reference portrait from which an environment was estimated."""

    code: Array
    weight: float = 1.0  # its fraction of the environment, in 0..1
    map_to_reference: Array = field(default_factory=lambda: np.eye(3))  # rotation [3, 3] into that portrait's space


class Environment:
    """Linear radiance [MAP_HEIGHT, 2 * MAP_HEIGHT, 3], shared by every rotation and strength of a `Light`."""

    reference_encodings: tuple[ReferenceEncoding, ...] = ()

    def __init__(self, radiance: Array, reference_encodings: tuple[ReferenceEncoding, ...] = ()) -> None:
        self.radiance, self.reference_encodings = radiance, reference_encodings

    @cached_property
    def decomposition(self) -> LightDecomposition:
        """The decomposition in map space. It does not depend on a light's rotation, so no shadow pops in or out."""
        return _extract_directional_lights(self.radiance)


def read_environment(path: Path, display_name: str, as_rec709: bool = False) -> Environment:
    """Read an equirectangular image of any shape. Radiance outside the Rec. 709 gamut is clipped.

    `display_name` is the file's name in error messages. `as_rec709` ignores the file's colour tags, as Blender does:
    integers are sRGB, and floats linear.
    """
    with open_image_reader(path, display_name) as reader:
        read_rows = partial(reader.read_linear_rows, ignore_tags=as_rec709)
        return Environment(resize_streamed_map(read_rows, reader.height, reader.width, reader.block_height))


def _extract_directional_lights(radiance: Array) -> LightDecomposition:
    """Greedily move the brightest peaks, less their local background, into directional lights. Energy is conserved."""
    residual = radiance.copy()
    directions, solid_angles = compute_map_directions(MAP_HEIGHT), compute_solid_angles(*residual.shape[:2])
    total_power = float((residual * solid_angles).sum((0, 1)) @ LUMINANCE_WEIGHTS)
    lights = []
    for _ in range(MAX_DIRECTIONAL_LIGHTS):
        peak_index = cv2.blur(compute_luminance(residual) * solid_angles[..., 0], _PEAK_WINDOW_TEXELS).argmax()
        cosine = directions @ directions.reshape(-1, 3)[peak_index]
        in_disc = cosine > math.cos(_EXTRACTION_RADIUS_RADIANS)
        in_ring = ~in_disc & (cosine > math.cos(2 * _EXTRACTION_RADIUS_RADIANS))
        background = np.median(residual[in_ring], axis=0)
        excess_radiance = np.maximum(residual - background, 0) * in_disc[..., None]
        texel_power = (excess_radiance * solid_angles)[in_disc]
        weights = texel_power @ LUMINANCE_WEIGHTS
        if weights.sum() <= _MIN_POWER_FRACTION * total_power:
            break
        mean_direction = weights @ directions[in_disc] / weights.sum()
        mean_length = float(np.linalg.norm(mean_direction))
        angular_radius = 2 * math.sqrt(max(1 - mean_length, 0))  # a disc of radius r has a mean length of 1 - r^2 / 4
        lights.append(DirectionalLight(mean_direction / mean_length, texel_power.sum(0), angular_radius))
        residual -= excess_radiance
    return LightDecomposition(lights, residual)
