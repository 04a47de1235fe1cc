"""Interpolation for floats, NumPy arrays and tensors. This module does not import PyTorch."""

from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor


@overload
def smoothstep(edge0: float, edge1: float, x: NDArray[Any]) -> NDArray[Any]: ...
@overload
def smoothstep(edge0: float, edge1: float, x: "Tensor") -> "Tensor": ...
@overload
def smoothstep(edge0: float, edge1: float, x: float) -> float: ...
def smoothstep(edge0: float, edge1: float, x: Any) -> Any:
    """Return the cubic Hermite step of `x`: 0 at `edge0`, 1 at `edge1`, and constant beyond them.

    Unlike in GLSL, `edge0` may exceed `edge1`, which gives a falling step. A NumPy array or scalar gives a float32
    array, a Python number gives a Python number, and a tensor keeps its floating-point type and its device.
    """
    t = (x - edge0) / (edge1 - edge0)
    if isinstance(t, np.ndarray | np.generic):
        t = np.clip(t, 0, 1).astype(np.float32)
        return np.asarray(t * t * (3 - 2 * t))
    t = min(max(t, 0), 1) if isinstance(t, float) else t.clamp(0, 1)
    return t * t * (3 - 2 * t)
