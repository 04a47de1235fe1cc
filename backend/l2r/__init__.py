"""Relight a portrait photo: `lift` it once, then `render` it under any `Light` from any `Camera`."""

import lazy_loader

__version__ = "0.2.0"

# __init__.pyi lists the public names. They are imported on first use, so that `l2r --help` does not import PyTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
