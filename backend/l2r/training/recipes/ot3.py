"""The training run of the OT3 network."""

from dataclasses import asdict, replace
from pathlib import Path

from l2r_models.ot3.config import PAPER_CONFIG, SMALL_CONFIG
from l2r_models.ot3.model import OT3

from ...light_estimation.ot3.weights import WEIGHTS_FORMAT_VERSION
from ..ot3 import OT3Examples, OT3Task
from ..trainer import Run
from .data import TrainingData
from .single_network import train_single_network


def train_ot3(run: Run, data: TrainingData, weights_directory: Path | None, size: str, ablation: str | None) -> bool:
    """Train OT3 at `size` ("small" or "paper"), without the component that `ablation` names."""
    config = replace(PAPER_CONFIG if size == "paper" else SMALL_CONFIG, without=ablation)
    return train_single_network(
        OT3Task(OT3(config)),
        OT3Examples(data.subjects, data.lights, config.size),
        run,
        data,
        model_name="ot3",
        settings=asdict(config),
        weights_format=WEIGHTS_FORMAT_VERSION,
        weights_directory=weights_directory,
    )
