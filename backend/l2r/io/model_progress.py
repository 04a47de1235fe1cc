"""The progress of a model download, which can start anywhere inside a computation."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

from ..core.types import ProgressCallback
from .model_downloads import ByteCountCallback

BYTES_PER_MEGABYTE = 10**6
_TITLE = "Downloading models"

_progress_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


@contextmanager
def redirect_download_progress(progress: ProgressCallback) -> Iterator[None]:
    """Report model downloads inside the block to `progress`, which may cancel them, and not on the terminal."""
    token = _progress_callback.set(progress)
    try:
        yield
    finally:
        _progress_callback.reset(token)


@contextmanager
def track_download(total_bytes: int) -> Iterator[ByteCountCallback]:
    """Yield a callback for the number of bytes, out of `total_bytes`, that have arrived."""
    if progress := _progress_callback.get():
        yield lambda byte_count: progress(byte_count / total_bytes, _describe_progress(byte_count, total_bytes))
        return
    with tqdm(desc=_TITLE, total=total_bytes, leave=False, unit="B", unit_scale=True, disable=None) as bar:

        def update_bar(byte_count: int) -> None:
            bar.update(byte_count - bar.n)

        yield update_bar


def report_waiting(text: str) -> None:
    """Show `text` in place of the download's progress, and let the callback cancel."""
    if progress := _progress_callback.get():
        progress(0, text)


def _describe_progress(byte_count: int, total_bytes: int) -> str:
    megabytes = f"{byte_count / BYTES_PER_MEGABYTE:.0f} of {total_bytes / BYTES_PER_MEGABYTE:.0f} MB"
    return f"{_TITLE}: {100 * byte_count // total_bytes}%, {megabytes}"
