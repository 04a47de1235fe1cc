"""Reading safetensors files under any name. The library's PyTorch loader accepts only UTF-8 paths."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import safe_open
from torch import Tensor

from .files import alias_as_utf8


@contextmanager
def open_tensor_file(path: Path) -> Iterator[Any]:
    """Open the file for PyTorch, or raise OSError or SafetensorError."""
    with alias_as_utf8(path) as file_name, safe_open(file_name, "pt") as file:
        yield file


def load_tensor_file(path: Path) -> dict[str, Tensor]:
    """Return all tensors of the file on the CPU, by name."""
    with open_tensor_file(path) as file:
        return {name: file.get_tensor(name) for name in file.offset_keys()}
