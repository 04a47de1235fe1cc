"""Full-size synthetic weights, with which the authors' program produced the outputs in reference/.

They render a textured solid in thin fog, not a face, and serve to test parity and to measure speed.
"""

import hashlib
import math
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from l2r_models.lite2relight import Lite2Relight
from l2r_models.lite2relight.tensor_names import PARTS

from ...core.types import Array
from .release_manifest import REFERENCE_DIRECTORY, read_release_manifest

_SEED = 0
_NOISE_BITS = 23  # so that a centred sample, a half-integer, is exact in float32


def generate_synthetic_weights() -> dict[str, dict[str, Tensor]]:
    """Return tensors for `Lite2Relight.from_tensors`, generated from the "init" entries of the release manifest."""
    with torch.device("meta"):
        parts = Lite2Relight().to_tensors()  # the constant tables are built on the CPU even here
    for part in PARTS:
        for entry in read_release_manifest()[part]["tensors"]:
            name, initialiser = entry["name"], entry["init"]
            if name in parts[part] and initialiser["kind"] == "uniform":
                values = _generate_tensor(f"{_SEED}/{part}/{name}", tuple(entry["shape"]), initialiser)
                parts[part][name] = torch.from_numpy(values)
    return parts


def load_reference_inputs() -> dict[str, Tensor]:
    """Return the inputs of the authors' program: portrait, matte, env, camera, novel_cameras and so on."""
    images = {name: np.array(Image.open(REFERENCE_DIRECTORY / f"{name}.png")) for name in ("portrait", "matte", "env")}
    with np.load(REFERENCE_DIRECTORY / "inputs.npz") as arrays:
        return {name: torch.from_numpy(values) for name, values in (dict(arrays) | images).items()}


def _generate_unit_noise(key: str, shape: tuple[int, ...]) -> Array:
    """Return uniform float32 noise of mean 0 and variance 1, seeded by `key`.

    Only raw PCG64 bits and correctly rounded arithmetic are used, so the result is identical on every platform.
    """
    seed = int.from_bytes(hashlib.sha256(key.encode()).digest()[:16], "little")
    bits = np.random.PCG64(seed).random_raw(math.prod(shape)) >> np.uint64(64 - _NOISE_BITS)
    half_range = 2 ** (_NOISE_BITS - 1)
    centred = bits.astype(np.float32) - np.float32(half_range - 0.5)
    return np.asarray(centred * np.float32(3**0.5 / half_range)).reshape(shape)


def _generate_tensor(key: str, shape: tuple[int, ...], initialiser: dict[str, Any]) -> Array:
    noise = _generate_unit_noise(key, shape)
    values = np.array(noise * np.float32(initialiser["std"]) + np.float32(initialiser["mean"]))
    for patch in initialiser.get("patches", ()):  # a row, column or element with different statistics
        selection = tuple(slice(None) if index is None else index for index in patch["at"])
        values[selection] = noise[selection] * np.float32(patch["std"]) + np.float32(patch["mean"])
    if "bowl" in initialiser:  # a quadratic falloff towards the border of a square map, which shapes the solid
        squared_coordinates = ((np.arange(shape[0]) + 0.5) / shape[0] * 2 - 1) ** 2
        squared_radii = np.minimum(squared_coordinates[:, None] + squared_coordinates, 1)
        values -= (initialiser["bowl"] * squared_radii).astype(np.float32)
    return values
