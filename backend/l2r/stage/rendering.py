"""Render a data set subject by subject. A subject depends only on the settings and on its name."""

import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import msgspec
import numpy as np

from ..core.errors import InputError
from ..core.optional_imports import import_optional
from ..scene.camera import Camera, Window
from ..scene.equirectangular import compute_fibonacci_directions
from . import dataset
from .alignment import MODEL_SUFFIXES, import_aligned_person
from .cycles import open_cycles


class Framing(NamedTuple):
    """The range of a camera window's width, and its top above the eyes, in metres."""

    min_width: float
    max_width: float
    top: float


FRAMINGS = MappingProxyType(
    {"head": Framing(0.30, 0.30, 0.125), "bust": Framing(0.40, 0.60, 0.17), "half-body": Framing(0.70, 0.90, 0.20)}
)
_MAX_YAW_DEGREES, _MAX_PITCH_DEGREES = 42, 16
_DISTANCE_PER_WIDTH_RANGE, _DISTANCE_OFFSET_METRES = (1.8, 3.0), 0.25
_GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2


class StageSettings(msgspec.Struct, frozen=True):
    """The `settings` of stage.json, which all subjects of a data set have in common."""

    seed: int
    light_count: int = msgspec.field(name="lights")
    camera_count: int = msgspec.field(name="cameras")
    size: int  # pixels a side
    framing: str  # a key of FRAMINGS
    sample_count: int = msgspec.field(name="samples")  # per light and pixel
    light_angle_degrees: float = msgspec.field(name="lamp_angle")  # angular diameter


def plan_dataset(
    output_directory: Path, settings: StageSettings, model_sources: Sequence[Path], generated_count: int
) -> dict[str, Path | None]:
    """Write the manifest, and return every subject's model path by name; None stands for a generated person."""
    models: dict[str, Path | None] = {f"generated_{settings.seed}_{index:04}": None for index in range(generated_count)}
    for source in model_sources:
        candidates = sorted(source.rglob("*")) if source.is_dir() else [source]
        model_paths = [path for path in candidates if path.suffix.lower() in MODEL_SUFFIXES and path.is_file()]
        if not model_paths:
            raise InputError(f"There is no glTF, FBX or OBJ file at {source}; check the path.")
        for path in model_paths:
            name = re.sub(r"[^\w-]", "_", path.stem)
            if models.setdefault(name, path) != path:
                raise InputError(f"{path} and {models[name]} would both be the subject {name}; rename one.")
    light_directions = compute_fibonacci_directions(settings.light_count)
    dataset.declare_dataset(output_directory, msgspec.to_builtins(settings), light_directions, list(models))
    return models


def draw_cameras(settings: StageSettings, rng: np.random.Generator) -> list[Camera]:
    """Draw a frontal camera, then others with stratified yaw and low-discrepancy pitch within the engines' range."""
    min_width, max_width, top = FRAMINGS[settings.framing]
    width = float(rng.uniform(min_width, max_width))
    distance = width * float(rng.uniform(*_DISTANCE_PER_WIDTH_RANGE)) + _DISTANCE_OFFSET_METRES
    other_count = settings.camera_count - 1
    yaws = _MAX_YAW_DEGREES * (2 * (np.arange(other_count) + rng.random(other_count)) / max(other_count, 1) - 1)
    pitches = _MAX_PITCH_DEGREES * (2 * ((rng.random() + _GOLDEN_RATIO_CONJUGATE * np.arange(other_count)) % 1) - 1)
    window, size = Window(-width / 2, width / 2, top - width, top), (settings.size, settings.size)
    angles = [(0.0, 0.0), *zip(yaws.tolist(), pitches.tolist(), strict=True)]
    return [Camera(yaw, pitch, distance, window, size) for yaw, pitch in angles]


def render_subject(
    subject_directory: Path,
    model_path: Path | None,
    settings: StageSettings,
    blender_python: str | None = None,
    device: str = "CPU",
) -> None:
    """Render all views of the model at `model_path`, or of a generated person, into `subject_directory`."""
    rng = np.random.default_rng([settings.seed, zlib.crc32(subject_directory.name.encode())])
    person_seed = int(rng.integers(2**31))
    light_directions = compute_fibonacci_directions(settings.light_count)
    with open_cycles(blender_python, device) as cycles:
        if model_path:
            import_aligned_person(cycles, model_path, person_seed)
        else:
            generator = import_optional(f"{__package__}.people.generator", "people")
            mesh_path = cycles.scratch_directory / "person.npz"
            generator.generate_person(person_seed).save_npz(mesh_path)
            cycles.build_person(mesh_path)
        views = (
            cycles.render_olat(camera, light_directions, settings.light_angle_degrees, settings.sample_count)
            for camera in draw_cameras(settings, rng)
        )
        dataset.write_subject(subject_directory, views)
