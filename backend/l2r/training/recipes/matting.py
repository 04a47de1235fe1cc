"""The training run of the matting network."""

from collections.abc import Sequence
from pathlib import Path

import torch

from l2r_models.matting.network import WEIGHTS_FORMAT, MattingNetwork

from ...io.files import check_writable
from ..matting.sources import MattingPhotos, find_photos, load_examples
from ..matting.task import MattingTask
from ..trainer import CHECKPOINT_NAME, Run
from .data import check_run_directory
from .single_network import train_single_network

_CACHE_DIRECTORY_NAME = "cutouts"


def train_matting(
    run: Run,
    portrait_directories: Sequence[Path],
    background_directories: Sequence[Path],
    weights_directory: Path | None,
) -> bool:
    """Train the matting network on composites of the portraits over the backgrounds."""
    check_run_directory(run)
    check_writable(run.output / CHECKPOINT_NAME)
    photos = MattingPhotos(find_photos(portrait_directories), find_photos(background_directories))
    examples = load_examples(photos, run.output / _CACHE_DIRECTORY_NAME)
    torch.manual_seed(run.seed)
    return train_single_network(
        MattingTask(MattingNetwork()),
        examples,
        run,
        photos,
        model_name="matting",
        settings={},
        weights_format=WEIGHTS_FORMAT,
        weights_directory=weights_directory,
    )
