"""Timers that end the child processes after a period without work."""

import bpy

from ..client.backend_process import BackendProcess
from ..properties.backend_settings import get_preferences
from ..scene.probe_process import ProbeProcess
from ..utils.state import get_state
from .redraw import redraw_panels
from .state import JobState

_PROBE_PROCESS_IDLE_SECONDS = 120


def restart_idle_timers() -> None:
    """Restart the timeouts after which the probe process ends and the backend releases the GPU."""
    cancel_idle_timers()
    if get_state(BackendProcess).holds_gpu and (idle_minutes := get_preferences().idle_minutes):
        bpy.app.timers.register(release_idle_gpu, first_interval=60 * idle_minutes, persistent=True)
    bpy.app.timers.register(_stop_idle_probe_process, first_interval=_PROBE_PROCESS_IDLE_SECONDS, persistent=True)


def cancel_idle_timers() -> None:
    """Unregister the idle timers that are pending."""
    for timer in (release_idle_gpu, _stop_idle_probe_process):
        if bpy.app.timers.is_registered(timer):
            bpy.app.timers.unregister(timer)


def release_idle_gpu() -> None:
    """Stop the backend, unless a job or a render is running."""
    if _is_idle():
        get_state(BackendProcess).stop()
        redraw_panels()


def _stop_idle_probe_process() -> None:
    if _is_idle():
        get_state(ProbeProcess).stop()


def _is_idle() -> bool:
    return get_state(JobState).current_job is None and not bpy.app.is_job_running("RENDER")
