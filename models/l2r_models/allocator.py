"""Optional tuning of glibc's allocator for programs that allocate and free many large tensors."""

import ctypes
import platform

# Parameter numbers of mallopt(3), from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4

_RETAINED_BYTES = 512 << 20


def reuse_freed_memory() -> None:
    """Make glibc retain up to 512 MiB of freed memory. Do nothing with another C library.

    By default glibc unmaps every large block when it is freed, and the page faults of the next allocation cost as
    much as the computation on it. The setting affects the whole process, so only a program's entry point may call
    this function, never library code.
    """
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, _RETAINED_BYTES)
