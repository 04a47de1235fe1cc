"""Semantic edits, such as age or glasses, as directions in the latent space of the lite2relight engine."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from ..core.errors import InputError
from ..core.types import Array, PathLike
from ..io.checkpoints import StoredTensor, read_checkpoint

MAX_FILE_BYTES = 16 << 20
_MAX_ELEMENT_COUNT = 1 << 16


@dataclass(frozen=True, eq=False)
class Edit:
    """An offset of `strength * direction` to a portrait's latent code."""

    direction: Array  # [style layers or 1, latent width], in the generator's W+ space
    strength: float = 1.0

    def __post_init__(self) -> None:
        if not math.isfinite(self.strength):
            raise InputError(f"An edit's strength is {self.strength}; give a number.")

    @classmethod
    def from_file(cls, path: PathLike, strength: float = 1.0, display_name: str | None = None) -> "Edit":
        """Read the only array of a .npy, .pt or .safetensors file. `display_name` is its name in error messages."""
        path, display_name = Path(path), display_name or str(path)
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise ValueError(f"the file exceeds {MAX_FILE_BYTES} bytes")
            direction = _read_single_array(path, display_name)
            if direction.size > _MAX_ELEMENT_COUNT or direction.dtype.kind != "f" or not np.isfinite(direction).all():
                raise ValueError(f"expected at most {_MAX_ELEMENT_COUNT} finite floats")
            return cls(np.array(direction, np.float32).reshape(-1, direction.shape[-1]), strength)
        except FileNotFoundError:
            raise InputError(f"There is no file {display_name}; check the path.") from None
        except (OSError, ValueError, EOFError, IndexError, safetensors.SafetensorError) as error:
            raise InputError(
                f"{display_name} is not a direction; choose a .npy, .pt or .safetensors file with one array."
            ) from error


def _read_single_array(path: Path, display_name: str) -> Array:
    """Raise ValueError unless the file holds exactly one array. No code in the file is executed."""
    if path.suffix.lower() == ".npy":
        return np.asarray(np.lib.format.open_memmap(path, "r"))
    if path.suffix.lower() == ".safetensors":
        (array,) = safetensors.numpy.load_file(path).values()
        return array
    root = read_checkpoint(path, display_name)
    if isinstance(root, dict):
        (root,) = root.values()
    if not isinstance(root, StoredTensor):
        raise ValueError("the checkpoint holds no tensor")
    return root.to_array()
