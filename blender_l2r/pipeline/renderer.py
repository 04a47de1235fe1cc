"""Requesting a portrait's frames, textures and bust from the backend."""

import math
import time
from collections import deque
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from ..builders.plane import FramePose, PlaneLayout
from ..client.backend_process import BackendProcess
from ..client.requests import ensure_resource, wait_for_response
from ..properties.backend_settings import get_preferences
from ..protocol import Message, Payload
from ..scene.footage_source import FootageSource
from ..scene.light_probes import ProbeRequest, SceneSnapshot
from ..scene.reference_source import ReferenceSource
from ..scene.render_request import RenderRequest
from ..scene.subject import Subject
from ..utils.errors import UserError
from ..utils.lazy_numpy import np
from ..utils.state import get_state
from ..utils.steps import Step, Steps
from .backend_session import connect_backend
from .devices import record_device_names
from .status_text import collect_notices, format_progress

OVERSAMPLING = 1.25  # image pixels per pixel of the view, along one axis
_MIN_IMAGE_SIDE_PIXELS = 16
# Requests are pipelined, so that the backend never waits for Blender's timer.
_MAX_PENDING_REQUESTS = 64
_MAX_PENDING_IMAGES = 2
# Positions on the progress bar.
_LIFT_START_PROGRESS = 0.05
_DEFAULT_LIFT_END_PROGRESS = 0.8

LayerFiles = dict[str, Any]
"""The content of an EXR file for every layer, by the layer's name."""


class ProbeNotCachedError(UserError):
    """The backend has evicted a light probe, and there is no scene snapshot to render it from."""


@dataclass
class RenderResult:
    """Everything that a render returns except its images."""

    layout: PlaneLayout
    made_with: str  # the engine and the device
    device_reason: str  # why a GPU was not used
    icons: dict[str, Any]  # for `IconCache.store_icons`
    notices: list[str] = field(default_factory=list)


class _PendingRequest(NamedTuple):
    request_id: int
    has_image: bool


class PortraitRenderer:
    """Renders one subject on the backend. Run `lift_subject` before any method other than `send_lights`."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.connection, self._device = subject, connect_backend(), get_preferences().device
        self._portrait_key = f"{subject.key} {self._device}"
        self._lift_end_progress = 0.0
        self._sent_light_keys: dict[int, str] = {}  # by index in `send_lights`

    def lift_subject(self, end_progress: float = _DEFAULT_LIFT_END_PROGRESS) -> Steps[None]:
        """Make the backend lift the subject unless it is cached, filling the progress bar up to `end_progress`."""
        subject, self._lift_end_progress = self.subject, end_progress
        fields = {"key": self._portrait_key, "engine": subject.engine, "device": self._device} | subject.fields
        if isinstance(subject.source, FootageSource):
            fields |= subject.source.fields
            self.connection.part_suppliers[self._portrait_key] = subject.source.read_part
        step = Step("Starting the backend", _LIFT_START_PROGRESS)
        response = yield from ensure_resource(self.connection, "lift", fields, subject.load_payload, step, end_progress)
        self._lift_fields, self._face_thumbnails = response.fields, response.arrays["faces"]
        get_state(BackendProcess).record_device(self._lift_fields["device"])
        record_device_names(self._lift_fields.get("devices", {}))  # an older backend lists none

    @property
    def photo_window(self) -> list[float]:
        """The photo's left, right, bottom and top on the portrait's plane, in metres."""
        return list(self._lift_fields["photo_window"])

    def request_asset(self, kind: str, progress_text: str, **fields: Any) -> Steps[Message]:
        """Send a request of that `kind` ("bust", "textures"...) for this portrait, and return the response."""
        request_id = self.connection.send_request(kind, {"portrait": self._portrait_key} | fields)
        progress = self._lift_end_progress
        return (yield from wait_for_response(self.connection, request_id, progress_text, progress, progress))

    def compute_frame_digests(self, requests: list[RenderRequest], pixels_per_metre: float) -> dict[int, str]:
        """Return, by frame, a digest of all inputs of that frame's files. It is equal on every computer."""
        size = self._compute_image_size(pixels_per_metre)
        subject_digests, digests = (self._lift_fields["digest"], self.subject.source.key), {}
        for request in requests:
            has_reference = isinstance(request.world_light.source, ReferenceSource)
            estimator_digest = self._lift_fields["estimator_digest"] if has_reference else None
            digests[request.frame] = request.compute_digest(subject_digests, size, estimator_digest)
        return digests

    def compute_pixels_per_metre(self, pixel_count: int) -> float:
        """Return the resolution at which the portrait's image has `pixel_count` pixels."""
        left, right, bottom, top = self._lift_fields["window"]
        return math.sqrt(pixel_count / (right - left) / (top - bottom))

    def render_still(
        self,
        request: RenderRequest,
        pixels_per_metre: float,
        snapshot: SceneSnapshot | None,
        is_preview: bool = False,
        with_light_balls: bool = True,
    ) -> Steps[tuple[LayerFiles, RenderResult]]:
        """Render one frame, as `render_frames` does."""
        files: dict[int, LayerFiles] = {}
        result = yield from self.render_frames(
            [request], pixels_per_metre, snapshot, [request.frame], files.__setitem__, is_preview, with_light_balls
        )
        return files[request.frame], result

    def render_frames(
        self,
        requests: list[RenderRequest],
        pixels_per_metre: float,
        snapshot: SceneSnapshot | None,
        frames: Container[int],
        store_frame: Callable[[int, LayerFiles], None],
        is_preview: bool = False,
        with_light_balls: bool = True,
    ) -> Steps[RenderResult]:
        """Render those `requests` whose frame is in `frames`, and pass their files to `store_frame`.

        The result has a pose for every request, rendered or not. The resolution is `pixels_per_metre`, at most the
        photo's. Light probes that the backend lacks are rendered from `snapshot`.
        """
        size, subject_key = self._compute_image_size(pixels_per_metre), self.subject.key
        result = self._create_empty_result(size, pixels_per_metre)
        window = self._lift_fields["window"]
        common_fields = {"portrait": self._portrait_key, "window": window, "size": size, "preview": is_preview}
        unsent, pending = deque(requests), deque[_PendingRequest]()
        frame_count = sum(request.frame in frames for request in requests)
        completed_count, clamped_count, start_time = 0, 0, time.monotonic()
        for request in requests:
            progress = self._lift_end_progress + (1 - self._lift_end_progress) * completed_count / max(frame_count, 1)
            step = Step(format_progress(completed_count, frame_count, time.monotonic() - start_time), progress)
            while unsent and _has_capacity(pending):
                next_request = unsent.popleft()
                if has_image := next_request.frame in frames:
                    light_step = step if frame_count > 1 else Step("Measuring the light", progress)
                    yield from self.send_lights(next_request, snapshot, light_step)
                options = {"draw": has_image, "balls": with_light_balls and not completed_count}
                fields = common_fields | next_request.fields | options
                request_id = self.connection.send_request("render", fields, _encode_edits(next_request))
                pending.append(_PendingRequest(request_id, has_image))

            request_id = pending.popleft().request_id
            response = yield from wait_for_response(self.connection, request_id, step.text, progress, progress)
            if "balls" in response.arrays:
                result.icons["balls"] = response.arrays.pop("balls").copy()
            if response.arrays:
                store_frame(request.frame, {layer: file.data for layer, file in response.arrays.items()})
                completed_count += 1
            pose, digest = response.fields, request.compute_digest(subject_key)
            result.layout.poses.append(FramePose(request.frame, digest, pose["yaw"], pose["pitch"], pose["head"]))
            clamped_count += response.fields["held"]
        result.notices = collect_notices(self._lift_fields, requests, clamped_count, result.icons.get("balls"))
        return result

    def send_lights(self, request: RenderRequest, snapshot: SceneSnapshot | None, step: Step) -> Steps[None]:
        """Send those light sources of `request` that differ from the previous request's and that the backend lacks."""
        sources = (
            ("light", request.world_light.source),
            ("light", request.world_light.second_source),
            ("surroundings", request.scene_probe),
        )
        for index, (kind, source) in enumerate(sources):
            if source and self._sent_light_keys.get(index) != source.key:
                load_payload = (
                    partial(_render_probe, snapshot, source, request.frame, step)
                    if isinstance(source, ProbeRequest)
                    else source.load_payload
                )
                fields = {"key": source.key, "device": self._device}
                yield from ensure_resource(self.connection, kind, fields, load_payload, step, step.fraction)
                self._sent_light_keys[index] = source.key

    def _create_empty_result(self, size: list[int], pixels_per_metre: float) -> RenderResult:
        fields = self._lift_fields
        return RenderResult(
            PlaneLayout(fields["window"], math.inf if size == fields["size"] else pixels_per_metre, []),
            made_with=f"{fields['engine']} engine on {fields['device']}",
            device_reason=fields.get("device_reason", ""),
            icons={"faces": self._face_thumbnails},
        )

    def _compute_image_size(self, pixels_per_metre: float) -> list[int]:
        """Return [width, height] in pixels, at most the photo's."""
        (left, right, _, _), full_size = self._lift_fields["window"], self._lift_fields["size"]
        scale = min(pixels_per_metre * (right - left) / full_size[0], 1)
        return [max(math.ceil(length * scale), min(length, _MIN_IMAGE_SIDE_PIXELS)) for length in full_size]


def _has_capacity(pending: deque[_PendingRequest]) -> bool:
    return len(pending) < _MAX_PENDING_REQUESTS and sum(request.has_image for request in pending) < _MAX_PENDING_IMAGES


def _encode_edits(request: RenderRequest) -> dict[str, Any]:
    return {f"edit {index}": np.frombuffer(edit.content, np.uint8) for index, edit in enumerate(request.edits)}


def _render_probe(snapshot: SceneSnapshot | None, probe: ProbeRequest, frame: int, step: Step) -> Steps[Payload]:
    if snapshot is None:
        raise ProbeNotCachedError("The scene's light must be measured again; click Relight.")
    return snapshot.render_probe(probe, frame, step)
