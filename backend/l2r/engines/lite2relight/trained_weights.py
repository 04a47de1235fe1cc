"""The weights that `l2r train` writes: four safetensors files, and model.json, which describes them."""

from pathlib import Path

import msgspec
import torch
from safetensors.torch import save

from l2r_models.lite2relight import Config, Lite2Relight

from ...core.errors import InputError
from ...io.files import write_all_atomically
from . import metadata, store
from .light_map import ENCODING_VERSION, MapOrientation
from .weights import LoadedWeights

FORMAT_VERSION = 1
DESCRIPTION_FILENAME = "model.json"


class ModelDescription(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The content of model.json."""

    config: Config
    orientation: MapOrientation
    subjects: tuple[str, ...]  # the names of all subjects that the weights were trained on
    hdris: tuple[str, ...]  # likewise of all HDRIs


def save_trained_weights(directory: Path, model: Lite2Relight, description: ModelDescription) -> None:
    """Write the tensors of `model` and then `description` to `directory`."""
    parts = model.to_tensors()
    with write_all_atomically([directory / f"{part}.safetensors" for part in parts]) as temporary_paths:
        for temporary_path, tensors in zip(temporary_paths, parts.values(), strict=True):
            temporary_path.write_bytes(save(tensors))
    versions = {"format": FORMAT_VERSION, "light_encoding": ENCODING_VERSION}
    metadata.write_metadata(directory / DESCRIPTION_FILENAME, versions, description)


def read_description(directory: Path) -> ModelDescription:
    """Read model.json in `directory`. Raise `InputError` if it is missing, malformed or from a newer version."""
    path = directory / DESCRIPTION_FILENAME
    if not path.is_file():
        raise InputError(f"{directory} has no {DESCRIPTION_FILENAME}; give the directory of a finished `l2r train`.")
    try:
        fields = metadata.read_fields(path)
        if (
            metadata.pop_version(fields, "format") > FORMAT_VERSION
            or metadata.pop_version(fields, "light_encoding") != ENCODING_VERSION
        ):
            raise InputError(f"{directory} was trained by a newer L2R; update to use it.")
        return metadata.parse_record(fields, ModelDescription)
    except metadata.READ_ERRORS as error:
        raise InputError(f"{path} is damaged; run the same `l2r train` command to write it again.") from error


def load_trained_weights(directory: Path, device: torch.device) -> LoadedWeights:
    """Load the weights in `directory` for inference in float32, since no self-check has approved less."""
    description = read_description(directory)
    model = store.load_model(directory, description.config, device).configure_inference(precision=torch.float32)
    return LoadedWeights(model, description.orientation)
