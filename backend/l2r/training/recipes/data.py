"""The data of a training run, and the identity that a resumed run must match."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ...core.errors import InputError, OutputError
from ...stage.dataset import Subject, open_stage
from ...stage.lights import RandomLights, find_hdris
from ..trainer import CHECKPOINT_NAME, Run

_ENVIRONMENT_MAP_HEIGHT = 32  # texels
_CHECKSUM_VALUES_PER_TENSOR = 64

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingData:
    """The subjects and lights that examples are drawn from."""

    subjects: list[Subject]
    lights: RandomLights
    hdri_names: tuple[str, ...]

    @property
    def subject_names(self) -> list[str]:
        return [subject.name for subject in self.subjects]

    @property
    def source_names(self) -> list[str]:
        return [*self.subject_names, *self.hdri_names]

    @property
    def identity(self) -> dict[str, Any]:
        """The entries of the checkpoint's identity that describe the data."""
        return {"data": [view.crc32 for subject in self.subjects for view in subject.views], "HDRIs": self.hdri_names}


def prepare_training(run: Run, data_directories: Sequence[Path], hdri_sources: Sequence[Path]) -> TrainingData:
    """Check the output directory, load the data, and seed PyTorch for the model's initialisation."""
    check_run_directory(run)
    subjects, hdri_paths = load_training_subjects(data_directories), find_hdris(hdri_sources)
    lights = RandomLights(hdri_paths, _ENVIRONMENT_MAP_HEIGHT)
    torch.manual_seed(run.seed)
    return TrainingData(subjects, lights, tuple(path.name for path in hdri_paths))


def check_run_directory(run: Run) -> None:
    """Raise OutputError if the output directory holds weights that are not those of a resumable run."""
    if any(run.output.glob("*.safetensors")) and not (run.output / CHECKPOINT_NAME).exists():
        raise OutputError(f"{run.output} contains weights that would be lost; choose another directory.")


def load_training_subjects(data_directories: Sequence[Path]) -> list[Subject]:
    """Return the data sets' subjects, except those that are reserved for evaluation."""
    subjects = [subject for directory in data_directories for subject in open_stage(directory)]
    if reserved_names := [subject.name for subject in subjects if subject.is_reserved]:
        logger.info("Left out, as reserved for scoring: %s", ", ".join(reserved_names))
    if len(reserved_names) == len(subjects):
        raise InputError("The data contains no subject to train on; add subjects with `l2r stage`.")
    return [subject for subject in subjects if not subject.is_reserved]


def compute_weights_checksum(model: torch.nn.Module) -> int:
    """Return a CRC-32 of the first values of every parameter. The model must be on the CPU."""
    prefixes = (parameter.detach().flatten()[:_CHECKSUM_VALUES_PER_TENSOR] for parameter in model.parameters())
    return zlib.crc32(b"".join(prefix.numpy().tobytes() for prefix in prefixes))
