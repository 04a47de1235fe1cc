"""Running one job at a time: from a timer when invoked from the interface, and synchronously for a script."""

import logging
import time

import bpy

from ..client.backend_process import BackendProcess
from ..scene.probe_process import ProbeProcess
from ..utils.errors import UserError
from ..utils.state import get_state
from ..utils.steps import Step, Steps
from .idle_timers import cancel_idle_timers, restart_idle_timers
from .redraw import redraw_panels
from .state import Job, JobState

logger = logging.getLogger(__name__)

_TIME_SLICE_SECONDS = 0.008
_POLL_INTERVAL_SECONDS = 0.015
_BLOCKING_POLL_INTERVAL_SECONDS = 0.002
_RENDER_POLL_INTERVAL_SECONDS = 0.25
_REDRAW_INTERVAL_SECONDS = 0.4


def run_job(steps: Steps[None]) -> None:
    """Block until the job ends, and propagate its `UserError`."""
    _preempt_backend_users()
    try:
        exhaust_steps(steps)
    finally:
        _clean_up_job(steps)


def exhaust_steps(steps: Steps[None]) -> None:
    """Run `steps` to their end, sleeping while they wait for another process."""
    for step in steps:
        if step.waiting:
            time.sleep(_BLOCKING_POLL_INTERVAL_SECONDS)


def start_job(steps: Steps[None], undo_name: str | None) -> None:
    """Run `steps` from a timer. On success, push an undo step called `undo_name`, unless that is None."""
    _preempt_backend_users()
    state = get_state(JobState)
    state.current_job, state.last_error = Job(steps, undo_name, Step("Starting", 0)), ""
    if not bpy.app.timers.is_registered(advance_job):
        bpy.app.timers.register(advance_job, persistent=True)
    redraw_panels()


def advance_job() -> float | None:
    """Run the current job for one time slice. Return the seconds until the next call, or None when it has ended."""
    state = get_state(JobState)
    job = state.current_job
    if job is None:
        return None
    if bpy.app.is_job_running("RENDER"):  # changing frames or data during a render can crash Blender
        return _RENDER_POLL_INTERVAL_SECONDS
    deadline = time.monotonic() + _TIME_SLICE_SECONDS
    try:
        job.step = next(job.steps)
        while not job.step.waiting and time.monotonic() < deadline:
            job.step = next(job.steps)
    except StopIteration:
        if job.undo_name:
            bpy.ops.ed.undo_push(message=job.undo_name)
    except UserError as error:
        state.last_error = str(error)
    except Exception as error:
        logger.exception("L2R: the job failed at step %r", job.step.text)
        state.last_error = f"L2R failed ({error}); try again, and report it with the console's text."
    else:
        if time.monotonic() > job.last_redraw_time + _REDRAW_INTERVAL_SECONDS:
            job.last_redraw_time = time.monotonic()
            redraw_panels()
        return _POLL_INTERVAL_SECONDS if job.step.waiting else 0.0
    cancel_job()
    return None


def cancel_job() -> None:
    """End the current job, if there is one, and cancel its requests."""
    state = get_state(JobState)
    job, state.current_job = state.current_job, None
    if job is not None:
        _clean_up_job(job.steps)
        redraw_panels()


def _clean_up_job(steps: Steps[None]) -> None:
    steps.close()
    get_state(BackendProcess).cancel_requests()
    restart_idle_timers()


def _preempt_backend_users() -> None:
    for callback in get_state(JobState).preemption_callbacks:
        callback()


def _cancel_job_before_load(*_: object) -> None:
    state = get_state(JobState)
    if state.current_job and state.current_job.undo_name:  # Set Up belongs to no file, so it continues
        cancel_job()
    state.last_error = ""


def register() -> None:
    """Cancel the current job whenever a file is loaded."""
    bpy.app.handlers.load_pre.append(bpy.app.handlers.persistent(_cancel_job_before_load))


def unregister() -> None:
    """Stop the child processes, the current job and all timers."""
    get_state(BackendProcess).stop()
    get_state(ProbeProcess).stop()
    cancel_job()
    bpy.app.handlers.load_pre.remove(_cancel_job_before_load)
    if bpy.app.timers.is_registered(advance_job):
        bpy.app.timers.unregister(advance_job)
    cancel_idle_timers()
