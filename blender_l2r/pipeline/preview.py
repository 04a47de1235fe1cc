"""Rendering one portrait's live preview: drafts while the scene changes, and a refinement once it is unchanged."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import bpy

from ..builders.image_provenance import get_displayed_frame, has_frame, has_provenance, is_image_current
from ..builders.plane import end_preview, get_preview_image, get_stored_image
from ..datablocks.handles import DatablockHandle
from ..datablocks.parts import find_part
from ..scene.change_tracker import ChangeTracker
from ..scene.file_checksums import poll_file_changes
from ..scene.light_probes import ProbeRequest
from ..scene.render_request import RenderRequest
from ..scene.request_reader import RenderRequestReader
from ..scene.subject import Subject
from ..scene.viewpoint import Viewpoint
from ..utils.errors import UserError, require_value
from ..utils.state import get_state
from ..utils.steps import Step, Steps
from .backend_session import connect_backend
from .bake_cache import find_damaged_file, get_first_frame_path
from .renderer import OVERSAMPLING, PortraitRenderer
from .results import preview_result, request_shadow_mesh, store_still

_MAX_DRAFT_PIXEL_COUNT = 70_000


@dataclass
class PortraitPreview:
    """The preview state of one portrait. In its methods, a `viewpoint` of None means the scene's camera."""

    input_digest: str = ""  # of the newest inputs, without the light probes
    needs_draft: bool = False
    refined_request: RenderRequest | None = None  # the last one refined; drafts reuse its light probes
    renderer: PortraitRenderer | None = None
    bake_verified_edit_count: int = -1  # `ChangeTracker.edit_count` when the bake was last verified as current
    is_bake_outdated: bool = False  # at the current frame
    error: str = ""
    notices: list[str] = field(default_factory=list)

    def detect_change(self, scene: bpy.types.Scene, portrait: bpy.types.Object, viewpoint: Viewpoint | None) -> bool:
        """Return whether the inputs have changed since the last call, and if so set `needs_draft`."""
        try:
            request = _create_reader(scene, portrait).read_current_frame(viewpoint, skip_probes=True)
            input_digest = request.compute_digest(_read_subject(portrait).key)
        except UserError as error:
            input_digest = str(error)
        if input_digest == self.input_digest:
            return False
        self.input_digest, self.needs_draft = input_digest, True
        return True

    def render_draft(
        self,
        scene: DatablockHandle[bpy.types.Scene],
        portrait: DatablockHandle[bpy.types.Object],
        viewpoint: Viewpoint | None,
    ) -> Steps[None]:
        """Show a low-resolution image under the last refinement's light probes, or the bake if that is current."""
        is_bake_verified = viewpoint is None and self.bake_verified_edit_count == get_state(ChangeTracker).edit_count
        if is_bake_verified and _is_current_frame_baked(scene.get_datablock(), portrait.get_datablock()):
            end_preview(portrait.get_datablock())
            return
        if self.refined_request is None:
            return
        reader = _create_reader(scene.get_datablock(), portrait.get_datablock())
        request = reader.read_current_frame(viewpoint, skip_probes=True)
        request = _disable_passes(_substitute_probes(request, self.refined_request))
        renderer = yield from self._ensure_renderer(_read_subject(portrait.get_datablock()))
        pixels_per_metre = min(
            OVERSAMPLING * request.pixels_per_metre, renderer.compute_pixels_per_metre(_MAX_DRAFT_PIXEL_COUNT)
        )
        files, result = yield from renderer.render_still(
            request, pixels_per_metre, None, is_preview=True, with_light_balls=False
        )
        draft_layout = replace(result.layout, pixels_per_metre=0)  # so that a draft never counts as current
        preview_result(portrait.get_datablock(), files, replace(result, layout=draft_layout))

    def render_refinement(
        self,
        scene: DatablockHandle[bpy.types.Scene],
        portrait: DatablockHandle[bpy.types.Object],
        viewpoint: Viewpoint | None,
        record_read_seconds: Callable[[float], None],
    ) -> Steps[None]:
        """Show the view at full quality, and update a stored still for the scene's camera.

        `record_read_seconds` receives the time for which reading the scene blocked the main thread.
        """
        start_time = time.monotonic()
        if poll_file_changes():  # which cause no depsgraph update
            get_state(ChangeTracker).invalidate_fingerprints()
        reader = _create_reader(scene.get_datablock(), portrait.get_datablock())
        subject, plane = _read_subject(portrait.get_datablock()), find_part(portrait.get_datablock(), "plane")
        camera_request = reader.read_current_frame() if scene.get_datablock().camera or viewpoint is None else None
        view_request = reader.read_current_frame(viewpoint) if viewpoint else require_value(camera_request)
        view_request = _disable_passes(view_request)

        stored_image = get_stored_image(plane)
        is_stale = camera_request is not None and not matches_request(stored_image, camera_request, subject)
        is_baked = stored_image is not None and stored_image.source == "SEQUENCE"
        self.is_bake_outdated = is_stale and is_baked
        self.bake_verified_edit_count = get_state(ChangeTracker).edit_count if is_baked and not is_stale else -1
        needs_still = is_stale and not is_baked
        shows_stored_image = viewpoint is None and not self.is_bake_outdated
        needs_preview = not shows_stored_image and (
            needs_still or not matches_request(get_preview_image(plane), view_request, subject)
        )
        needs_snapshot = (needs_still or needs_preview) and not self._has_sent_probes(view_request)
        snapshot = reader.create_scene_snapshot([view_request], frozen=True) if needs_snapshot else None
        record_read_seconds(time.monotonic() - start_time)

        if needs_still or needs_preview:
            renderer = yield from self._ensure_renderer(subject)
            shadow_mesh = yield from request_shadow_mesh(renderer, portrait.get_datablock())
            if needs_preview:
                view_files, view_result = yield from renderer.render_still(
                    view_request, OVERSAMPLING * view_request.pixels_per_metre, snapshot, is_preview=True
                )
                preview_result(portrait.get_datablock(), view_files, view_result, shadow_mesh)
                self.refined_request, self.notices, shadow_mesh = view_request, view_result.notices, None
            if camera_request and needs_still:
                yield Step("", 0, waiting=True)  # lets the viewport redraw first
                still_files, still_result = yield from renderer.render_still(
                    camera_request, OVERSAMPLING * camera_request.pixels_per_metre, snapshot
                )
                store_still(portrait.get_datablock(), still_files, still_result, shadow_mesh)
                if needs_preview:  # storing has ended the preview
                    preview_result(portrait.get_datablock(), view_files, view_result)
        if shows_stored_image:
            end_preview(portrait.get_datablock())
            self.notices = []
        self.refined_request = view_request

    def _has_sent_probes(self, request: RenderRequest) -> bool:
        if self.refined_request is None or self.renderer is None:
            return False
        return _get_probes(self.refined_request) == _get_probes(request)

    def _ensure_renderer(self, subject: Subject) -> Steps[PortraitRenderer]:
        """Reuse the renderer between drafts, which saves the round trips that query the backend's caches."""
        renderer = self.renderer
        if renderer is None or renderer.subject.key != subject.key or renderer.connection is not connect_backend():
            renderer = PortraitRenderer(subject)
            yield from renderer.lift_subject()
        self.renderer = renderer
        return renderer


def matches_request(image: bpy.types.Image | None, request: RenderRequest, subject: Subject) -> bool:
    """Return whether `image` is intact, and was rendered from `request` and `subject` at a sufficient resolution."""
    is_current = is_image_current(image, request.frame, request.compute_digest(subject.key), request.pixels_per_metre)
    return is_current and not find_damaged_baked_file(image, request)


def find_damaged_baked_file(image: bpy.types.Image | None, request: RenderRequest) -> Path | None:
    """If `image` is a bake, return a missing or damaged file among those that `request` displays."""
    if image is None or image.source != "SEQUENCE" or not has_provenance(image):
        return None
    frame = get_displayed_frame(image, request.frame)
    return find_damaged_file(get_first_frame_path(image).parent, frame, request.parameters["passes"])


def _create_reader(scene: bpy.types.Scene, portrait: bpy.types.Object) -> RenderRequestReader:
    return RenderRequestReader(scene, DatablockHandle(portrait, "objects"), get_state(ChangeTracker).fingerprints)


def _read_subject(portrait: bpy.types.Object) -> Subject:
    return Subject.from_portrait(portrait, get_state(ChangeTracker).fingerprints)


def _is_current_frame_baked(scene: bpy.types.Scene, portrait: bpy.types.Object) -> bool:
    return has_frame(get_stored_image(find_part(portrait, "plane")), scene.frame_current)


def _disable_passes(request: RenderRequest) -> RenderRequest:
    return replace(request, parameters=request.parameters | {"passes": False})


def _substitute_probes(request: RenderRequest, source_request: RenderRequest) -> RenderRequest:
    """Return `request` with the light probes of `source_request` instead of its placeholders."""
    has_world_probe = isinstance(request.world_light.source, ProbeRequest)
    return replace(
        request,
        world_light=source_request.world_light if has_world_probe else request.world_light,
        scene_probe=request.scene_probe and source_request.scene_probe,
    )


def _get_probes(request: RenderRequest) -> tuple[ProbeRequest | None, ProbeRequest | None]:
    """Return the scene's and the world's light probe."""
    world_source = request.world_light.source
    return request.scene_probe, world_source if isinstance(world_source, ProbeRequest) else None
