"""A full disk, simulated by the process's limit on file size."""

from contextlib import contextmanager

import pytest


@contextmanager
def limit_file_size(byte_count):
    """Make every write beyond `byte_count` bytes of a file fail."""
    resource = pytest.importorskip("resource")
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)
