"""Exceptions that user input or the installation can cause. A message is one sentence: the cause, then the remedy."""

OUT_OF_MEMORY_MESSAGE = (
    "Memory ran out; close other programs, use a smaller image, or choose the CPU instead of the GPU."
)


class Error(Exception):
    """Base class of every error that a user can cause."""


class InputError(Error):
    """A photo, mask, HDRI or parameter is invalid."""


class NoFaceError(InputError):
    """The requested face was not detected in the photo."""


class OutputError(Error):
    """An output file cannot be written."""


class SetupError(Error):
    """A model, engine, device or optional dependency is unavailable."""


def is_out_of_memory(error: Exception) -> bool:
    """Return whether `error` is Python's or PyTorch's out-of-memory error, without importing PyTorch."""
    return isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
