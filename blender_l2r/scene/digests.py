"""Digests of plain values. They are stored in .blend files and bakes, so their inputs must keep their `repr`."""

import hashlib
from typing import Any

from ..utils.lazy_numpy import np

_DIGEST_LENGTH = 32  # hexadecimal digits
_ROUNDING_DECIMALS = 5


def compute_digest(*values: object) -> str:
    """Return the truncated SHA-256 of the `ascii` representation of `values`, so order and types matter."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:_DIGEST_LENGTH]


def round_values(values: Any) -> Any:
    """Return an array-like as nested lists of floats, without the low-order bits that differ between processors."""
    return (np.round(np.array(values, float), _ROUNDING_DECIMALS) + 0).tolist()  # adding 0 turns -0.0 into 0.0
