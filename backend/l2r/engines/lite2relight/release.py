"""Locating the authors' four checkpoints among the user's files, and extracting their tensors."""

import re
import reprlib
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from l2r_models.lite2relight import Config, Lite2Relight
from l2r_models.lite2relight.tensor_names import PARTS, TensorMismatchError, check_shape

from ...core.errors import InputError
from ...io.checkpoints import MAX_BYTES, ObjectStub, collect_named_tensors, get_module_state, read_checkpoint
from .release_manifest import read_release_manifest

_FILENAME_PATTERNS = MappingProxyType(
    {
        "generator": r"(ffhq|generator).*\.pkl$",
        "encoder": r"encoder.*\.pth?$",
        "afa": r"afa.*\.pth?$",
        "relight": r"(network-snapshot|relight).*\.pkl$",
    }
)
_DISPLAY_NAMES = MappingProxyType(
    {"generator": "the generator", "encoder": "the encoder", "afa": "AFA", "relight": "the relighting network"}
)
# Keys of the generator's rendering_kwargs for which only the released value is implemented.
_FIXED_SETTINGS = (
    "box_warp",
    "disparity_space_sampling",
    "clamp_mode",
    "superresolution_module",
    "superresolution_noise_mode",
)


@dataclass(frozen=True)
class CheckpointFile:
    """A file on disk, or a member of a zip."""

    path: Path
    member: str | None = None  # set if `path` is a zip

    @property
    def name(self) -> str:
        return PurePosixPath(self.member.replace("\\", "/")).name if self.member else self.path.name


def find_checkpoints(sources: Sequence[Path]) -> dict[str, CheckpointFile]:
    """Return the checkpoint of every part, matched by file name among the zips, directories and files in `sources`.

    Of several snapshots of the relighting network, the last is selected, as in the authors' program.
    """
    # Names that start with "._" are macOS's AppleDouble metadata.
    files = [file for source in sources for file in _list_files(source) if not file.name.startswith("._")]
    checkpoints = {}
    for part in PARTS:
        released_name = read_release_manifest()[part]["file"]
        matches = [file for file in files if re.search(_FILENAME_PATTERNS[part], file.name, re.IGNORECASE)]
        if not matches:
            raise InputError(
                f"The file {released_name} ({_DISPLAY_NAMES[part]}) is missing; give the whole of pretrained.zip."
            )
        exact_matches = [file for file in matches if file.name == released_name and part != "relight"]
        checkpoints[part] = max(exact_matches or matches, key=_build_natural_sort_key)
    return checkpoints


def read_part_tensors(
    part: str, checkpoint: CheckpointFile, config: Config, scratch_directory: Path
) -> dict[str, Tensor]:
    """Return the tensors of `part` that inference needs, checked against `config`.

    A zip's member is extracted to `scratch_directory` temporarily. Raise `InputError` for an unusable checkpoint.
    """
    with torch.device("meta"):
        expected_tensors = Lite2Relight(config).to_tensors()[part]
    module = _select_module(part, _load_checkpoint(checkpoint, scratch_directory))
    stored_tensors, tensors = collect_named_tensors(module), {}
    try:
        for name, expected in expected_tensors.items():
            array = stored_tensors[name].to_array() if name in stored_tensors else None
            check_shape(part, name, None if array is None else array.shape, expected.shape)
            tensors[name] = torch.from_numpy(np.array(array, order="C")).to(expected.dtype)
            if not tensors[name].isfinite().all():
                raise ValueError(f"{name} is not finite")
        if part == "generator":
            check_generator_settings(module, config)
    except TensorMismatchError as error:
        remedy = f"use the released {read_release_manifest()[part]['file']}"
        raise InputError(
            f"{checkpoint.name} is a different model from {_DISPLAY_NAMES[part]} ({error.problem}); {remedy}."
        ) from error
    except ValueError as error:
        raise InputError(f"{checkpoint.name} is damaged ({error}); download it again.") from error
    return tensors


def check_generator_settings(generator: ObjectStub, config: Config) -> None:
    """Raise `TensorMismatchError` unless the pickled `generator` renders as our implementation does with `config`."""
    rendering_kwargs = get_module_state(generator, "rendering_kwargs")
    init_kwargs = get_module_state(generator, "_init_kwargs")
    float16_block_count = init_kwargs.get("sr_num_fp16_res")
    actual_settings = rendering_kwargs | {
        "neural_rendering_resolution": generator.state.get("neural_rendering_resolution"),
        "conv_clamp": init_kwargs.get("conv_clamp"),
        "sr_num_fp16_res above 0": isinstance(float16_block_count, int) and float16_block_count > 0,
    }
    released_kwargs = read_release_manifest()["generator"]["init_kwargs"]["rendering_kwargs"]
    expected_settings = {name: released_kwargs[name] for name in _FIXED_SETTINGS} | {
        "depth_resolution": config.samples,
        "depth_resolution_importance": config.samples,
        "ray_start": config.ray_start,
        "ray_end": config.ray_end,
        "neural_rendering_resolution": config.render_size,
        "conv_clamp": None,
        "sr_num_fp16_res above 0": True,
    }
    for name, expected in expected_settings.items():
        if (actual := actual_settings.get(name)) != expected:
            raise TensorMismatchError("generator", f"{name} is {reprlib.repr(actual)}, not {expected!r}")
    if rendering_kwargs.get("white_back"):
        raise TensorMismatchError("generator", "it renders on white")


def _build_natural_sort_key(file: CheckpointFile) -> str:
    """Return the file's name with zero-padded numbers, so that snapshot 9 sorts before snapshot 27."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), file.name)


def _list_files(source: Path) -> list[CheckpointFile]:
    if source.is_dir():
        return [CheckpointFile(path) for path in sorted(source.rglob("*")) if path.is_file()]
    if not source.is_file():
        raise InputError(f"There is no file {source}; check the path.")
    if source.suffix.lower() != ".zip":
        return [CheckpointFile(source)]
    try:
        with zipfile.ZipFile(source) as archive:
            return [CheckpointFile(source, name) for name in archive.namelist()]
    except (zipfile.BadZipFile, OSError) as error:
        raise InputError(f"{source.name} is truncated or not a zip; download it again.") from error


def _load_checkpoint(checkpoint: CheckpointFile, scratch_directory: Path) -> Any:
    if checkpoint.member is None:
        return read_checkpoint(checkpoint.path, checkpoint.name)
    extracted_path = scratch_directory / "checkpoint"
    try:
        with zipfile.ZipFile(checkpoint.path) as archive:
            if archive.getinfo(checkpoint.member).file_size > MAX_BYTES:
                raise InputError(f"{checkpoint.name} is larger than {MAX_BYTES >> 30} GiB; use the released file.")
            with archive.open(checkpoint.member) as member_file, extracted_path.open("wb") as extracted_file:
                shutil.copyfileobj(member_file, extracted_file)
        return read_checkpoint(extracted_path, checkpoint.name)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{checkpoint.name} is damaged inside {checkpoint.path.name}; download it again.") from error
    finally:
        extracted_path.unlink(missing_ok=True)


def _select_module(part: str, root: Any) -> Any:
    """Return the network of `part` within a checkpoint's `root`. The encoder's and AFA's are bare state dicts."""
    if part in ("encoder", "afa") or not isinstance(root, dict):
        return root
    module = root.get("G_ema" if part == "generator" else "R")
    return get_module_state(module, "_modules").get("reflectance_network", module)
