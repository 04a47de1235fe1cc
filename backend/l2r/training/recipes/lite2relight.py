"""The training runs of Lite2Relight: the miniature reconstruction model, and the relighting network R."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from l2r_models.lite2relight import Lite2Relight
from l2r_models.lite2relight.config import MINIATURE

from ...engines.lite2relight import store
from ...engines.lite2relight.light_map import MapOrientation
from ...engines.lite2relight.trained_weights import ModelDescription, read_description, save_trained_weights
from ..crops import find_crops
from ..reconstruction import ReconstructionTask, ViewPairExamples, create_untrained_model
from ..relighter import LightPairExamples, RelighterTask
from ..trainer import Run, fit
from ..vgg import load_perceptual_distance
from .data import TrainingData, compute_weights_checksum


def train_reconstruction(run: Run, data: TrainingData) -> bool:
    """Train the miniature's generator, encoder and AFA from random weights."""
    model = create_untrained_model(MINIATURE)
    task, examples = ReconstructionTask(model), ViewPairExamples(find_crops(data.subjects), data.lights, MINIATURE)
    is_main_process = fit(task, examples, run, _build_identity("reconstruction", model, data))
    if is_main_process:
        _save_model(run.output, model, ModelDescription(MINIATURE, MapOrientation(), (), ()), data)
    return is_main_process


def train_relighter(
    run: Run, data: TrainingData, weights_directory: Path | None, vgg_path: Path | None, ablation: str | None
) -> bool:
    """Train R with the other networks frozen, starting from the run in `weights_directory` or the imported weights.

    `ablation` is "eq7" (no feature manipulation), "perceptual" (no perceptual loss) or None.
    """
    initial_directory, description = _locate_initial_weights(weights_directory)
    config = replace(description.config, moves_features=ablation != "eq7")
    model = store.load_model(initial_directory, config, torch.device("cpu")).configure_training()
    task = RelighterTask(model, None if ablation == "perceptual" else load_perceptual_distance(vgg_path))
    examples = LightPairExamples(find_crops(data.subjects), data.lights, model.config, description.orientation)
    identity = _build_identity("lite2relight", model, data)
    identity |= {"ablation": ablation, "starting weights": compute_weights_checksum(model)}
    is_main_process = fit(task, examples, run, identity)
    if is_main_process:
        _save_model(run.output, model, description, data)
    return is_main_process


def _locate_initial_weights(weights_directory: Path | None) -> tuple[Path, ModelDescription]:
    if weights_directory is None:
        record = store.require_record()
        weights_directory = store.get_store_directory() / record.directory_name
        if not record.knows_orientation:  # the authors' release, which has no description file
            return weights_directory, ModelDescription(record.config, record.orientation, (), ())
    return weights_directory, read_description(weights_directory)


def _build_identity(model_name: str, model: Lite2Relight, data: TrainingData) -> dict[str, Any]:
    return {"model": [model_name, asdict(model.config)]} | data.identity


def _save_model(
    output_directory: Path, model: Lite2Relight, initial_description: ModelDescription, data: TrainingData
) -> None:
    subject_names = tuple(sorted({*initial_description.subjects, *data.subject_names}))
    hdri_names = tuple(sorted({*initial_description.hdris, *data.hdri_names}))
    description = ModelDescription(model.config, initial_description.orientation, subject_names, hdri_names)
    save_trained_weights(output_directory, model.cpu(), description)
