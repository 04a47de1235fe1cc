"""Dispatch of the add-on's requests. docs/protocol.md lists their fields and results."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.devices import list_devices, resolve_device
from ..core.errors import InputError
from ..core.types import ProgressCallback
from ..engines.common.portrait import Portrait
from ..engines.lite2relight.importer import import_weights
from ..engines.mesh.footage import Footage
from ..perception.group_members import list_members
from ..protocol import Message, Payload
from ..rendering.light_balls import render_light_balls
from ..scene.camera import Camera, Window
from ..scene.group_layout import GroupLayout
from ..scene.look import Look
from . import requests, responses
from .digests import compute_weights_digest
from .light_cache import BLACK_LIGHT, LightCache
from .matte_preview import MattePreviewer
from .remote_footage import PartFetcher
from .seams import underlap_seams
from .subject_cache import SubjectCache

_IDENTITY_HEAD_TRANSFORM = 0, 0, 1  # no translation, and unit scale


class Session:
    """Handles requests, and caches portraits and lights between them."""

    def __init__(self, fetch_part: PartFetcher) -> None:
        self._subjects, self._lights = SubjectCache(fetch_part), LightCache()
        self._matte_previewer = MattePreviewer()

    def handle_request(self, request: Message, progress: ProgressCallback) -> Payload:
        """Return the fields and arrays of the request's `result`."""
        fields = request.fields
        match request.kind:
            case "lift":
                return self._lift_subject(request, progress)
            case "people":
                photo, device = requests.decode_photo(request), resolve_device(fields.get("device"))
                roster = list_members(photo, None, device)
                people = {"faces": roster.indices, "default_faces": roster.default_indices}
                return people, {"faces": roster.face_thumbnails}
            case "extent":
                portrait = self._get_portrait(fields)
                return {"window": portrait.window, "size": portrait.size}, {}
            case "group_layout":
                return _encode_layout(GroupLayout.from_windows([Window(*window) for window in fields["windows"]])), {}
            case "light":
                digest = self._lights.ensure_light(request)
                return ({"known": True, "digest": digest} if digest else {"known": False}), {}
            case "surroundings":
                return {"known": self._lights.ensure_probe(request)}, {}
            case "render":
                return self._render_frame(request)
            case "environment":
                radiance = self._lights.compose_light(fields).radiance
                return {}, {"exr": responses.encode_exr(radiance, output_matrix=fields.get("output_matrix"))}
            case "plate":
                plate = requests.decode_reference(request).plate
                return {}, {"exr": responses.encode_exr(plate, output_matrix=fields.get("output_matrix"))}
            case "textures":
                textures = self._get_portrait(fields).textures()
                return {"window": textures.window}, responses.encode_textures(textures)
            case "bust":
                return {}, responses.encode_bust(self._get_portrait(fields).bust(fields["textured"]))
            case "matte":
                return self._matte_previewer.render_matte(request, progress)
            case "matte_sheet":
                return {}, {"pixels": responses.render_matte_canvas(self._get_portrait(fields))}
            case "devices":
                return {"devices": list_devices()}, {}
            case "import_weights":
                record = import_weights([Path(fields["path"])], resolve_device(fields.get("device")), progress)
                return {"report": [record.verdict, *record.findings]}, {}
        raise InputError(f"The backend does not know the request '{request.kind}'; set it up again.")

    def _get_portrait(self, fields: dict[str, Any]) -> Portrait:
        return self._subjects.get_entry(fields["portrait"]).first_portrait

    def _lift_subject(self, request: Message, progress: ProgressCallback) -> Payload:
        entry = self._subjects.ensure_entry(request, progress)
        if entry is None:
            return {"known": False}, {}
        portrait, window = entry.first_portrait, entry.first_portrait.bounds
        if request.fields.get("is_group_member"):  # so that the photo's view is not resampled
            window = window.snap_to_pixels(portrait.window, portrait.size[0])
        fields = {
            "known": True,
            "digest": entry.digest,
            "estimator_digest": compute_weights_digest("ot3"),  # that network also estimates a reference's light
            "engine": portrait.engine,
            "device": portrait.device,
            "device_reason": entry.device_reason,
            "devices": list_devices(),
            "window": window,
            "photo_window": portrait.window,
            "size": portrait.compute_native_size(window),
            "limits": [portrait.max_yaw, portrait.max_pitch],
        }
        if isinstance(entry.subject, Footage):
            fields |= {"frames": len(entry.subject), "faceless": len(entry.subject.faceless)}
        return fields, {"faces": portrait.face_thumbnails}

    def _render_frame(self, request: Message) -> Payload:
        fields = request.fields
        entry = self._subjects.get_entry(fields["portrait"])
        subject, portrait, is_preview = entry.subject, entry.first_portrait, fields.get("preview")
        camera = Camera.at(fields["position"], fields["orthographic"])
        if "photo_position" in fields:
            camera = camera.relative_to_photo(fields["photo_position"], portrait.distance)
        camera = replace(camera, window=Window(*fields["window"]), size=tuple(fields["size"]))
        look = Look(**fields.get("look", {}))
        frame_index = _select_frame_index(subject, fields) if isinstance(subject, Footage) else 0
        pose = {
            "held": portrait.build_request(BLACK_LIGHT, camera, look).is_clamped,
            "yaw": camera.yaw,
            "pitch": camera.pitch,
            "head": subject.get_head_transform(frame_index)
            if isinstance(subject, Footage)
            else _IDENTITY_HEAD_TRANSFORM,
        }
        if not fields.get("draw", True):
            return pose, {}

        if isinstance(subject, Footage):
            portrait = subject.get_unfiltered_portrait(frame_index) if is_preview else subject[frame_index]
        light = self._lights.compose_light(fields)
        frame = portrait.render(light, camera, requests.decode_edits(request), look)
        frame = underlap_seams(frame, camera, portrait.window, entry.seam_points)
        camera_distance = portrait.get_camera_distance(portrait.build_request(light, camera, look).camera)
        arrays = responses.encode_frame(
            frame,
            camera_distance,
            fields.get("passes", False),
            compress=not is_preview,
            output_matrix=fields.get("output_matrix"),
        )
        if fields.get("balls"):
            arrays["balls"] = render_light_balls(light, camera)
        return pose, arrays


def _encode_layout(layout: GroupLayout) -> dict[str, Any]:
    placements = [
        {name: np.asarray(value).tolist() for name, value in vars(placement).items()} for placement in layout.placements
    ]
    return {"window": layout.window, "distance": layout.distance, "placements": placements}


def _select_frame_index(footage: Footage, fields: dict[str, Any]) -> int:
    """Return the frame at the request's "time" in seconds, or else at its "index". The ends are held."""
    index: int = footage.find_frame_index(fields["time"]) if "time" in fields else fields.get("index", 0)
    return min(max(index, 0), len(footage) - 1)
