"""The portrait that a job works on.

Every job reads the scene first and modifies it only in its last step, so a failure or a cancellation changes nothing.
"""

from collections.abc import Callable

import bpy

from ..builders.portrait import create_portrait, get_initial_transform
from ..datablocks.handles import DatablockHandle
from ..properties.portrait_settings import get_portrait_settings
from ..scene.fingerprints import FingerprintCache
from ..scene.request_reader import Placement, RenderRequestReader
from ..scene.selection import Selection, get_selection, list_selected_members
from ..scene.subject import Subject
from ..utils.errors import UserError, require_value
from ..utils.steps import Steps, scale_progress


class JobTarget:
    """The selected portrait, or a selected image whose portrait is created only once there is a result."""

    def __init__(self, context: bpy.types.Context, selection: Selection | None = None) -> None:
        selection, scene = selection or get_selection(context), require_value(context.scene)
        if selection.image is None:
            raise UserError("No photo is selected; click Add Portrait, or select a portrait or an image.")
        self.scene = DatablockHandle(scene, "scenes")
        self._view_layer_name = require_value(context.view_layer).name
        self._image = DatablockHandle(selection.image, "images")
        self._image_object = selection.image_object and DatablockHandle(selection.image_object, "objects")
        if selection.portrait is None:
            self._placement: Placement = get_initial_transform(scene, selection.image_object)
            self.subject = Subject.from_image(selection.image, FingerprintCache())
        elif selection.portrait.library:
            raise UserError(
                f"'{selection.portrait.name}' is linked from another file; relight it there, or make it local."
            )
        else:
            self._placement = DatablockHandle(selection.portrait, "objects")
            self.subject = Subject.from_portrait(selection.portrait, FingerprintCache())

    def create_request_reader(self) -> RenderRequestReader:
        """Return a reader with an empty fingerprint cache."""
        return RenderRequestReader(self.scene.get_datablock(), self._placement, FingerprintCache())

    def find_portrait(self) -> bpy.types.Object | None:
        """Return the portrait, or None if it has not been created yet."""
        return self._placement.get_datablock() if isinstance(self._placement, DatablockHandle) else None

    def ensure_portrait(self) -> bpy.types.Object:
        """Return the portrait. A new one replaces the object that showed the image, which is hidden."""
        if isinstance(self._placement, DatablockHandle):
            return self._placement.get_datablock()
        scene = self.scene.get_datablock()
        image_object = self._image_object and self._image_object.get_datablock()
        view_layer = scene.view_layers.get(self._view_layer_name) or scene.view_layers[0]
        portrait = create_portrait(view_layer, self._image.get_datablock(), self._placement)
        if image_object:
            image_object.hide_render = True
            image_object.hide_set(True, view_layer=view_layer)
        self._placement = DatablockHandle(portrait, "objects")
        return portrait


def run_for_each_target(context: bpy.types.Context, create_steps: Callable[[JobTarget], Steps[None]]) -> Steps[None]:
    """Return the steps for the selection: for one target, or for the members of a group in turn."""
    selections = [Selection(get_portrait_settings(member).image, member) for member in list_selected_members(context)]
    if not selections:
        return create_steps(JobTarget(context))
    targets = [JobTarget(context, selection) for selection in selections]
    first_steps = create_steps(targets[0])  # the others wait, since each may take a snapshot of the scene

    def generate_steps() -> Steps[None]:
        for index, target in enumerate(targets):
            yield from scale_progress(create_steps(target) if index else first_steps, index, len(targets))

    return generate_steps()


def ensure_selected_portrait(context: bpy.types.Context) -> bpy.types.Object:
    """Return the selected portrait, or create one from the selected image."""
    return get_selection(context).portrait or JobTarget(context).ensure_portrait()
