"""Jobs that use a reference portrait: Match Lighting, Use as World and Add Backdrop."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import bpy
from mathutils import Matrix

from ..builders.backdrop import build_backdrop
from ..builders.plane import get_stored_image
from ..builders.portrait import load_photo
from ..builders.world import create_environment_world
from ..client.requests import ensure_resource, wait_for_response
from ..datablocks.colour_spaces import get_output_matrix
from ..datablocks.handles import DatablockHandle
from ..datablocks.parts import find_part
from ..properties.backend_settings import get_preferences
from ..properties.portrait_settings import get_portrait_settings
from ..scene.fingerprints import FingerprintCache
from ..scene.reference_source import ReferenceSource
from ..scene.request_reader import extract_orthogonal_axes
from ..scene.viewpoint import Viewpoint
from ..utils.errors import UserError, require_value
from ..utils.lazy_numpy import np
from ..utils.steps import Step, Steps
from .backend_session import connect_backend
from .relight import relight_target
from .renderer import PortraitRenderer
from .target import JobTarget, run_for_each_target

_REFERENCE_PROGRESS = 0.1
_ESTIMATION_STEP = Step("Reading the reference's light", _REFERENCE_PROGRESS)
_INITIAL_BLEND_WEIGHT = 0.5  # of a second reference


def match_lighting(context: bpy.types.Context, filepath: str, as_second_reference: bool) -> Steps[None]:
    """Return the steps that make the photo at `filepath` the portrait's reference, and relight it unless it is baked.

    `as_second_reference` has no effect on a portrait that has no first reference.
    """
    load_image = cache(lambda: DatablockHandle(load_photo(filepath), "images"))
    return run_for_each_target(context, lambda target: _match_target(target, load_image(), as_second_reference))


def _match_target(target: JobTarget, image: DatablockHandle[bpy.types.Image], as_second_reference: bool) -> Steps[None]:
    existing_portrait = target.find_portrait()
    has_reference = existing_portrait is not None and get_portrait_settings(existing_portrait).reference is not None
    is_second = as_second_reference and has_reference

    def generate_steps() -> Steps[None]:
        try:
            reference = ReferenceSource.from_image(image.get_datablock(), FingerprintCache())
            fields = {"key": reference.key, "device": get_preferences().device}
            yield from ensure_resource(
                connect_backend(), "light", fields, reference.load_payload, _ESTIMATION_STEP, _REFERENCE_PROGRESS
            )
            yield from PortraitRenderer(target.subject).lift_subject()
            portrait = target.ensure_portrait()
            settings = get_portrait_settings(portrait)
            setattr(settings, "second_reference" if is_second else "reference", image.get_datablock())
            settings.reference_blend = settings.reference_blend or _INITIAL_BLEND_WEIGHT * is_second
        finally:
            with suppress(UserError):
                if not image.get_datablock().users:
                    bpy.data.images.remove(image.get_datablock())
        if target.scene.get_datablock().camera and not _is_baked(portrait):
            yield from relight_target(target)

    return generate_steps()


def create_world_from_reference(context: bpy.types.Context) -> Steps[None]:
    """Return the steps that create a world from the reference's light, as rotated and blended at the current frame."""
    target = JobTarget(context)
    placeholder_viewpoint = Viewpoint(Matrix.Identity(4), True, 1)  # the scene need not have a camera
    request = target.create_request_reader().read_current_frame(placeholder_viewpoint)
    portrait = target.ensure_portrait()
    scene_to_map = np.array(request.parameters["axes"]) @ extract_orthogonal_axes(portrait.matrix_world).T
    world_name = Path(require_value(get_portrait_settings(portrait).reference).name).stem

    def generate_steps() -> Steps[None]:
        renderer = PortraitRenderer(target.subject)
        yield from renderer.send_lights(request, None, _ESTIMATION_STEP)
        fields = request.fields | {"axes": np.eye(3).tolist()}
        response = yield from renderer.request_asset("environment", "Making the world", **fields)
        create_environment_world(target.scene.get_datablock(), world_name, response.arrays["exr"], scene_to_map)

    return generate_steps()


def add_backdrop(context: bpy.types.Context) -> Steps[None]:
    """Return the steps that inpaint the person out of the reference, and show that plate behind the portrait."""
    target = JobTarget(context)
    reference_image = require_value(get_portrait_settings(target.ensure_portrait()).reference)
    reference = ReferenceSource.from_image(reference_image, FingerprintCache())

    def generate_steps() -> Steps[None]:
        connection = connect_backend()
        fields, arrays = yield from reference.load_payload()
        fields = fields | {"device": get_preferences().device, "output_matrix": get_output_matrix()}
        request_id = connection.send_request("plate", fields, arrays)
        response = yield from wait_for_response(
            connection, request_id, "Painting the person out", _REFERENCE_PROGRESS, _REFERENCE_PROGRESS
        )
        if find_part(target.ensure_portrait(), "plane") is None:
            yield from relight_target(target)
        build_backdrop(target.scene.get_datablock(), target.ensure_portrait(), response.arrays["exr"])

    return generate_steps()


def _is_baked(portrait: bpy.types.Object) -> bool:
    plane = find_part(portrait, "plane")
    stored_image = plane and get_stored_image(plane)
    return stored_image is not None and stored_image.source == "SEQUENCE"
