"""Protection of a command's input files."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..core.errors import OutputError

_OUTPUT_ARGUMENTS = "output", "plate"


def check_inputs_preserved(
    arguments: Namespace, output_paths: Iterable[Path], further_inputs: Iterable[Path] = ()
) -> None:
    """Raise OutputError if one of `output_paths` is an input path in `arguments`, or one of `further_inputs`."""
    input_values = [value for name, value in vars(arguments).items() if name not in _OUTPUT_ARGUMENTS]
    input_ids = {get_file_id(path) for path in (*_find_paths(input_values), *further_inputs)} - {None}
    for output_path in output_paths:
        if get_file_id(output_path) in input_ids:
            raise OutputError(f"{output_path} is one of the inputs and would be lost; choose another output.")


def get_file_id(path: Path) -> tuple[int, int] | Path | None:
    """Return a value that is equal for all names of one file, also where case is ignored, or None if it is missing."""
    try:
        resolved_path = path.resolve()  # also through a directory that does not exist yet, as in "new/../photo.png"
        status = resolved_path.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else resolved_path  # some network drives have no inodes


def _find_paths(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, list | tuple):
        for element in value:
            yield from _find_paths(element)
