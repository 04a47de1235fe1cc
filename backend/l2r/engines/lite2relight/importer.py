"""Import of the authors' checkpoints or of a training run. Existing weights stay until the new ones are checked."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec
import torch
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import save_file

from l2r_models.lite2relight import Config
from l2r_models.lite2relight.tensor_names import PARTS

from ...core.errors import OutputError
from ...core.types import ProgressCallback, ignore_progress
from . import store
from .light_map import MapOrientation
from .release import find_checkpoints, read_part_tensors
from .self_check import run_self_check
from .trained_weights import DESCRIPTION_FILENAME, read_description, save_trained_weights

_CONVERSION_PROGRESS = 0.3  # fraction of the progress range before the self-check


def import_weights(
    sources: Sequence[Path],
    device: torch.device,
    progress: ProgressCallback = ignore_progress,
    config: Config | None = None,
) -> store.WeightsRecord:
    """Copy weights into the store as safetensors, run the self-check on `device`, and make them the current ones.

    `sources` is the directory of a training run, or zips, directories and files that hold the authors' checkpoints.
    `config` is the architecture of such checkpoints, by default the released one. Weights that fail the self-check
    are imported too; the returned record says so.
    """
    description = read_description(sources[0]) if (sources[0] / DESCRIPTION_FILENAME).is_file() else None
    checkpoints = {} if description else find_checkpoints(sources)
    config, orientation = (description.config, description.orientation) if description else (config or Config(), None)
    store_directory = store.get_store_directory()
    directory = store_directory / f"weights-{os.urandom(4).hex()}"

    def report_check_progress(fraction: float, step: str) -> None:
        progress(_CONVERSION_PROGRESS + (1 - _CONVERSION_PROGRESS) * fraction, step)

    try:
        with FileLock(store_directory / "import.lock"):
            try:
                directory.mkdir()
                if description:
                    save_trained_weights(
                        directory, store.load_model(sources[0], config, torch.device("cpu")), description
                    )
                for index, (part, checkpoint) in enumerate(checkpoints.items()):
                    progress(_CONVERSION_PROGRESS * index / len(PARTS), f"Reading {checkpoint.name}")
                    save_file(read_part_tensors(part, checkpoint, config, directory), directory / f"{part}.safetensors")
                record = _check_weights(directory, config, orientation, device, report_check_progress)
                store.write_record(record)
            except BaseException:
                shutil.rmtree(directory, ignore_errors=True)
                raise
            for other_directory in store_directory.glob("weights-*"):
                if other_directory != directory:
                    shutil.rmtree(other_directory, ignore_errors=True)
    except (OSError, SafetensorError) as error:
        raise OutputError(
            f"Cannot import into {store_directory} ({error}); free some space, or check the permissions."
        ) from error
    return record


def recheck_weights(device: torch.device, progress: ProgressCallback = ignore_progress) -> store.WeightsRecord:
    """Repeat the self-check of the current weights, which also approves reduced precision on a new type of device."""
    previous = store.require_record()
    directory = store.get_store_directory() / previous.directory_name
    known_orientation = previous.orientation if previous.knows_orientation else None
    checked = _check_weights(directory, previous.config, known_orientation, device, progress)
    other_precisions = [name for name in previous.precisions if name != store.get_precision_name(device)]
    record = msgspec.structs.replace(checked, precisions=(*other_precisions, *checked.precisions))
    store.write_record(record)
    return record


def _check_weights(
    directory: Path,
    config: Config,
    known_orientation: MapOrientation | None,
    device: torch.device,
    progress: ProgressCallback,
) -> store.WeightsRecord:
    result = run_self_check(store.load_model(directory, config, device), device, progress, known_orientation)
    return store.WeightsRecord(
        directory_name=directory.name,
        config=config,
        orientation=result.orientation,
        precisions=(store.get_precision_name(device),) if result.precision_agrees else (),
        passed=result.passed,
        findings=result.findings,
        knows_orientation=known_orientation is not None,
    )
