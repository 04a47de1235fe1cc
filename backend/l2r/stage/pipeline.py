"""Rendering of a data set's unfinished subjects, optionally divided among machines."""

import shutil
from pathlib import Path

from tqdm import tqdm

from ..core.errors import OutputError
from .dataset import is_finished
from .rendering import StageSettings, render_subject

_BYTES_PER_PIXEL_AND_LIGHT = 6  # float16 RGB
_AUXILIARY_BYTES_PER_PIXEL = 18  # matte, albedo, normals and depth

SubjectModels = dict[str, Path | None]
"""Model files by subject name; None for a generated person."""


def select_pending_subjects(
    output_directory: Path, subjects: SubjectModels, part_index: int = 0, part_count: int = 1
) -> SubjectModels:
    """Return the unfinished subjects among every `part_count`-th one, starting at `part_index`."""
    names = list(subjects)[part_index::part_count]
    return {name: subjects[name] for name in names if not is_finished(output_directory / name)}


def render_subjects(
    output_directory: Path,
    subjects: SubjectModels,
    settings: StageSettings,
    blender_python: str | None = None,
    cycles_device: str = "CPU",
) -> None:
    """Render `subjects` into a declared data set, after checking that its disk has enough space."""
    pixel_count = len(subjects) * settings.camera_count * settings.size**2
    required_bytes = pixel_count * (_BYTES_PER_PIXEL_AND_LIGHT * settings.light_count + _AUXILIARY_BYTES_PER_PIXEL)
    if required_bytes > shutil.disk_usage(output_directory).free:
        raise OutputError(
            f"These subjects need {required_bytes / 1e9:.1f} GB; free some space, or lower --size or --cameras."
        )
    for name, model_path in tqdm(subjects.items(), "Rendering", unit="subject", leave=False, disable=None):
        render_subject(output_directory / name, model_path, settings, blender_python, cycles_device)
