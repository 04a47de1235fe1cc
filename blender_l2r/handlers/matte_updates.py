"""The timer that keeps the matte preview current, while the user picks objects or paints a fix."""

from typing import Any

import bpy

from ..builders.matte_fix import find_painted_portrait
from ..client.backend_process import BackendProcess
from ..datablocks.handles import DatablockHandle
from ..jobs.idle_timers import restart_idle_timers
from ..jobs.state import JobState
from ..pipeline.matte_preview import MattePreview
from ..utils.errors import UserError, require_value
from ..utils.registration import create_registration
from ..utils.state import get_state
from .live_preview import stop_preview

_POLL_INTERVAL_SECONDS = 0.003  # while waiting for the backend
_IDLE_INTERVAL_SECONDS = 0.02  # while the matte is current
_INACTIVE_INTERVAL_SECONDS = 0.3


def advance_matte_preview() -> float:
    """Run one step of the matte preview, and return the seconds until the next call."""
    preview = get_state(MattePreview)
    if not preview.is_picking:
        portrait = find_painted_portrait()
        if preview.portrait != (portrait and DatablockHandle(portrait, "objects")):
            preview.set_portrait(portrait)
    if preview.portrait is None or get_state(JobState).current_job or bpy.app.is_job_running("RENDER"):
        return _INACTIVE_INTERVAL_SECONDS
    pixels, status_text, step = preview.pixels, preview.status_text, None
    try:
        if preview.schedule_update():
            stop_preview()
            get_state(BackendProcess).cancel_requests()
        step = preview.advance_update()
    except UserError as error:
        preview.status_text = str(error)
    if preview.pixels is not pixels or preview.status_text != status_text:
        restart_idle_timers()
        redraw_matte_editors()
    return _IDLE_INTERVAL_SECONDS if step is None else _POLL_INTERVAL_SECONDS * step.waiting


def redraw_matte_editors() -> None:
    """Tag the editors that show the overlay and the panel."""
    windows: Any = require_value(bpy.context.window_manager).windows
    for area in (area for window in windows for area in window.screen.areas):
        if area.type in ("VIEW_3D", "IMAGE_EDITOR"):
            area.tag_redraw()


def _stop_matte_preview(*_: object) -> None:
    get_state(MattePreview).set_portrait(None)


_register_handlers, unregister = create_registration(advance_matte_preview, load_pre=_stop_matte_preview)


def register() -> None:
    """Start the timer, and let jobs preempt the preview."""
    get_state(JobState).preemption_callbacks.append(get_state(MattePreview).abandon_update)
    _register_handlers()
