"""Reading the evaluated scene into a portrait's render requests."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import bpy
from mathutils import Matrix, Vector

from ..datablocks.colour_spaces import get_output_matrix
from ..datablocks.handles import DatablockHandle
from ..properties.edits import Edit, read_active_edits
from ..properties.portrait_settings import LOOK_PROPERTY_NAMES, PortraitSettings, get_portrait_settings
from ..utils.errors import require_value
from ..utils.lazy_numpy import np
from ..utils.steps import Step, Steps
from .digests import compute_digest, round_values
from .fingerprints import FingerprintCache
from .footage_source import read_footage_position
from .light_probes import ProbeRequest, SceneSnapshot
from .reference_source import ReferenceSource
from .render_request import RenderRequest
from .viewpoint import Viewpoint
from .world import BLACK_WORLD_LIGHT, WorldLight, read_world_light

_TIME_SLICE_SECONDS = 0.03
_READ_PROGRESS_FRACTION = 0.05  # of a bake's progress bar
_HEAD_RADIUS_METRES = 0.12
_MIN_CAMERA_DISTANCE_METRES = 1e-6

Placement = DatablockHandle[bpy.types.Object] | Matrix
"""An existing portrait, or the transform of one that has not been created yet."""


@dataclass(frozen=True)
class _PortraitState:
    """A portrait's transform and settings at one frame. The defaults are those of a new portrait."""

    portrait_to_scene: Matrix
    look: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys(LOOK_PROPERTY_NAMES, 0.0) | {"highlights": 1.0}
    )
    has_passes: bool = False
    footage_position: dict[str, float] = field(default_factory=lambda: {"index": 0})
    edits: list[Edit] = field(default_factory=list)
    light_rotation_radians: float = 0.0
    uses_scene_light: bool = True
    reference_light: WorldLight | None = None
    photo_position: Sequence[float] = (0, 0, 0)


class RenderRequestReader:
    """Reads the render requests of the portrait at `placement` in `scene`."""

    def __init__(self, scene: bpy.types.Scene, placement: Placement, fingerprints: FingerprintCache) -> None:
        self.scene = DatablockHandle(scene, "scenes")
        self._placement = placement
        self._fingerprints = fingerprints

    def read_current_frame(self, viewpoint: Viewpoint | None = None, skip_probes: bool = False) -> RenderRequest:
        """Return the request for `viewpoint`, by default the scene camera.

        With `skip_probes`, the scene is not fingerprinted and probe requests get empty keys.
        """
        scene = self.scene.get_datablock()
        portrait = self._placement.get_datablock() if isinstance(self._placement, DatablockHandle) else None
        depsgraph = _evaluate_view_layer(scene, portrait)
        state = self._read_portrait_state(scene, portrait, depsgraph)
        portrait_to_scene = state.portrait_to_scene
        scale = max(map(abs, portrait_to_scene.to_scale()[:]))

        scene_probe = None
        if state.uses_scene_light:
            scene_probe = ProbeRequest("") if skip_probes else self._read_scene_probe(scene, portrait_to_scene, scale)
        if state.reference_light:
            world_light = state.reference_light
        elif scene.world is None and scene_probe:
            world_light = BLACK_WORLD_LIGHT
        else:
            world = scene.world and scene.world.evaluated_get(depsgraph)
            world_light = read_world_light(world, self._fingerprints, None if skip_probes else scene.frame_current)

        viewpoint = viewpoint or Viewpoint.from_camera(scene, depsgraph)
        camera_position, camera_distance = _locate_camera(viewpoint, portrait_to_scene)
        # A reference's light is defined in portrait space, so it rotates with the portrait.
        portrait_axes = np.eye(3) if state.reference_light else extract_orthogonal_axes(portrait_to_scene)
        light_axes = np.array(Matrix.Rotation(state.light_rotation_radians, 3, "Z")) @ portrait_axes
        parameters: dict[str, Any] = {
            "look": state.look,
            "passes": state.has_passes,
            **state.footage_position,
            "position": round_values(camera_position),
            "orthographic": viewpoint.is_orthographic,
            "axes": round_values(light_axes),
        }
        if any(state.photo_position):
            parameters["photo_position"] = round_values(state.photo_position)
        if output_matrix := get_output_matrix():
            parameters["output_matrix"] = output_matrix
        pixels_per_metre = abs(viewpoint.focal_length_pixels) / camera_distance * scale
        return RenderRequest(scene.frame_current, pixels_per_metre, world_light, scene_probe, state.edits, parameters)

    def read_frames(self, frames: Sequence[int]) -> Steps[list[RenderRequest]]:
        """Return the request of every frame. The user's frame and camera are restored before every yield."""
        requests: list[RenderRequest] = []
        while len(requests) < len(frames):
            scene = self.scene.get_datablock()
            deadline = time.monotonic() + _TIME_SLICE_SECONDS
            original_frame, original_subframe, original_camera = scene.frame_current, scene.frame_subframe, scene.camera
            try:
                for frame in frames[len(requests) :]:
                    scene.frame_set(frame)
                    requests.append(self.read_current_frame())
                    if time.monotonic() > deadline:
                        break
            finally:
                scene.frame_set(original_frame, subframe=original_subframe)
                scene.camera = original_camera  # timeline markers switch the camera
            yield Step("Following the camera", _READ_PROGRESS_FRACTION * len(requests) / len(frames))
        return requests

    def create_scene_snapshot(self, requests: list[RenderRequest], frozen: bool) -> SceneSnapshot | None:
        """Return the snapshot on which the probes of `requests` are rendered, or None if they have none.

        Call this before the scene can change.
        """
        with_objects = any(request.scene_probe for request in requests)
        if with_objects or any(isinstance(request.world_light.source, ProbeRequest) for request in requests):
            return SceneSnapshot(self.scene.get_datablock(), with_objects, frozen)
        return None

    def _read_portrait_state(
        self, scene: bpy.types.Scene, portrait: bpy.types.Object | None, depsgraph: bpy.types.Depsgraph
    ) -> _PortraitState:
        if portrait is None:
            assert isinstance(self._placement, Matrix)
            return _PortraitState(self._placement)
        evaluated_portrait = portrait.evaluated_get(depsgraph)
        settings, evaluated_settings = get_portrait_settings(portrait), get_portrait_settings(evaluated_portrait)
        reference_light = self._read_reference_light(settings, evaluated_settings.reference_blend)
        return _PortraitState(
            portrait_to_scene=evaluated_portrait.matrix_world,
            look={name: getattr(evaluated_settings, name) for name in LOOK_PROPERTY_NAMES},
            has_passes=settings.passes,
            footage_position=read_footage_position(scene, settings),
            edits=read_active_edits(evaluated_portrait),
            light_rotation_radians=evaluated_settings.light_rotation,
            uses_scene_light=settings.scene_light and not reference_light,
            reference_light=reference_light,
            photo_position=settings.photo_position[:],
        )

    def _read_reference_light(self, settings: PortraitSettings, blend: float) -> WorldLight | None:
        if settings.reference is None:
            return None
        second_source = None
        if settings.second_reference and blend:
            second_source = ReferenceSource.from_image(settings.second_reference, self._fingerprints)
        source = ReferenceSource.from_image(settings.reference, self._fingerprints)
        return WorldLight(source, np.eye(3), 1, second_source, blend)

    def _read_scene_probe(self, scene: bpy.types.Scene, portrait_to_scene: Matrix, scale: float) -> ProbeRequest | None:
        """Return the request for a probe at the head, or None if no object affects the light."""
        if not (scene_fingerprint := self._fingerprints.fingerprint_scene(scene)):
            return None
        head_sphere = tuple(round_values([*portrait_to_scene.translation[:], _HEAD_RADIUS_METRES * scale]))
        return ProbeRequest(compute_digest(scene_fingerprint, head_sphere), head_sphere)


def extract_orthogonal_axes(portrait_to_scene: Matrix) -> Any:
    """Return the nearest rotation or reflection [3, 3] (polar decomposition), so that scale does not skew the light."""
    left_vectors, _, right_vectors = np.linalg.svd(np.array(portrait_to_scene.to_3x3()))
    return left_vectors @ right_vectors


def _evaluate_view_layer(scene: bpy.types.Scene, portrait: bpy.types.Object | None) -> bpy.types.Depsgraph:
    """Update the first view layer that contains `portrait`, or else the scene's first, and return its depsgraph."""
    candidates = (view_layer for view_layer in scene.view_layers if portrait and portrait.name in view_layer.objects)
    view_layer = next(candidates, scene.view_layers[0])
    view_layer.update()
    return require_value(view_layer.depsgraph)


def _locate_camera(viewpoint: Viewpoint, portrait_to_scene: Matrix) -> tuple[Vector, float]:
    """Return the camera's position in portrait space, and its distance from the head in the scene.

    For an orthographic view, return the direction towards the camera and 1.
    """
    scene_to_portrait = portrait_to_scene.inverted_safe()
    if viewpoint.is_orthographic:
        return scene_to_portrait.to_3x3() @ (viewpoint.camera_to_scene.to_3x3() @ Vector((0, 0, 1))), 1.0
    position = viewpoint.camera_to_scene.translation
    distance = max((position - portrait_to_scene.translation).length, _MIN_CAMERA_DISTANCE_METRES)
    return scene_to_portrait @ position, distance
