"""The run of a model that is stored as one float16 safetensors file: the delighter, OT3 or the matting network."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import save

from ...core.errors import InputError
from ...io.files import write_atomically
from ...io.tensor_files import load_tensor_file
from ..delighter.task import DelighterTask
from ..matting.sources import MattingPhotos
from ..matting.task import MattingTask
from ..ot3 import OT3Task
from ..trainer import Examples, Run, fit
from .data import TrainingData, compute_weights_checksum


def train_single_network(
    task: DelighterTask | OT3Task | MattingTask,
    examples: Examples,
    run: Run,
    data: TrainingData | MattingPhotos,
    *,
    model_name: str,
    settings: dict[str, Any],
    weights_format: int,
    weights_directory: Path | None,
) -> bool:
    """Train `task.network`, starting from the run in `weights_directory` if given, and save `<model_name>.safetensors`.

    `settings` and `weights_format` are stored in the file's metadata.
    """
    file_name = f"{model_name}.safetensors"
    if weights_directory:
        try:
            task.network.load_state_dict(load_tensor_file(weights_directory / file_name))
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(
                f"{weights_directory} contains no finished run of this network; name its directory."
            ) from error
    checksum = compute_weights_checksum(task.network)
    identity = data.identity | {"model": model_name} | settings | {"starting weights": checksum}
    is_main_process = fit(task, examples, run, identity)
    if is_main_process:
        record = {"format": weights_format, "settings": settings, "trained on": data.source_names}
        tensors = {name: tensor.cpu().half() for name, tensor in task.network.state_dict().items()}
        with write_atomically(run.output / file_name) as temporary_path:
            temporary_path.write_bytes(save(tensors, {"l2r": json.dumps(record)}))
    return is_main_process
