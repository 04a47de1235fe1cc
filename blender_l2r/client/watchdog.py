"""Hang detection for a child process that cannot send heartbeats, because it spends long periods in native code."""

import math
import subprocess
import sys
import time
from contextlib import suppress

IDLE_TIMEOUT_SECONDS = 60
BUSY_TIMEOUT_SECONDS = 3600  # ends an infinite loop, for example in a Python driver
SAMPLE_INTERVAL_SECONDS = 1.0
_MIN_PROGRESS_CPU_SECONDS = 0.1  # more than the timers of a blocked process use within the idle timeout


class Watchdog:
    """Samples the CPU time of the process `pid` during one request.

    Timeouts count samples, so time in which the caller was itself busy or suspended does not count.
    """

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._sample_time = time.monotonic()
        self._progress_cpu_seconds = -math.inf
        self._sample_count = self._idle_sample_count = 0

    def detect_hang(self) -> str | None:
        """Return how the process has timed out, as a predicate for an error message, or None. Call this often."""
        if time.monotonic() - self._sample_time < SAMPLE_INTERVAL_SECONDS:
            return None
        self._sample_time = time.monotonic()
        self._sample_count += 1
        self._idle_sample_count += 1
        cpu_seconds = read_cpu_seconds(self._pid)
        if cpu_seconds is None:
            self._idle_sample_count = 0
        elif cpu_seconds >= self._progress_cpu_seconds + _MIN_PROGRESS_CPU_SECONDS:
            self._progress_cpu_seconds, self._idle_sample_count = cpu_seconds, 0
        if self._idle_sample_count * SAMPLE_INTERVAL_SECONDS >= IDLE_TIMEOUT_SECONDS:
            return f"made no progress for {IDLE_TIMEOUT_SECONDS} s"
        if self._sample_count * SAMPLE_INTERVAL_SECONDS >= BUSY_TIMEOUT_SECONDS:
            return f"did not finish within {BUSY_TIMEOUT_SECONDS} s"
        return None


def read_cpu_seconds(pid: int) -> float | None:
    """Return the user and system time of all threads of the process `pid`, or None if it is unavailable."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        return _query_cpu_seconds(pid)
    return None


if sys.platform == "win32":
    import _winapi
    import ctypes

    _PROCESS_QUERY_LIMITED_INFORMATION = 0x1000
    _FILETIME_UNIT_SECONDS = 1e-7

    def _query_cpu_seconds(pid: int) -> float:
        handle = _winapi.OpenProcess(_PROCESS_QUERY_LIMITED_INFORMATION, False, pid)
        try:
            times = [ctypes.c_uint64() for _ in ("creation", "exit", "kernel", "user")]
            if not ctypes.windll.kernel32.GetProcessTimes(ctypes.c_void_p(handle), *map(ctypes.byref, times)):
                raise ctypes.WinError()
            return (times[2].value + times[3].value) * _FILETIME_UNIT_SECONDS
        finally:
            _winapi.CloseHandle(handle)

elif sys.platform == "linux":
    import os
    from pathlib import Path

    def _query_cpu_seconds(pid: int) -> float:
        fields_after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        user_ticks, system_ticks = map(int, fields_after_name[11:13])
        return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")

else:

    def _query_cpu_seconds(pid: int) -> float:
        command = ["/bin/ps", "-o", "time=", "-p", str(pid)]
        minutes, seconds = subprocess.check_output(command, timeout=SAMPLE_INTERVAL_SECONDS).split(b":")
        return 60 * int(minutes) + float(seconds)
