"""Lite2Relight (Rao et al., SIGGRAPH 2024), on EG3D (Chan et al. 2022) and GOAE's encoder (Yuan et al. 2023).

An independent implementation that reads the authors' tensors. Their weights are not included.
"""

from .config import Config
from .model import Lite2Relight

__all__ = ["Config", "Lite2Relight"]
