"""A rendered frame with its render passes, and its output as PNG or EXR."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, PngImagePlugin
from torch import Tensor

from ..core.errors import OutputError
from ..core.types import Array, PathLike
from ..imaging.colour import linear_to_srgb_bytes
from ..io.exr_writer import write_exr_bands
from ..io.files import write_atomically

FRAME_SUFFIXES = ".png", ".exr"
_PASS_CHANNEL_NAMES = (
    *"RGBA",
    *("N.X", "N.Y", "N.Z", "Z"),
    *(f"{layer}.{channel}" for layer in ("albedo", "diffuse", "specular") for channel in "RGB"),
    "roughness.Y",
)


def check_frame_format(path: Path, passes: bool) -> None:
    """Raise OutputError unless the suffix of `path` names a format for a frame, with render passes if `passes`."""
    if path.suffix.lower() not in FRAME_SUFFIXES:
        raise OutputError(f"Cannot save a frame as {path.name}; end the name with .png or .exr.")
    if passes and path.suffix.lower() != ".exr":
        raise OutputError("A PNG cannot hold passes such as depth and normals; save an .exr instead.")


def encode_srgb_image(rgba: Array) -> Image.Image:
    """Convert linear `rgba` [height, width, 4] to 8-bit sRGB. Alpha is straight in both."""
    pixels = linear_to_srgb_bytes(rgba)
    pixels[..., 3] = rgba[..., 3] * 255 + 0.5
    return Image.fromarray(pixels)


@dataclass(frozen=True, eq=False)
class Frame:
    """A rendered image. Its geometry and material passes are rendered on first access."""

    rgba: Array  # float32 [height, width, 4], linear Rec. 709, straight alpha
    engine: str  # the name of the engine that rendered it
    held: bool  # whether the camera was outside the engine's range, and was clamped to it
    _draw_geometry: Callable[[], Tensor]  # returns [height, width, 4]: normal (3), depth
    _draw_material: Callable[[], Tensor]  # returns [height, width, 7]: albedo (3), specular (3), roughness

    @cached_property
    def _geometry_passes(self) -> Array:
        return self._draw_geometry().cpu().numpy()

    @cached_property
    def _material_passes(self) -> Array:
        passes = self._draw_material().cpu().numpy()
        passes *= self.rgba[..., 3:] > 0
        return passes

    @property
    def alpha(self) -> Array:
        """Float32 [height, width]: coverage in 0..1."""
        return self.rgba[..., 3]

    @property
    def depth(self) -> Array:
        """Float32 [height, width]: metres along the camera's axis, and 0 outside the person."""
        return self._geometry_passes[..., 3]

    @property
    def normals(self) -> Array:
        """Float32 [height, width, 3]: X right, Y up, Z towards the camera, and 0 outside the person."""
        return self._geometry_passes[..., :3]

    @property
    def albedo(self) -> Array:
        """Float32 [height, width, 3]: linear diffuse reflectance, and 0 outside the person."""
        return self._material_passes[..., :3]

    @property
    def specular(self) -> Array:
        """Float32 [height, width, 3]: the specular component of `rgba`."""
        return _limit_specular(self._material_passes[..., 3:6], self.rgba)

    @property
    def diffuse(self) -> Array:
        """Float32 [height, width, 3]: the colour of `rgba` minus `specular`."""
        return np.asarray(self.rgba[..., :3] - self.specular)

    @property
    def roughness(self) -> Array:
        """Float32 [height, width]: surface roughness in 0..1, and 0 outside the person."""
        return self._material_passes[..., 6]

    def premultiply_layer(self, colour: Array) -> Array:
        """Return `colour` [height, width, 3 or 4] as RGBA that is premultiplied by this frame's alpha, as in EXR."""
        return _premultiply(colour, self.rgba)

    def replace_with_composite(self, composite_rgba: Array) -> "Frame":
        """Return a frame that shows `composite_rgba`, this frame over a background, and keeps the passes."""

        def draw_weighted_material() -> Tensor:
            material = self._draw_material()
            material[..., :6] *= material.new_tensor(self.rgba[..., 3:])
            return material

        return replace(self, rgba=composite_rgba, _draw_material=draw_weighted_material)

    def copy_pixels(self, sources: Array, targets: Array) -> "Frame":
        """Return a frame whose `targets` have the colour and the passes of `sources`, both (row, column) [count, 2]."""

        def copy_values[Values: (Array, Tensor)](values: Values) -> Values:
            values[targets[:, 0], targets[:, 1]] = values[sources[:, 0], sources[:, 1]]
            return values

        return replace(
            self,
            rgba=copy_values(self.rgba.copy()),
            _draw_geometry=lambda: copy_values(self._draw_geometry()),
            _draw_material=lambda: copy_values(self._draw_material()),
        )

    def to_image(self) -> Image.Image:
        """Return the frame as 8-bit sRGB with straight alpha."""
        return encode_srgb_image(self.rgba)

    def save(self, path: PathLike, passes: bool = False, *, metadata: Mapping[str, str] = {}) -> None:
        """Write a PNG (sRGB, straight alpha) or an EXR (linear, premultiplied, with the render passes if `passes`).

        `metadata` is stored as the PNG's text chunks or the EXR's attributes.
        """
        path = Path(path)
        check_frame_format(path, passes)
        with write_atomically(path) as temporary_path:
            if temporary_path.suffix == ".png":
                text_chunks = PngImagePlugin.PngInfo()
                for name, value in metadata.items():
                    text_chunks.add_text(name, value)
                self.to_image().save(temporary_path, compress_level=1, pnginfo=text_chunks)
            else:
                channel_names = _PASS_CHANNEL_NAMES if passes else "RGBA"
                get_band = self._stack_passes if passes else self._premultiply_rows
                write_exr_bands(temporary_path, self.rgba.shape, channel_names, get_band, metadata=metadata)

    def _premultiply_rows(self, rows: slice) -> Array:
        return _premultiply(self.rgba[rows], self.rgba[rows])

    def _stack_passes(self, rows: slice) -> Array:
        """Return `rows` of the frame and of all its passes, as [row_count, width, channels] in _PASS_CHANNEL_NAMES."""
        rgba, material = self.rgba[rows], self._material_passes[rows]
        colour, alpha, specular = rgba[..., :3], rgba[..., 3:], _limit_specular(material[..., 3:6], rgba)
        colour_layers = (layer * alpha for layer in (material[..., :3], colour - specular, specular))
        return np.dstack([colour * alpha, alpha, self._geometry_passes[rows], *colour_layers, material[..., 6]])


def _premultiply(colour: Array, rgba: Array) -> Array:
    alpha = cv2.extractChannel(rgba, 3)
    return cv2.merge([*(cv2.multiply(channel, alpha) for channel in cv2.split(colour)[:3]), alpha])


def _limit_specular(specular: Array, rgba: Array) -> Array:
    """Clamp `specular` from 0 to the colour. A negative component, outside the Rec. 709 gamut, is all diffuse."""
    return np.asarray(np.minimum(specular, rgba[..., :3]).clip(0))
