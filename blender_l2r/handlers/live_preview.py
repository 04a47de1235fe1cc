"""Scheduling the live preview.

While the view or the light changes, low-resolution drafts are rendered back to back, always of the newest state and
under the last light probes. After a debounce interval, a refinement updates the probes and renders at full quality.
"""

import logging
import time
from dataclasses import dataclass, field

import bpy

from ..builders.plane import end_preview
from ..datablocks.handles import DatablockHandle
from ..jobs.idle_timers import restart_idle_timers
from ..jobs.redraw import redraw_panels
from ..jobs.state import JobState
from ..pipeline.matte_preview import MattePreview
from ..pipeline.preview import PortraitPreview
from ..pipeline.renderer import ProbeNotCachedError
from ..properties.backend_settings import build_backend_command, get_preferences
from ..properties.portrait_settings import list_all_portraits
from ..scene.change_tracker import ChangeTracker
from ..scene.portraits import is_auto_updated, list_relit_portraits
from ..scene.viewpoint import Viewpoint
from ..scene.viewports import find_active_viewpoint
from ..utils.errors import UserError
from ..utils.registration import create_registration
from ..utils.state import get_state
from ..utils.steps import Steps

logger = logging.getLogger(__name__)

_MIN_DEBOUNCE_SECONDS = 0.2  # from a change of a portrait's inputs to its refinement
_DEBOUNCE_PER_READ_SECOND = 10  # after any change: the multiple of the time that the last scene read took
_TIME_SLICE_SECONDS = 0.003
_POLL_INTERVAL_SECONDS = 0.003  # while waiting for another process
_IDLE_INTERVAL_SECONDS = 0.03  # while all previews are current
_INACTIVE_INTERVAL_SECONDS = 0.3  # while there is nothing to preview


@dataclass
class LivePreview:
    """The previews of the scene's portraits, and the draft or refinement in progress."""

    previews: dict[int, PortraitPreview] = field(default_factory=dict)  # by the portrait's session UID
    _scene_state: object = None  # as last compared; None while stopped
    _steps: Steps[None] | None = None
    _is_refining: bool = False
    _refinement_time: float | None = None  # when the next refinement is due, on the monotonic clock
    _debounce_seconds: float = 0.0

    @property
    def is_busy(self) -> bool:
        return self._steps is not None or bool(self.previews and self._refinement_time)

    def run_time_slice(self, scene: bpy.types.Scene) -> float:
        """Detect changes and advance the draft or refinement. Return the seconds until the next call."""
        deadline = time.monotonic() + _TIME_SLICE_SECONDS
        try:
            while time.monotonic() < deadline:
                if self._steps is None or self._is_refining:  # a draft is never abandoned, so it needs no check
                    viewpoint = find_active_viewpoint(scene)
                    self._detect_changes(scene, viewpoint)
                    self._steps = self._steps or self._schedule_update(scene, viewpoint)
                if self._steps is None:
                    break
                if (step := next(self._steps, None)) is None:
                    self._steps = None
                elif step.waiting:
                    return _POLL_INTERVAL_SECONDS
            else:
                return 0.0
        except Exception:
            logger.exception("L2R: the live preview failed")
            self._steps = None
        return _IDLE_INTERVAL_SECONDS if self.previews else _INACTIVE_INTERVAL_SECONDS

    def discard_previews(self) -> None:
        """Abandon the update in progress and all preview state. The planes keep their images."""
        self._abandon_update()
        self._scene_state = None
        self.previews.clear()

    def _abandon_update(self) -> None:
        if self._steps is not None:
            self._steps.close()
        self._steps = None

    def _postpone_refinement(self, delay_seconds: float) -> None:
        self._refinement_time = max(self._refinement_time or 0, time.monotonic() + delay_seconds)

    def _record_read_seconds(self, read_seconds: float) -> None:
        self._debounce_seconds = _DEBOUNCE_PER_READ_SECOND * read_seconds

    def _detect_changes(self, scene: bpy.types.Scene, viewpoint: Viewpoint | None) -> None:
        scene_state = get_state(ChangeTracker).update_count, viewpoint, scene.frame_current, scene.session_uid
        if scene_state == self._scene_state:
            return
        self._scene_state = scene_state
        self._postpone_refinement(self._debounce_seconds)
        portraits = {portrait.session_uid: portrait for portrait in _list_previewed_portraits(scene)}
        for session_uid in self.previews.keys() - portraits.keys():
            del self.previews[session_uid]
        for session_uid, portrait in portraits.items():
            if self.previews.setdefault(session_uid, PortraitPreview()).detect_change(scene, portrait, viewpoint):
                self._postpone_refinement(_MIN_DEBOUNCE_SECONDS)
                if self._is_refining:
                    self._abandon_update()

    def _schedule_update(self, scene: bpy.types.Scene, viewpoint: Viewpoint | None) -> Steps[None] | None:
        """Return the steps of the pending drafts, else those of a refinement that is due, else None."""
        self._is_refining = not any(preview.needs_draft for preview in self.previews.values())
        if not self.previews:
            return None
        if self._is_refining:
            if self._refinement_time is None or time.monotonic() < self._refinement_time:
                return None
            self._refinement_time = None
        portraits = [DatablockHandle(portrait, "objects") for portrait in _list_previewed_portraits(scene)]
        return self._update_portraits(DatablockHandle(scene, "scenes"), portraits, viewpoint)

    def _update_portraits(
        self,
        scene: DatablockHandle[bpy.types.Scene],
        portraits: list[DatablockHandle[bpy.types.Object]],
        viewpoint: Viewpoint | None,
    ) -> Steps[None]:
        is_refining = self._is_refining
        draft_uids = {session_uid for session_uid, preview in self.previews.items() if preview.needs_draft}
        for session_uid in draft_uids:
            self.previews[session_uid].needs_draft = False
        for portrait in portraits:
            preview = self.previews.get(portrait.session_uid)
            if preview is None:
                continue
            try:
                if is_refining:
                    yield from preview.render_refinement(scene, portrait, viewpoint, self._record_read_seconds)
                    preview.error = ""
                elif portrait.session_uid in draft_uids:
                    yield from preview.render_draft(scene, portrait, viewpoint)
            except UserError as error:
                if is_refining and str(error) != preview.error:  # retry: the cause may be only a cache eviction
                    self._refinement_time = time.monotonic()
                preview.error = "" if isinstance(error, ProbeNotCachedError) else str(error)
                preview.renderer = preview.refined_request = None
        if is_refining:
            restart_idle_timers()
            redraw_panels()


def advance_preview() -> float:
    """Run the preview for one time slice, unless it is disabled or preempted. Return the timer's next interval."""
    scene = bpy.context.scene
    is_preempted = get_state(JobState).current_job or bpy.app.is_job_running("RENDER")
    if scene is None or is_preempted or get_state(MattePreview).holds_backend or not get_preferences().live:
        stop_preview()
        return _INACTIVE_INTERVAL_SECONDS
    return get_state(LivePreview).run_time_slice(scene)


def is_preview_busy() -> bool:
    """Return whether a draft or a refinement is in progress or pending."""
    return get_state(LivePreview).is_busy


def stop_preview(*_: object) -> None:
    """Discard the preview's state. The timer's next call starts again."""
    get_state(LivePreview).discard_previews()


def end_all_previews(*_: object) -> None:
    """Restore the stored still or bake of every local portrait. Previews are never saved."""
    stop_preview()
    for portrait in list_all_portraits():
        if not portrait.library:
            end_preview(portrait)


def _list_previewed_portraits(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    portraits = [portrait for portrait in list_relit_portraits(scene) if is_auto_updated(portrait)]
    return portraits if portraits and build_backend_command() else []


_register_handlers, unregister = create_registration(
    advance_preview, load_pre=stop_preview, undo_pre=stop_preview, redo_pre=stop_preview, save_pre=end_all_previews
)


def register() -> None:
    """Start the timer, and let jobs preempt the preview."""
    get_state(JobState).preemption_callbacks.append(stop_preview)
    _register_handlers()
