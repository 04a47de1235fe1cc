"""Access to the add-on's preferences, and the backend command that they select."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

import bpy

from .locations import ADDON_PACKAGE, get_installation


def get_preferences() -> Any:
    """Return the add-on's `Preferences` instance, whose class is defined in a higher layer."""
    preferences: Any = bpy.context.preferences
    return preferences.addons[ADDON_PACKAGE].preferences


def get_custom_interpreter() -> Path | None:
    """Return the interpreter in L2R_PYTHON or the Backend Python preference, which overrides Set Up's."""
    path = os.environ.get("L2R_PYTHON") or get_preferences().python
    return Path(path).expanduser() if path else None


def find_backend_interpreter() -> Path | None:
    """Return the interpreter of the local backend, or None if it is not set up."""
    return get_custom_interpreter() or get_installation().find_interpreter()


def build_backend_command() -> list[str] | None:
    """Return the backend's argument list. It comes from the preferences or the environment, never from a .blend."""
    if launch_command := get_preferences().launch_command.strip():
        lexer = shlex.shlex(launch_command, posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        lexer.escape = "" if sys.platform == "win32" else "\\"
        try:
            return list(lexer)
        except ValueError:  # an unclosed quote, which the attempt to start the command reports
            return [launch_command]
    interpreter = find_backend_interpreter()
    return [str(interpreter), "-P", "-m", "l2r", "serve"] if interpreter else None
