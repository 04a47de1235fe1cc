"""NumPy, imported on first use, because the import takes longer than the rest of enabling the add-on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["np"]

if TYPE_CHECKING:
    import numpy as np
else:

    class _NumpyProxy:
        def __getattr__(self, name: str) -> Any:
            if name.startswith("__"):  # Blender inspects a module's attributes, which must not trigger the import
                raise AttributeError(name)
            attribute = getattr(import_module("numpy"), name)
            setattr(self, name, attribute)
            return attribute

    np = _NumpyProxy()
