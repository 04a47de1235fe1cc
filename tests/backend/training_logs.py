"""Read what a training run has written."""

import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def read_flat_weights(run_directory, part="relight"):
    """Return all tensors of one of Lite2Relight's parts as a single vector."""
    return torch.cat([tensor.flatten().float() for tensor in load_file(run_directory / f"{part}.safetensors").values()])


def read_tensorboard_events(run_directory):
    return EventAccumulator(str(run_directory / "tensorboard")).Reload()
