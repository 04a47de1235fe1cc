"""The inputs of a batch, and the names of its results."""

import hashlib
import os
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from ..core.errors import InputError, OutputError
from ..io.files import check_writable
from ..io.hdr import HDR_SUFFIXES
from ..io.photo import PHOTO_SUFFIXES
from ..scene.frame import FRAME_SUFFIXES, check_frame_format
from .job_digest import JobDigester
from .paths import check_inputs_preserved, get_file_id
from .saved_frames import is_frame_intact, read_job_digest

_MAX_NAME_BYTES = 255
_NAME_HASH_LENGTH = 8  # hexadecimal digits


@dataclass(frozen=True)
class BatchResult:
    """One photo under one light."""

    photo_path: Path
    light_path: Path
    output_path: Path
    job_digest: str


def plan_batch(arguments: Namespace) -> tuple[list[BatchResult], int]:
    """Return the results to render, after checking that all can be written, and the count of those that exist."""
    output_directory: Path = arguments.output
    if not output_directory.is_dir() and (
        output_directory.exists() or output_directory.suffix.lower() in FRAME_SUFFIXES
    ):
        raise OutputError(f"A directory of inputs gives many images, but {output_directory} is one; name a directory.")
    if arguments.mask and arguments.photo.is_dir():
        raise InputError("One mask cannot fit a directory of photos; save every photo with its matte as alpha.")
    light_option, light_suffixes = ("hdri", HDR_SUFFIXES) if arguments.hdri else ("reference", PHOTO_SUFFIXES)
    photo_labels = _label_inputs(arguments.photo, PHOTO_SUFFIXES, output_directory)
    light_labels = _label_inputs(getattr(arguments, light_option), light_suffixes, output_directory)
    output_names = _name_outputs(photo_labels, light_labels, f".{arguments.format}")
    output_paths = [output_directory / name for name in output_names.values()]
    check_frame_format(output_paths[0], arguments.passes)
    check_inputs_preserved(arguments, output_paths, [*photo_labels, *light_labels])
    check_writable(output_paths[0])

    digester, pending_results = JobDigester(), []
    for (photo_path, light_path), output_path in zip(output_names, output_paths, strict=True):
        digest = digester.compute_digest(Namespace(**vars(arguments) | {"photo": photo_path, light_option: light_path}))
        is_same_job = read_job_digest(output_path) == digest
        if output_path.exists() and not (is_same_job or arguments.overwrite):
            raise OutputError(
                f"{output_path} exists, and was not made from these inputs and options; "
                "choose another directory, or add --overwrite."
            )
        if not (is_same_job and is_frame_intact(output_path)):
            pending_results.append(BatchResult(photo_path, light_path, output_path, digest))
    return pending_results, len(output_paths) - len(pending_results)


def _label_inputs(source: Path, suffixes: tuple[str, ...], output_directory: Path) -> dict[Path, str]:
    """Map a directory's files to their labels in output names. A single file has an empty label.

    If the directory is also the output, the results of earlier batches are not inputs.
    """
    if not source.is_dir():
        return {source: ""}
    paths = sorted(path for path in source.glob("[!.]*") if path.suffix.lower() in suffixes and path.is_file())
    if get_file_id(source) == get_file_id(output_directory):
        paths = [path for path in paths if not read_job_digest(path)]
    if not paths:
        raise InputError(f"{source} contains no {', '.join(suffixes)} file to read; choose another directory.")
    stem_counts = Counter(path.stem.casefold() for path in paths)
    return {path: path.stem if stem_counts[path.stem.casefold()] == 1 else path.name for path in paths}


def _name_outputs(
    photo_labels: dict[Path, str], light_labels: dict[Path, str], suffix: str
) -> dict[tuple[Path, Path], str]:
    """Return the file name for every pair of photo and light. One that is too long or ambiguous ends with a hash."""
    stems = {
        (photo_path, light_path): "+".join(filter(None, (photo_labels[photo_path], light_labels[light_path])))
        for photo_path, light_path in product(photo_labels, light_labels)
    }
    stem_counts, names = Counter(stem.casefold() for stem in stems.values()), {}
    for (photo_path, light_path), stem in stems.items():
        ending = suffix
        if stem_counts[stem.casefold()] > 1 or len(os.fsencode(stem + suffix)) > _MAX_NAME_BYTES:
            name_hash = hashlib.sha256(os.fsencode(f"{photo_path.name}/{light_path.name}")).hexdigest()
            ending = f"-{name_hash[:_NAME_HASH_LENGTH]}{suffix}"
        while len(os.fsencode(stem + ending)) > _MAX_NAME_BYTES:
            stem = stem[:-1]
        names[photo_path, light_path] = stem + ending
    return names
