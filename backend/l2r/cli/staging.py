"""The directories inside an output directory in which unfinished jobs keep their progress."""

import re
import shutil
from pathlib import Path

_STAGING_PREFIX = "l2r-partial-"
_STAGING_PATTERN = re.compile(rf"{_STAGING_PREFIX}[0-9a-f]+")


def get_staging_directory(output_directory: Path, job_digest: str) -> Path:
    """Return the directory of one job. Only a run with the same inputs and options resumes from it."""
    return output_directory / f"{_STAGING_PREFIX}{job_digest}"


def is_staging_name(name: str) -> bool:
    return bool(_STAGING_PATTERN.fullmatch(name))


def list_staging_directories(output_directory: Path) -> list[Path]:
    return [path for path in output_directory.glob("*/") if is_staging_name(path.name)]


def remove_staging_directories(output_directory: Path, retained_directory: Path | None = None) -> None:
    """Delete the progress of all jobs but that in `retained_directory`."""
    for directory in list_staging_directories(output_directory):
        if directory != retained_directory:
            shutil.rmtree(directory)
