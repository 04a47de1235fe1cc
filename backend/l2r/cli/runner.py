"""Process-wide set-up around a command, and the conversion of its errors to exit codes."""

import logging
from argparse import Namespace

from l2r_models.allocator import reuse_freed_memory

from ..core.errors import OUT_OF_MEMORY_MESSAGE, Error, is_out_of_memory
from ..core.optional_imports import import_optional
from .console import log_to_console

_INTERRUPTED_EXIT_CODE = 130  # 128 + SIGINT

logger = logging.getLogger(__name__)


def execute_command(arguments: Namespace) -> int:
    """Run the parsed command and return its exit code. An error that a user can cause is logged as one line."""
    reuse_freed_memory()
    with log_to_console():
        try:
            if arguments.optional_module:
                import_optional(arguments.optional_module, "train")
            if getattr(arguments, "device", None) == "auto":
                arguments.device = _select_automatic_device()
            arguments.run_command(arguments)
        except Error as error:
            logger.error("%s", error)
            return 1
        except OSError as error:
            if error.filename is None:
                raise
            logger.error("Cannot access %s (%s); check the path.", error.filename, error.strerror)
            return 1
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            logger.error(OUT_OF_MEMORY_MESSAGE)
            return 1
        except KeyboardInterrupt:
            return _INTERRUPTED_EXIT_CODE
    return 0


def _select_automatic_device() -> str:
    from ..core.devices import select_device  # imports PyTorch, which `serve` must not wait for

    selection = select_device()
    logger.info("Device: %s", selection)
    return str(selection.device)
