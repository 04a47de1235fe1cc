"""Evaluation cases: an engine's inputs and the expected image, from stage data or from a directory with cases.json."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from ..core.errors import InputError
from ..core.types import Array
from ..io.photo import Photo, read_photo
from ..scene.camera import Camera
from ..scene.light import Light
from ..stage.dataset import Subject, View, read_json
from ..stage.lights import RandomLights
from ..stage.relighting import lamp_weights, relight

CASES_FILE_NAME = "cases.json"
OPAQUE_ALPHA = 0.99  # a ground truth pixel above this belongs to the person
_MIN_OPAQUE_FRACTION = 0.01
_STAGE_MEAN_RADIANCE = 0.7

LightPair = tuple[Light, Light]
"""The source photo's light and the target light."""


@dataclass(frozen=True)
class Case:
    """A photo to render under `light` from `camera`."""

    name: str
    photo: Photo
    light: Light
    camera: Camera
    ground_truth: Array  # [height, width, 4], linear, with straight alpha


class _SourceRecord(msgspec.Struct, frozen=True):
    photo: str


class _TargetRecord(msgspec.Struct, frozen=True):
    ground_truth: str = msgspec.field(name="truth")
    hdri: str
    rotation_z_degrees: float = 0.0
    strength: float = 1.0
    yaw: float = 0.0
    pitch: float = 0.0


class _CaseRecord(msgspec.Struct, frozen=True):
    id: str
    source: _SourceRecord
    target: _TargetRecord


class _CasesFile(msgspec.Struct, frozen=True):
    cases: list[_CaseRecord]
    hdri_directory: str = msgspec.field(default=".", name="hdri_folder")


def photo_to_rgba(photo: Photo) -> Array:
    """Return linear RGBA [height, width, 4], opaque if the photo has no alpha."""
    return np.dstack([photo.rgb, np.ones(photo.rgb.shape[:2], np.float32) if photo.alpha is None else photo.alpha])


def read_directory_cases(directory: Path) -> Iterator[Case]:
    """Yield the cases that the directory's cases.json lists."""
    cases_file = read_json(directory / CASES_FILE_NAME, _CasesFile, "write it as docs/evaluation.md shows")
    for record in cases_file.cases:
        target = record.target
        photo, ground_truth = read_photo(directory / record.source.photo), read_photo(directory / target.ground_truth)
        if ground_truth.rgb.shape != photo.rgb.shape:
            raise InputError(f"{target.ground_truth} and {record.source.photo} differ in size; give both the same.")
        if ground_truth.alpha is not None and (ground_truth.alpha > OPAQUE_ALPHA).mean() < _MIN_OPAQUE_FRACTION:
            raise InputError(f"{target.ground_truth} is nearly all transparent; make the person opaque.")
        hdri_path = directory / cases_file.hdri_directory / target.hdri
        light = Light.from_hdri(hdri_path, target.rotation_z_degrees, target.strength)
        yield Case(record.id, photo, light, Camera.orbit(target.yaw, target.pitch), photo_to_rgba(ground_truth))


def draw_light_pairs(subject: Subject, lights: RandomLights, pair_count: int, seed: int) -> list[LightPair]:
    """Draw light pairs from `seed` and the subject's name alone, so that every method is scored on the same ones."""
    rng = np.random.default_rng([seed, zlib.crc32(subject.name.encode())])
    return [(lights.draw_hdri(rng), lights.draw_hdri(rng)) for _ in range(pair_count)]


def generate_stage_cases(subject: Subject, light_pairs: list[LightPair]) -> Iterator[Case]:
    """For every light pair, yield the frontal view relit, and one novel view."""
    front_view = subject.view(0)
    portrait_to_stage = front_view.camera.axes @ Camera().axes.T

    def relight_view(view: View, light: Light) -> Photo:
        weights = _STAGE_MEAN_RADIANCE * lamp_weights(light, subject.lamps)
        return Photo(view.unpremultiply(relight(view.olat, weights)), view.matte)

    for pair_index, (source_light, target_light) in enumerate(light_pairs):
        source = relight_view(front_view, source_light)
        photo = Photo(source.rgb.clip(0, 1), source.alpha)
        stage_light = Light(target_light.environment, target_light.scene_to_map, _STAGE_MEAN_RADIANCE)
        light = stage_light.transform_to_frame(portrait_to_stage)
        for view_index in select_target_views(len(subject.views), pair_index):
            view = subject.view(view_index) if view_index else front_view
            view_camera = Camera.at((view.camera.axes[:, 2] @ portrait_to_stage).tolist())
            camera = Camera.orbit(view_camera.yaw, view_camera.pitch) if view_index else Camera()
            ground_truth = photo_to_rgba(relight_view(view, target_light))
            yield Case(f"{subject.name} {pair_index} view {view_index}", photo, light, camera, ground_truth)


def select_target_views(view_count: int, pair_index: int) -> list[int]:
    """Return the view indices to score for a light pair: the frontal view, and the others in rotation."""
    return [0, 1 + pair_index % (view_count - 1)] if view_count > 1 else [0]
