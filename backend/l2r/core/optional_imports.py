"""Import of modules that depend on one of the package's extras."""

from importlib import import_module
from types import ModuleType

from .errors import SetupError


def import_optional(module_name: str, extra: str) -> ModuleType:
    """Import `module_name`. If a dependency is missing, raise SetupError with the command that installs `extra`."""
    try:
        return import_module(module_name)
    except ModuleNotFoundError as error:
        raise SetupError(f'This needs {error.name}; in L2R\'s directory, run: pip install ".[{extra}]"') from error
