"""Import captured one-light-at-a-time (OLAT) photographs as a data set.

A subject's directory holds capture.json, which lists the lights and cameras, and one image directory per camera.
"""

from pathlib import Path

import msgspec
import numpy as np

from ..core.errors import InputError
from ..imaging.filters import resize_image, scale_shape
from ..io.photo import read_mask, read_photo
from ..scene.camera import Camera
from . import dataset

_IMAGE_SUFFIXES = (".exr", ".hdr", ".png", ".jpg", ".jpeg", ".tif", ".tiff")


class _CaptureCamera(msgspec.Struct, frozen=True):
    directory: str = msgspec.field(name="folder")
    yaw_degrees: float = msgspec.field(default=0.0, name="yaw")
    pitch_degrees: float = msgspec.field(default=0.0, name="pitch")


class _Capture(msgspec.Struct, frozen=True):
    """The content of capture.json."""

    # Vectors towards the lights, in the order of the image file names.
    light_directions: list[tuple[float, float, float]] = msgspec.field(name="lights")
    cameras: list[_CaptureCamera]
    irradiance: float = 1.0  # of one light: pi times the linear value of a white card that faces it


def import_captures(source_directories: list[Path], output_directory: Path, max_size: int) -> None:
    """Add one subject per source directory to a data set, downscaling images to at most `max_size` pixels a side."""
    names = [directory.resolve().name for directory in source_directories]
    if len(set(names)) < len(names):
        raise InputError("Two capture directories have the same name; rename one.")
    for directory, name in zip(source_directories, names, strict=True):
        capture_path = directory / "capture.json"
        capture = dataset.read_json(capture_path, _Capture, "write it as docs/stage.md shows")
        lengths = np.linalg.norm(np.reshape(capture.light_directions, (-1, 3)), axis=1, keepdims=True)
        if not (capture.cameras and len(lengths) and lengths.all() and capture.irradiance > 0):
            raise InputError(f"{capture_path} needs cameras, non-zero light directions and a positive irradiance.")
        dataset.declare_dataset(output_directory, {"size": max_size}, capture.light_directions / lengths, [name])
        if not dataset.is_finished(output_directory / name):
            views = (_read_view(directory, capture, camera, max_size) for camera in capture.cameras)
            dataset.write_subject(output_directory / name, views)


def _read_view(source_directory: Path, capture: _Capture, camera: _CaptureCamera, max_size: int) -> dataset.View:
    directory, light_count = source_directory / camera.directory, len(capture.light_directions)
    paths = sorted(
        path for path in directory.glob("[!.]*") if path.suffix.lower() in _IMAGE_SUFFIXES and path.stem != "matte"
    )
    if len(paths) != light_count:
        raise InputError(f"{directory} has {len(paths)} images for {light_count} lights; provide one per light.")
    source_shape = read_photo(paths[0]).rgb.shape[:2]
    output_shape = scale_shape(source_shape, min(max_size / max(source_shape), 1))
    matte = read_mask(directory / "matte.png", *source_shape)
    images = []
    for path in paths:
        rgb = read_photo(path).rgb.clip(0)  # training takes logarithms
        if rgb.shape[:2] != source_shape:
            raise InputError(f"{path} differs in size from {paths[0].name}; provide images of one size.")
        images.append(resize_image(rgb * matte[..., None], output_shape) / capture.irradiance)
    return dataset.View(
        Camera(camera.yaw_degrees, camera.pitch_degrees), np.stack(images), resize_image(matte, output_shape)
    )
