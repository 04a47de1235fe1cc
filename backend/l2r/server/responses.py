"""Encoding of results as the arrays of a response. A file is sent as a uint8 array of its bytes."""

import io
import tempfile
from pathlib import Path

import cv2
import numpy as np

from ..core.types import Array
from ..engines.common.portrait import Portrait
from ..imaging.filters import resize_image, scale_shape
from ..io.exr_writer import write_exr_bands
from ..scene.bust import Bust, Textures
from ..scene.camera import Camera
from ..scene.frame import Frame
from ..scene.light import Light
from .client_colours import MatrixRows, transform_colours

_DATA_LAYERS = "normal", "depth"
_MAX_CANVAS_SIDE_PIXELS = 1024
# The canvas's background is grey * gain + offset, in sRGB from 0 to 1.
_CANVAS_BACKGROUND_GAIN = 0.4, 0.4, 0.55
_CANVAS_BACKGROUND_OFFSET = 0, 0, 0.25


def encode_frame(
    frame: Frame, camera_distance: float, with_passes: bool, compress: bool, output_matrix: MatrixRows | None = None
) -> dict[str, Array]:
    """Return one premultiplied RGBA EXR per layer, since Blender's materials cannot read multilayer files.

    The depth layer is in metres behind the portrait's origin, which is `camera_distance` from the camera.
    `output_matrix` converts the colour layers from linear Rec. 709.
    """
    layers = {"exr": frame.rgba}
    if with_passes:
        depth = (frame.depth - camera_distance)[..., None].repeat(3, axis=2)
        layers |= {"albedo": frame.albedo, "specular": frame.specular, "normal": frame.normals, "depth": depth}
    return {
        name: encode_exr(frame.premultiply_layer(values), compress, None if name in _DATA_LAYERS else output_matrix)
        for name, values in layers.items()
    }


def encode_exr(pixels: Array, compress: bool = True, output_matrix: MatrixRows | None = None) -> Array:
    """Return `pixels` [height, width, 3 or 4] as an EXR file, with their colours multiplied by `output_matrix`."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "image")
        write_exr_bands(
            path,
            pixels.shape,
            "RGBA"[: pixels.shape[2]],
            lambda rows: transform_colours(pixels[rows], output_matrix),
            compress,
            {"colorInteropID": "unknown"} if output_matrix else {},
        )
        return np.fromfile(path, np.uint8)


def encode_textures(textures: Textures) -> dict[str, Array]:
    """Return the texture files by file name."""
    with tempfile.TemporaryDirectory() as directory:
        textures.save(directory)
        return {path.name: np.fromfile(path, np.uint8) for path in Path(directory).iterdir()}


def encode_bust(bust: Bust) -> dict[str, Array]:
    """Return the mesh as float32 arrays, and its textures as PNG files."""
    geometry = {"vertices": bust.vertices, "normals": bust.normals, "triangles": bust.triangles, "uvs": bust.uvs}
    arrays: dict[str, Array] = {name: values.astype(np.float32) for name, values in geometry.items()}
    for name, image in bust.encode_textures().items():
        image.save(buffer := io.BytesIO(), "png", compress_level=1)
        arrays[f"{name}.png"] = np.frombuffer(buffer.getbuffer(), np.uint8)
    return arrays


def render_matte_canvas(portrait: Portrait) -> Array:
    """Return the image [height, width, 3] in 8-bit sRGB on which the user paints matte corrections.

    It is the photo in grey, tinted blue outside the matte, so that any red or green pixel is a paint stroke.
    """
    shape = scale_shape(portrait.preview.shape, min(_MAX_CANVAS_SIDE_PIXELS / max(portrait.preview.shape), 1))
    grey = resize_image(cv2.cvtColor(portrait.preview, cv2.COLOR_RGB2GRAY), shape)[..., None] / 255
    alpha = portrait.render(Light.uniform(), Camera(window=portrait.window, size=shape[::-1])).rgba[..., 3:]
    background = grey * _CANVAS_BACKGROUND_GAIN + _CANVAS_BACKGROUND_OFFSET
    return np.asarray((background + alpha * (grey - background)) * 255 + 0.5, np.uint8)
