"""Loading of OT3 weights: the bundled ones, or those of a run of `l2r train ot3`."""

import json
import os
from functools import lru_cache
from importlib.resources import files
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError

from l2r_models.ot3.config import OT3Config
from l2r_models.ot3.model import OT3

from ...core.errors import SetupError
from ...io.tensor_files import load_tensor_file, open_tensor_file

WEIGHTS_FILE_NAME = "ot3.safetensors"
WEIGHTS_FORMAT_VERSION = 1


class _Header(msgspec.Struct):
    """The part of the metadata that every format version has."""

    format_version: int = msgspec.field(name="format")


class _Metadata(_Header):
    config: OT3Config = msgspec.field(name="settings")
    training_sources: list[str] = msgspec.field(name="trained on", default_factory=list)


def get_weights_path() -> Path:
    """Return the weights file in the run directory `$L2R_OT3_RUN`, or else the bundled one."""
    return Path(os.environ.get("L2R_OT3_RUN") or str(files("l2r_models")), WEIGHTS_FILE_NAME)


def load_default_network(device: torch.device) -> OT3:
    """Load the network at `get_weights_path()`."""
    return load_network(get_weights_path(), device)


@lru_cache(maxsize=4)
def load_network(path: Path, device: torch.device) -> OT3:
    """Load a frozen float32 network. The result is cached, so callers must not modify it."""
    network = OT3(_read_metadata(path).config)
    tensors = {name: tensor.to(device, torch.float32) for name, tensor in load_tensor_file(path).items()}
    network.load_state_dict(tensors, assign=True)
    return network.requires_grad_(False)


def read_training_sources(path: Path) -> list[str]:
    """Return the names of the subjects and HDRIs on which the weights at `path` were trained."""
    return _read_metadata(path).training_sources


def _read_metadata(path: Path) -> _Metadata:
    try:
        with open_tensor_file(path) as file:
            fields = json.loads(file.metadata()["l2r"])  # unlike msgspec, it accepts non-UTF-8 names of HDRIs
        if msgspec.convert(fields, _Header).format_version != WEIGHTS_FORMAT_VERSION:
            raise SetupError(f"{path} was written by a newer L2R; update.")
        return msgspec.convert(fields, _Metadata)
    except (OSError, SafetensorError, LookupError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise SetupError(f"{path} is missing or damaged; name a finished run of `l2r train ot3`.") from error
