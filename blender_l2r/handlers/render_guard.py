"""Updating stale portraits and the passes' path before every frame of a render, and warning when that is impossible.

A render started from the interface runs on a separate thread, which must not modify data. There the
handler blocks, before the frame is evaluated, while a timer performs the update on the main thread.
"""

import logging
import math
import threading
import time
from dataclasses import dataclass, field
from typing import Any

import bpy

from ..builders.compositor import find_outdated_outputs, update_output_paths
from ..builders.image_provenance import has_provenance
from ..builders.plane import end_preview, get_stored_image
from ..datablocks.handles import DatablockHandle
from ..datablocks.images import record_rendered_images
from ..datablocks.parts import find_part
from ..jobs.idle_timers import restart_idle_timers
from ..jobs.redraw import redraw_panels
from ..jobs.runner import exhaust_steps
from ..jobs.state import JobState
from ..pipeline.preview import find_damaged_baked_file, matches_request
from ..pipeline.renderer import OVERSAMPLING, PortraitRenderer
from ..pipeline.results import preview_result, request_shadow_mesh
from ..scene.fingerprints import FingerprintCache
from ..scene.portraits import is_auto_updated, list_portraits, list_relit_portraits
from ..scene.request_reader import RenderRequestReader
from ..scene.subject import Subject
from ..utils.errors import UserError, require_value
from ..utils.registration import create_registration
from ..utils.state import get_state
from ..utils.steps import Steps
from .live_preview import end_all_previews, stop_preview

logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.005
_IDLE_INTERVAL_SECONDS = 0.05
_TIMER_TIMEOUT_SECONDS = 5  # the main thread runs no timers while, for example, it waits for the render to end


@dataclass
class _RenderSession:
    """The state of one render, of a still or an animation."""

    fingerprints: FingerprintCache = field(default_factory=FingerprintCache)
    warned_portrait_uids: set[int] = field(default_factory=set)
    pending_steps: Steps[None] | None = None  # the update that the render thread waits for
    last_timer_time: float = 0  # infinite while the timer runs
    has_ended: bool = False


@dataclass
class _RenderGuard:
    session: _RenderSession = field(default_factory=_RenderSession)


def advance_frame_update() -> float:
    """Advance the update that the render thread waits for, and clean up after a render. Return the next interval."""
    session = get_state(_RenderGuard).session
    if session.has_ended:
        session.has_ended = False
        end_all_previews()
        restart_idle_timers()
    if (steps := session.pending_steps) is None:
        return _IDLE_INTERVAL_SECONDS
    session.last_timer_time, waiting_step = math.inf, None
    try:
        waiting_step = next((step for step in steps if step.waiting), None)
    finally:
        session.last_timer_time = time.monotonic()
        if waiting_step is None:
            session.pending_steps = None
    return _POLL_INTERVAL_SECONDS


def _begin_render(scene: bpy.types.Scene, *_: object) -> None:
    get_state(_RenderGuard).session = _RenderSession()
    _follow_render_output(scene)


def _prepare_frame(scene: bpy.types.Scene, *_: object) -> None:
    _follow_render_output(scene)
    if list_portraits(scene):
        _run_on_main_thread(_update_portraits(DatablockHandle(scene, "scenes"), get_state(_RenderGuard).session))


def _follow_render_output(scene: bpy.types.Scene) -> None:
    def generate_steps(scene_handle: DatablockHandle[bpy.types.Scene]) -> Steps[None]:
        yield from ()
        update_output_paths(scene_handle.get_datablock())

    if find_outdated_outputs(scene):
        _run_on_main_thread(generate_steps(DatablockHandle(scene, "scenes")))


def _update_saved_output_paths(*_: object) -> None:
    """Make the file write its passes beside the render also where the add-on is absent."""
    for scene in bpy.data.scenes:
        update_output_paths(scene)


def _run_on_main_thread(steps: Steps[None]) -> None:
    session = get_state(_RenderGuard).session
    if _is_main_thread():
        exhaust_steps(steps)
        return
    session.last_timer_time, session.pending_steps = time.monotonic(), steps
    while session.pending_steps and time.monotonic() < session.last_timer_time + _TIMER_TIMEOUT_SECONDS:
        time.sleep(_POLL_INTERVAL_SECONDS)
    if session.pending_steps:
        session.pending_steps = None
        logger.warning(
            "L2R: Blender ran no timer for %s s, so the portraits were not checked before this frame.",
            _TIMER_TIMEOUT_SECONDS,
        )


def _end_render(*_: object) -> None:
    get_state(_RenderGuard).session.has_ended = True
    if _is_main_thread():
        advance_frame_update()


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _update_portraits(scene_handle: DatablockHandle[bpy.types.Scene], session: _RenderSession) -> Steps[None]:
    stop_preview()
    scene = scene_handle.get_datablock()
    scene.frame_set(scene.frame_current, subframe=scene.frame_subframe)
    portrait_handles = [DatablockHandle(portrait, "objects") for portrait in list_relit_portraits(scene)]
    for handle in portrait_handles:
        try:
            yield from _update_portrait(scene_handle.get_datablock(), handle, session.fingerprints)
        except UserError as error:
            if handle.session_uid not in session.warned_portrait_uids:
                session.warned_portrait_uids.add(handle.session_uid)
                frame = scene_handle.get_datablock().frame_current
                _show_warning(f"'{handle.name}' may be out of date from frame {frame} of this render.", error)
    record_rendered_images()


def _update_portrait(
    scene: bpy.types.Scene, portrait: DatablockHandle[bpy.types.Object], fingerprints: FingerprintCache
) -> Steps[None]:
    """Show the stored image if it is current, and otherwise a newly rendered one, as a preview."""
    plane, may_update = find_part(portrait.get_datablock(), "plane"), is_auto_updated(portrait.get_datablock())
    stored_image = get_stored_image(plane)
    if plane.hide_render or not (may_update or has_provenance(stored_image)):
        return
    end_preview(portrait.get_datablock())
    reader = RenderRequestReader(scene, portrait, fingerprints)
    subject = Subject.from_portrait(portrait.get_datablock(), fingerprints)
    request = reader.read_current_frame()
    if matches_request(stored_image, request, subject):
        return
    if not may_update:
        if damaged_path := find_damaged_baked_file(stored_image, request):
            raise UserError(f"The baked file {damaged_path} is missing or damaged; Bake again.")
        raise UserError("It is linked, or Keep Up to Date is off; Relight or Bake it.")
    snapshot, renderer = reader.create_scene_snapshot([request], frozen=True), PortraitRenderer(subject)
    yield from renderer.lift_subject()
    shadow_mesh = yield from request_shadow_mesh(renderer, portrait.get_datablock())
    pixels_per_metre = OVERSAMPLING * request.pixels_per_metre
    files, result = yield from renderer.render_still(request, pixels_per_metre, snapshot, with_light_balls=False)
    preview_result(portrait.get_datablock(), files, result, shadow_mesh)


def _show_warning(warning: str, cause: UserError) -> None:
    """Report in the panel, the console and a pop-up."""
    message = get_state(JobState).last_error = f"{warning} {cause}"
    logger.warning("L2R: %s", message)
    window_manager = require_value(bpy.context.window_manager)

    def draw_popup(menu: Any, _: object) -> None:
        menu.layout.label(text=str(cause))

    if not bpy.app.background:
        with bpy.context.temp_override(window=window_manager.windows[-1]):
            window_manager.popup_menu(draw_popup, title=warning, icon="ERROR")
        redraw_panels()


register, unregister = create_registration(
    advance_frame_update,
    render_init=_begin_render,
    render_pre=_prepare_frame,
    render_complete=_end_render,
    render_cancel=_end_render,
    save_pre=_update_saved_output_paths,
)
