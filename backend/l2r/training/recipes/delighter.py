"""The training run of the mesh engine's delighting network."""

from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError

from l2r_models.delighter.factory import create_delighter

from ...io.tensor_files import load_tensor_file
from ..delighter.examples import DelighterExamples
from ..delighter.task import DelighterTask
from ..trainer import CHECKPOINT_ERRORS, CHECKPOINT_NAME, Run
from .data import TrainingData
from .single_network import train_single_network


def train_delighter(run: Run, data: TrainingData, weights_directory: Path | None, hard_light_percent: int) -> bool:
    """Train the delighter, with one hard light in `hard_light_percent` of the examples.

    The architecture is that of the initial weights or of the resumed checkpoint, and otherwise the latest.
    """
    network = create_delighter(_read_tensor_names(run.output, weights_directory))
    return train_single_network(
        DelighterTask(network),
        DelighterExamples(data.subjects, data.lights, hard_light_percent / 100),
        run,
        data,
        model_name="delighter",
        settings={"hard light": hard_light_percent},
        weights_format=network.weights_format,
        weights_directory=weights_directory,
    )


def _read_tensor_names(output_directory: Path, weights_directory: Path | None) -> list[str]:
    """Return the tensor names of the initial weights, else of the checkpoint to resume, else none.

    An unreadable file gives no names; the code that loads it reports the error.
    """
    with suppress(SafetensorError, *CHECKPOINT_ERRORS):
        if weights_directory:
            return list(load_tensor_file(weights_directory / "delighter.safetensors"))
        return list(torch.load(output_directory / CHECKPOINT_NAME, "cpu", weights_only=True)["state_dict"])
    return []
