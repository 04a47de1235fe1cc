"""Encoding of a light as the relighting network's input: a small, tone-mapped environment map in head space."""

import msgspec
import numpy as np

from ...core.types import Array
from ...scene.equirectangular import compute_map_directions, compute_solid_angles, resize_environment_map
from ...scene.light import Light

ENCODING_VERSION = 1  # stored with trained weights; increment it with any change to `encode_light`
MEAN_RADIANCE = 0.62  # every map is scaled to this mean

_BLUR_SIGMA_TEXELS = 0.7
_SOURCE_HEIGHT = 32  # the environment map is reduced to this height before it is rotated
_MIN_MEAN_RADIANCE = 1e-20

# OpenEXR's classic display transform, at its default settings.
_EXPOSURE_STOPS = 2.47393  # maps middle grey, 0.18, to 1
_KNEE_FACTOR = 0.184874
_DISPLAY_GAMMA = 0.4545
_MIDDLE_GREY_BYTE = 84.66


class MapOrientation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The convention by which a set of weights reads an equirectangular map.

    By default the map's centre is in front of the face, and its right half is to the right of a frontal image.
    """

    mirrored: bool = False
    turn_degrees: float = msgspec.field(default=0.0, name="turn")  # of the front, to the right of the map's centre
    upside_down: bool = False

    def directions_to_uv(self, directions: Array) -> tuple[Array, Array]:
        """Return u (right) and v (down), both in 0..1, for unit `directions` [..., 3] in head space."""
        x, y, z = np.moveaxis(directions, -1, 0)
        azimuth = np.arctan2(-x if self.mirrored else x, z) + np.radians(self.turn_degrees)
        polar_angle = np.arccos(np.clip(-y if self.upside_down else y, -1, 1))
        return (0.5 + azimuth / (2 * np.pi)) % 1, polar_angle / np.pi

    def __str__(self) -> str:
        descriptions = {
            "mirrored": self.mirrored,
            "upside down": self.upside_down,
            f"turned by {self.turn_degrees:g} degrees": self.turn_degrees != 0,
        }
        return ", ".join(text for text, applies in descriptions.items() if applies) or "as expected"


def apply_display_curve(radiance: Array) -> Array:
    """Tone-map linear `radiance` to uint8 with OpenEXR's display transform, as the authors' maps were."""
    exposed = radiance * 2**_EXPOSURE_STOPS
    compressed = 1 + np.log1p(_KNEE_FACTOR * np.maximum(exposed - 1, 0)) / _KNEE_FACTOR
    encoded = _MIDDLE_GREY_BYTE * np.minimum(exposed, compressed) ** _DISPLAY_GAMMA
    return np.asarray(encoded.clip(0, 255).astype(np.uint8))


def encode_light(light: Light, head_axes: Array, orientation: MapOrientation, shape: tuple[int, int]) -> Array:
    """Return `light` as a uint8 map [*shape, 3], Gaussian-filtered and normalised to `MEAN_RADIANCE`.

    The columns of `head_axes` [3, 3] are the head's x, y and z in portrait space.
    """
    height, width = shape
    head_directions = compute_map_directions(_SOURCE_HEIGHT).reshape(-1, 3) @ light.scene_to_map @ head_axes
    u, v = orientation.directions_to_uv(head_directions)

    # Separable splatting weights [source texels, width] and [source texels, height]; columns wrap around.
    column_offsets = (u[:, None] * width - np.arange(width) - 0.5 + width / 2) % width - width / 2
    row_offsets = v[:, None] * height - np.arange(height) - 0.5
    solid_angles = np.repeat(compute_solid_angles(_SOURCE_HEIGHT, 2 * _SOURCE_HEIGHT), 2 * _SOURCE_HEIGHT)
    column_weights = np.exp(-0.5 * (column_offsets / _BLUR_SIGMA_TEXELS) ** 2)
    row_weights = np.exp(-0.5 * (row_offsets / _BLUR_SIGMA_TEXELS) ** 2) * solid_angles[:, None]

    radiance = resize_environment_map(light.environment.radiance, _SOURCE_HEIGHT).reshape(-1, 3)
    weighted_sums = np.stack([row_weights.T * channel @ column_weights for channel in radiance.T], -1)
    filtered = weighted_sums / (row_weights.T @ column_weights)[..., None]
    return apply_display_curve(filtered * MEAN_RADIANCE / max(filtered.mean(), _MIN_MEAN_RADIANCE))
