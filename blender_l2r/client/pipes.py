"""Non-blocking anonymous pipes, on POSIX and Windows."""

import os
import sys
from contextlib import suppress

CHUNK_BYTES = 1 << 16
# Larger than any chunk, since Windows can refuse a write that does not fit whole. A preview frame fits too.
_CAPACITY_BYTES = 16 * CHUNK_BYTES

if sys.platform == "win32":
    import _winapi
    import msvcrt

    def create_pipe() -> tuple[int, int]:
        """Return the file descriptors of the read end and the write end."""
        reader, writer = _winapi.CreatePipe(None, _CAPACITY_BYTES)
        flags = os.O_BINARY | os.O_NOINHERIT
        return msvcrt.open_osfhandle(reader, flags | os.O_RDONLY), msvcrt.open_osfhandle(writer, flags | os.O_WRONLY)

    def set_non_blocking(descriptor: int) -> None:
        pipe_nowait = 1  # os.set_blocking accepts pipes on Windows only from Python 3.12
        _winapi.SetNamedPipeHandleState(msvcrt.get_osfhandle(descriptor), pipe_nowait, None, None)

else:
    import fcntl

    def create_pipe() -> tuple[int, int]:
        """Return the file descriptors of the read end and the write end."""
        reader, writer = os.pipe()
        if sys.platform == "linux":
            with suppress(OSError):  # beyond the user's pipe quota
                fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _CAPACITY_BYTES)
        return reader, writer

    def set_non_blocking(descriptor: int) -> None:
        os.set_blocking(descriptor, False)
