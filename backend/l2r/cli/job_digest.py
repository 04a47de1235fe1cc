"""The digest of a command's inputs and options, which tells whether an earlier run's results can be reused."""

import hashlib
import os
from argparse import Namespace
from functools import cache, partial
from pathlib import Path

from ..engines.lite2relight import store
from ..io.digests import compute_code_digest
from ..light_estimation.ot3.weights import get_weights_path
from .staging import is_staging_name

# These do not change a frame. The device does so only by rounding, and a job may need the CPU after a GPU failed.
_IGNORED_ARGUMENTS = frozenset({"output", "overwrite", "fps", "video", "device", "run_command"})
_DIGEST_LENGTH = 16  # hexadecimal digits


class JobDigester:
    """Identifies input files by their content, and reads each of them once.

    Of a directory, the files in subdirectories count only if `is_recursive`.
    """

    def __init__(self, is_recursive: bool = False) -> None:
        self._hash_path = cache(partial(_hash_path, is_recursive=is_recursive))

    def compute_digest(self, arguments: Namespace) -> str:
        """Return a digest of `arguments`, of the files that they name, and of the code and weights."""
        values = {name: value for name, value in vars(arguments).items() if name not in _IGNORED_ARGUMENTS}
        job = compute_code_digest(), store.read_record(), get_weights_path(), sorted(values.items())
        return hashlib.sha256(ascii(self._replace_paths(job)).encode()).hexdigest()[:_DIGEST_LENGTH]

    def _replace_paths(self, value: object) -> object:
        if isinstance(value, list | tuple):
            return [self._replace_paths(element) for element in value]
        return self._hash_path(value) if isinstance(value, Path) else value


def _hash_path(path: Path, is_recursive: bool) -> object:
    """Return the SHA-256 of a file, or the names and hashes of a directory's files.

    A pipe or an unreadable file gets a random value, so that nothing is reused.
    """
    try:
        if path.is_dir():
            children = path.glob("**/[!.]*" if is_recursive else "[!.]*")
            files = sorted(child for child in children if child.is_file() and not is_staging_name(child.parent.name))
            return [(child.relative_to(path).parts, _hash_path(child, is_recursive)) for child in files]
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        pass
    return os.urandom(_DIGEST_LENGTH)
