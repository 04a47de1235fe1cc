"""Log records and progress bars on the terminal."""

import io
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tqdm import tqdm

if TYPE_CHECKING:
    from ..core.types import ProgressCallback


class _ConsoleHandler(logging.Handler):
    """Writes INFO records to standard output, and warnings and errors to standard error, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        stream, prefix = (sys.stderr, "l2r: ") if record.levelno >= logging.WARNING else (sys.stdout, "")
        tqdm.write(prefix + self.format(record), stream)
        stream.flush()


@contextmanager
def log_to_console() -> Iterator[None]:
    """Show the library's log records from INFO upwards, and restore its logger on exit."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a file name need not be valid in the terminal's encoding
    logger, handler = logging.getLogger("l2r"), _ConsoleHandler()
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.setLevel(logging.INFO)
    logger.propagate = False  # a root handler that a dependency installs would repeat every record
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate


@contextmanager
def show_progress_bar() -> Iterator["ProgressCallback"]:
    """Yield a callback that updates a progress bar. The bar is hidden unless standard error is a terminal."""
    with tqdm(total=1, bar_format="{desc} {percentage:3.0f}%|{bar}|", leave=False, disable=None) as bar:

        def update_bar(fraction: float, step: str) -> None:
            bar.n = fraction
            bar.set_description_str(step)

        yield update_bar


def track_frames[Frame](frames: Iterable[Frame], frame_count: int) -> Iterable[Frame]:
    """Wrap `frames` in a progress bar."""
    return tqdm(frames, "Rendering", frame_count, unit="frame", leave=False, disable=None)
