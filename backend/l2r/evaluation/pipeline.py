"""A complete evaluation: select held-out data, run the methods, and write the report."""

import logging
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import torch
from tqdm import tqdm

from ..core.errors import InputError
from ..engines.lite2relight import store
from ..engines.lite2relight.trained_weights import load_trained_weights, read_description
from ..engines.registry import choose_automatic_engine
from ..io.files import check_writable
from ..light_estimation.ot3 import weights as ot3_weights
from ..stage.dataset import Subject, open_stage
from ..stage.lights import RandomLights, find_hdris
from ..training.crops import find_crops
from ..training.vgg import load_perceptual_distance
from .cases import CASES_FILE_NAME, LightPair, draw_light_pairs, generate_stage_cases, read_directory_cases
from .references import generate_reference_cases, run_reference_trials
from .report import SCORES_FILE_NAME, Report
from .scored_trials import read_scored_trials, score_trial, write_scored_trials
from .trials import Trial, run_engine_trials, run_network_trials

TrialGroups = Iterator[Iterable[Trial]]
"""Groups whose trials are rendered only when they are iterated, so that a resumed evaluation can skip a group."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings:
    """The methods to score and the data to score them on."""

    data_directory: Path  # contains stage.json or cases.json
    device: torch.device
    engines: Sequence[str]
    run_directories: Sequence[Path]  # training runs, which replace the engines if any are given
    hdri_sources: Sequence[Path]  # files or directories, for stage data
    use_references: bool  # whether the target light is given by a reference portrait
    pair_count: int  # light pairs per stage subject
    seed: int
    vgg_path: Path | None


def run_evaluation(settings: EvaluationSettings, output_directory: Path, progress_directory: Path) -> Report:
    """Score all trials, write scores.json and sheet.png, and return the report.

    Finished scores are saved in `progress_directory` and reused from it, so it must be specific to `settings`.
    """
    check_writable(output_directory / SCORES_FILE_NAME)
    if settings.use_references:
        trial_groups = _plan_reference_trials(settings)
    elif not (settings.data_directory / CASES_FILE_NAME).is_file():
        trial_groups = _plan_stage_trials(settings)
    elif settings.run_directories:
        raise InputError("--networks needs the stage's data; for cases, import the run and use --engine.")
    else:
        cases_by_photo = groupby(
            read_directory_cases(settings.data_directory), lambda case: zlib.crc32(case.photo.rgb.tobytes())
        )
        trial_groups = (run_engine_trials(cases, settings.engines, settings.device) for _, cases in cases_by_photo)
    perceptual_distance, report = load_perceptual_distance(settings.vgg_path).to(settings.device), Report()
    for group_index, trials in enumerate(tqdm(trial_groups, "Scoring", unit="photo", leave=False, disable=None)):
        progress_path = progress_directory / f"{group_index}.json"
        if (scored_trials := read_scored_trials(progress_path)) is None:
            scored_trials = [score_trial(trial, perceptual_distance) for trial in trials]
            write_scored_trials(progress_path, scored_trials)
        for scored_trial in scored_trials:
            report.add_trial(scored_trial)
    report.write_files(output_directory)
    return report


def _select_held_out_data(
    settings: EvaluationSettings, training_names: set[str]
) -> tuple[list[Subject], dict[str, list[LightPair]]]:
    """Return the subjects outside `training_names`, and by subject name their light pairs from HDRIs outside it."""
    all_subjects, all_hdri_paths = open_stage(settings.data_directory), find_hdris(settings.hdri_sources)
    subjects = [subject for subject in all_subjects if subject.name not in training_names]
    hdri_paths = [path for path in all_hdri_paths if path.name not in training_names]
    if not (subjects and hdri_paths):
        raise InputError("Scoring needs subjects and --hdri files that were not trained on; give some.")
    all_names = {subject.name for subject in all_subjects} | {path.name for path in all_hdri_paths}
    if excluded_names := training_names & all_names:
        logger.info("Left out, as trained on: %s", ", ".join(sorted(excluded_names)))
    lights = RandomLights(hdri_paths)
    return subjects, {
        subject.name: draw_light_pairs(subject, lights, settings.pair_count, settings.seed) for subject in subjects
    }


def _plan_reference_trials(settings: EvaluationSettings) -> TrialGroups:
    run_paths = {str(directory): directory / ot3_weights.WEIGHTS_FILE_NAME for directory in settings.run_directories}
    weights_paths = run_paths.values() or [ot3_weights.get_weights_path()]
    training_names = {name for path in weights_paths for name in ot3_weights.read_training_sources(path)}
    subjects, light_pairs = _select_held_out_data(settings, training_names)
    if len(subjects) < 2:
        raise InputError("A reference must be another person; give data with at least two.")
    networks = {name: ot3_weights.load_network(path, settings.device) for name, path in run_paths.items()}
    cases = generate_reference_cases(subjects, light_pairs)
    engines = [] if networks else settings.engines
    return (run_reference_trials(iter([case]), engines, networks, settings.device) for case in cases)


def _plan_stage_trials(settings: EvaluationSettings) -> TrialGroups:
    run_directories = settings.run_directories
    descriptions = [read_description(path) for path in run_directories or _find_imported_runs(settings.engines)]
    training_names = {name for description in descriptions for name in (*description.subjects, *description.hdris)}
    if "ot3" in settings.engines:
        training_names.update(ot3_weights.read_training_sources(ot3_weights.get_weights_path()))
    subjects, light_pairs = _select_held_out_data(settings, training_names)
    if len({description.config.image_size for description in descriptions}) > 1:
        raise InputError("The runs render images of different sizes; score them one at a time.")
    if not run_directories:
        case_groups = (generate_stage_cases(subject, light_pairs[subject.name]) for subject in subjects)
        return (run_engine_trials(cases, settings.engines, settings.device) for cases in case_groups)
    runs = {str(directory): load_trained_weights(directory, settings.device) for directory in run_directories}
    return (run_network_trials(crops, light_pairs[crops[0].subject.name], runs) for crops in find_crops(subjects))


def _find_imported_runs(engines: Sequence[str]) -> list[Path]:
    """Return the imported weights' directory if one of `engines` uses them and they come from `l2r train`."""
    engine_names = {choose_automatic_engine() if engine == "auto" else engine for engine in engines}
    record = store.require_record() if "lite2relight" in engine_names else None
    return [store.get_store_directory() / record.directory_name] if record and record.knows_orientation else []
