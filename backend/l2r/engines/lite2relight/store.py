"""The store of imported weights: a directory of safetensors, and weights.json, which names it."""

from functools import lru_cache
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError

from l2r_models.lite2relight import Config, Lite2Relight
from l2r_models.lite2relight.acceleration import select_fast_dtype
from l2r_models.lite2relight.tensor_names import PARTS, TensorMismatchError

from ...core.errors import SetupError
from ...io import model_files
from ...io.tensor_files import load_tensor_file
from . import metadata
from .licence import RELEASE_URL
from .light_map import MapOrientation
from .weights import LoadedWeights

FORMAT_VERSION = 1
_RECORD_FILENAME = "weights.json"


class WeightsRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The content of weights.json: the location and architecture of the current weights, and their self-check."""

    directory_name: str = msgspec.field(name="folder")  # relative to the store
    config: Config
    orientation: MapOrientation
    precisions: tuple[str, ...]  # the reduced precisions that agreed with float32, such as "cuda torch.float16"
    passed: bool
    findings: tuple[str, ...]
    knows_orientation: bool = False  # True if the orientation came from training, False if the self-check estimated it

    @property
    def verdict(self) -> str:
        """The outcome of the self-check and its consequence, as a sentence for the user."""
        if self.passed:
            return "The weights passed their self-check, so the automatic engine is lite2relight."
        return "The weights failed their self-check, so they run only when lite2relight is chosen by name."


def get_store_directory() -> Path:
    """Return the directory that holds weights.json and the imported weights."""
    return model_files.get_home_directory() / "lite2relight"


def get_precision_name(device: torch.device) -> str:
    """Return the entry of `WeightsRecord.precisions` that approves reduced precision on `device`."""
    return f"{device.type} {select_fast_dtype(device)}"


def read_record() -> WeightsRecord | None:
    """Return the record of the current weights, or None if there is no usable one. `find_record_fault` says why."""
    try:
        return _parse_record()
    except SetupError:
        return None


def find_record_fault() -> str | None:
    """Return the cause and the remedy if weights.json exists but is unusable."""
    try:
        _parse_record()
    except SetupError as error:
        return str(error)
    return None


def write_record(record: WeightsRecord) -> None:
    """Make the weights that `record` names the current ones."""
    metadata.write_metadata(get_store_directory() / _RECORD_FILENAME, {"format": FORMAT_VERSION}, record)


def require_record() -> WeightsRecord:
    """Return the record of the current weights, or raise `SetupError` if there is no usable one."""
    if (record := _parse_record()) is None:
        raise SetupError(
            f"The lite2relight engine has no weights; download pretrained.zip from {RELEASE_URL} "
            "and import it in the preferences or with `l2r weights import`."
        )
    return record


def load_model(directory: Path, config: Config, device: torch.device) -> Lite2Relight:
    """Load the four safetensors files in `directory` as a model for inference, in the fastest precision of `device`."""
    try:
        parts = {part: load_tensor_file(directory / f"{part}.safetensors") for part in PARTS}
        return Lite2Relight.from_tensors(parts, device, config=config)
    except (OSError, SafetensorError, TensorMismatchError) as error:
        raise SetupError(f"The Lite2Relight weights in {directory} are damaged; import them again.") from error


def load_weights(device: torch.device) -> LoadedWeights:
    """Return the current weights, in float32 unless a self-check approved less. All portraits get the same instance."""
    return _load_cached_weights(get_store_directory(), require_record(), device)


def _parse_record() -> WeightsRecord | None:
    path = get_store_directory() / _RECORD_FILENAME
    if not path.exists():
        return None
    try:
        fields = metadata.read_fields(path)
        if metadata.pop_version(fields, "format") > FORMAT_VERSION:
            raise SetupError("The Lite2Relight weights were imported by a newer L2R; update, or import them again.")
        return metadata.parse_record(fields, WeightsRecord)
    except metadata.READ_ERRORS as error:
        raise SetupError(f"{path} is damaged; import the Lite2Relight weights again.") from error


@lru_cache(maxsize=1)
def _load_cached_weights(store_directory: Path, record: WeightsRecord, device: torch.device) -> LoadedWeights:
    model = load_model(store_directory / record.directory_name, record.config, device)
    if get_precision_name(device) not in record.precisions:
        model.configure_inference(precision=torch.float32)
    return LoadedWeights(model, record.orientation)
