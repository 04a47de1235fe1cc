"""The versions, devices, engines and model files of this installation."""

import platform
from collections.abc import Iterator

import torch

from .. import __version__
from ..core.devices import list_devices, select_device
from ..engines.lite2relight import store
from ..engines.lite2relight.licence import LICENCE_NOTICE
from ..engines.registry import ENGINES, choose_automatic_engine
from ..io import model_files
from ..io.digests import compute_code_digest
from ..perception.head_fit import load_head_model

_BUILD_DIGEST_LENGTH = 12  # hexadecimal digits


def collect_diagnostics() -> Iterator[tuple[str, str]]:
    """Yield pairs of a component's name and its status."""
    yield "L2R", f"{__version__}, build {compute_code_digest()[:_BUILD_DIGEST_LENGTH]}"
    yield "Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    yield "PyTorch", f"{torch.__version__}, {torch.get_num_threads()} threads"
    yield "Device", str(select_device())
    yield "All devices", ", ".join(f"{identifier} ({name})" for identifier, name in list_devices().items())
    yield "Engines", f"{', '.join(ENGINES)}; the automatic one is {choose_automatic_engine()}"
    record, missing_status = store.read_record(), store.find_record_fault() or "No weights are imported."
    for line in (record.verdict, *record.findings) if record else (missing_status, LICENCE_NOTICE):
        yield "Lite2Relight", line
    yield "Head model", f"{len(load_head_model().basis)} components"
    yield "Home", str(model_files.get_home_directory())
    yield "Models", _describe_models()


def _describe_models() -> str:
    if not (names := model_files.verify_models()):
        return "ready"
    megabytes = model_files.count_download_megabytes(names)
    return f"{model_files.describe_faults(names)}; the first relight or `l2r models` downloads {megabytes} MB"
