"""The add-on's package name and directories."""

import os
from pathlib import Path

import bpy

from ..client.installer import Installation
from ..utils.errors import UserError

ADDON_PACKAGE = (__package__ or "").rpartition(".")[0]
_WHEEL_DIRECTORY = Path(__file__).parents[1] / "wheel"


def get_home_directory() -> Path:
    """Return the directory for the environment and for bakes of unsaved files. It survives extension upgrades."""
    return Path(os.environ.get("L2R_HOME") or bpy.utils.extension_path_user(ADDON_PACKAGE, create=True)).absolute()


def get_installation() -> Installation:
    """Return the installation of the backend wheel that this copy of the add-on contains."""
    wheel = next(_WHEEL_DIRECTORY.glob("l2r-*.whl"), None)
    if wheel is None:
        raise UserError(f"{_WHEEL_DIRECTORY} holds no backend wheel; install the extension zip.")
    return Installation(get_home_directory(), wheel)
