"""Bake: render the scene's frame range into an image sequence."""

import bpy

from ..builders.plane import load_sequence_images
from ..scene.change_tracker import ChangeTracker
from ..utils.errors import UserError, require_value
from ..utils.state import get_state
from ..utils.steps import Step, Steps
from .bake_cache import BakeCache
from .renderer import OVERSAMPLING, PortraitRenderer
from .results import request_shadow_mesh, store_result
from .target import JobTarget, run_for_each_target

_MAX_FRAME_COUNT = 100_000
_LIFT_END_PROGRESS = 0.15


def bake_portrait(context: bpy.types.Context, frame_subset: range | None = None) -> Steps[None]:
    """Return the steps that render the scene's uncached or damaged frames, or those of them in `frame_subset`.

    The plane changes only when every frame of the scene's range is cached.
    """
    scene = require_value(context.scene)
    frames = range(scene.frame_start, scene.frame_end + 1)
    if len(frames) > _MAX_FRAME_COUNT:
        raise UserError(f"The scene has more than {_MAX_FRAME_COUNT} frames; shorten its frame range.")
    if frame_subset is not None and not any(frame in frame_subset for frame in frames):
        raise UserError(
            f"first={frame_subset.start} and last={frame_subset.stop - 1} include none of the scene's frames; "
            f"choose frames from {scene.frame_start} to {scene.frame_end}."
        )
    return run_for_each_target(context, lambda target: _bake_frames(target, frames, frame_subset))


def _bake_frames(target: JobTarget, frames: range, frame_subset: range | None) -> Steps[None]:
    change_tracker, edit_count = get_state(ChangeTracker), None
    while edit_count != change_tracker.edit_count:  # all requests and the snapshot must describe one scene state
        require_value(target.scene.get_datablock().view_layers[0]).update()
        edit_count, reader = change_tracker.edit_count, target.create_request_reader()
        requests = yield from reader.read_frames(frames)
    snapshot = reader.create_scene_snapshot(requests, frozen=False)
    renderer = PortraitRenderer(target.subject)
    yield from renderer.lift_subject(_LIFT_END_PROGRESS)

    pixels_per_metre = OVERSAMPLING * max(request.pixels_per_metre for request in requests)
    cache = BakeCache(renderer.compute_frame_digests(requests, pixels_per_metre), requests[0].parameters["passes"])
    yield from cache.index_reusable_frames(_LIFT_END_PROGRESS)
    assigned_frames, missing_frames = frame_subset or frames, set()
    for frame in frames:
        if frame in assigned_frames:
            if not cache.restore_frame(frame):
                missing_frames.add(frame)
            yield Step("Verifying frames", _LIFT_END_PROGRESS)
    result = yield from renderer.render_frames(requests, pixels_per_metre, snapshot, missing_frames, cache.write_frame)
    for frame in frames:
        if frame not in assigned_frames:
            if not cache.restore_frame(frame):
                return
            yield Step("Verifying frames", 1)

    shadow_mesh = yield from request_shadow_mesh(renderer, target.find_portrait())
    portrait = target.ensure_portrait()
    images = load_sequence_images(portrait.name, cache.get_blender_paths(frames[0]))
    store_result(portrait, images, result, shadow_mesh, f"Baked frames {frames[0]} to {frames[-1]}")
    scene = target.scene.get_datablock()
    scene.frame_set(scene.frame_current, subframe=scene.frame_subframe)
