"""Align an imported model to stage space: the centre of the head at the origin, facing -Y, at life size."""

from itertools import product
from pathlib import Path

import numpy as np

from ..core.errors import InputError, NoFaceError
from ..core.types import Array
from ..imaging.colour import linear_to_srgb_bytes
from ..perception.detection.faces import detect_faces, refine_face
from ..perception.detection.landmarks import LEFT_EYE, RIGHT_EYE
from ..perception.head_fit import fit_head
from ..scene.camera import Camera, Window
from .cycles import CyclesClient
from .gltf import decompress_gltf

MODEL_SUFFIXES = (".glb", ".gltf", ".fbx", ".obj")

# The face is searched for in renders of the top of the model, which is first scaled to a height of 1.
_SEARCH_WIDTHS = 0.25, 1.1, 0.5  # these frame the head of a whole body, a head, and a half body
_SEARCH_YAWS_DEGREES = 0, 180, 90, 270
_WINDOW_BOTTOM, _WINDOW_TOP, _CAMERA_DISTANCE = -0.95, 0.05, 6.0  # in window widths
_RENDER_SIZE, _SAMPLE_COUNT = 160, 8
_BACKGROUND_GREY = 0.5
_MIN_MODEL_HEIGHT = 1e-9


def import_aligned_person(cycles: CyclesClient, path: Path, seed: int) -> None:
    """Import the model at `path`, pose it from `seed`, and align it by the face in a render of it."""
    importable_path = decompress_gltf(path, cycles.scratch_directory)
    try:
        lower, upper = cycles.import_person(importable_path, seed)
    except InputError as error:
        raise InputError(f"Cannot import {path}; export it again, or move it out of the directory. {error}") from error
    top_centre = np.append((lower + upper)[:2] / 2, upper[2])
    _transform_person(cycles, top_centre, 1 / max(upper[2] - lower[2], _MIN_MODEL_HEIGHT), np.eye(3))
    for width, yaw_degrees in product(_SEARCH_WIDTHS, _SEARCH_YAWS_DEGREES):
        window = Window(-width / 2, width / 2, _WINDOW_BOTTOM * width, _WINDOW_TOP * width)
        camera = Camera(yaw_degrees, 0, _CAMERA_DISTANCE * width, window, (_RENDER_SIZE, _RENDER_SIZE))
        if centre_and_scale := _locate_head(cycles, camera):
            _transform_person(cycles, *centre_and_scale, Camera().axes @ camera.axes.T)
            return
    raise NoFaceError(
        f"Found no face on {path}; check that it is upright and textured, or move it out of the directory."
    )


def _locate_head(cycles: CyclesClient, camera: Camera) -> tuple[Array, float] | None:
    """Return the head's centre [3] in scene units and the metres per scene unit, or None if no face is visible."""
    view = cycles.render_under_world(camera, _SAMPLE_COUNT)
    assert view.depth is not None
    assert camera.window
    assert camera.distance
    image = linear_to_srgb_bytes(view.olat[0] + _BACKGROUND_GREY * (1 - view.matte[..., None]))
    if not (faces := detect_faces(image)):
        return None
    face = refine_face(image, faces[0])
    head, eye_indices = fit_head(face, _RENDER_SIZE), LEFT_EYE + RIGHT_EYE
    columns, rows = face.landmarks[eye_indices, :2].T.astype(int).clip(0, _RENDER_SIZE - 1)
    if not (eye_depth := float(np.median(view.depth[rows, columns]))):
        return None
    units_per_pixel = camera.window.width / _RENDER_SIZE * eye_depth / camera.distance
    offset_right, offset_down = face.landmarks[eye_indices, :2].mean(0) * units_per_pixel
    top_left = np.array([camera.window.left, camera.window.top]) * eye_depth / camera.distance
    eyes_in_scene = np.append(top_left + np.array([offset_right, -offset_down]), camera.distance - eye_depth)
    eyes_in_head = head.landmarks[eye_indices].mean(0).numpy()
    metres_per_unit = (1 - eyes_in_head[2] / head.distance) / head.pixels_per_metre / units_per_pixel
    return camera.axes @ (eyes_in_scene - eyes_in_head / metres_per_unit), float(metres_per_unit)


def _transform_person(cycles: CyclesClient, origin: Array, scale: float, rotation: Array) -> None:
    """Translate `origin` [3] to zero, then apply `rotation` [3, 3] and `scale`."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = scale * rotation, -scale * rotation @ origin
    cycles.transform_person(matrix)
