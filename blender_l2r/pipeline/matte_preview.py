"""The corrected matte of one portrait, requested without a lift so that it follows a click or a stroke at once."""

from dataclasses import dataclass, field
from typing import Any

import bpy

from ..client.requests import wait_for_response
from ..datablocks.handles import DatablockHandle
from ..properties.backend_settings import get_preferences
from ..scene.change_tracker import ChangeTracker
from ..scene.footage_source import FootageSource
from ..scene.subject import Subject
from ..utils.errors import UserError
from ..utils.lazy_numpy import np
from ..utils.state import get_state
from ..utils.steps import Step, Steps
from .backend_session import connect_backend
from .renderer import PortraitRenderer

_NO_CHANGE_NOTICE = "That changed nothing. Try another point of the object, or Paint a Fix."


@dataclass
class MattePreview:
    """The matte that the overlay shows, and the request that updates it."""

    portrait: DatablockHandle[bpy.types.Object] | None = None
    is_picking: bool = False  # whether clicks in the viewport correct the matte
    stroke_points: list[tuple[float, float]] = field(default_factory=list)  # of a drag, as in `add_correction`
    pixels: Any = None  # uint8 [height, width, 4], top row first: the sRGB photo, with the matte as its alpha
    photo_window: list[float] | None = None  # the photo's left, right, bottom and top on the portrait's plane
    status_text: str = ""
    _subject: Subject | None = None  # of `pixels`
    _update_count: int = -1  # `ChangeTracker.update_count` when the portrait was last read
    _steps: Steps[None] | None = None

    @property
    def holds_backend(self) -> bool:
        """Whether the live preview has to wait, since its lift would delay the next matte."""
        return self.is_picking or self._steps is not None

    def set_portrait(self, portrait: bpy.types.Object | None, is_picking: bool = False) -> None:
        """Start to follow `portrait`, or stop if it is None."""
        self.abandon_update()
        self.portrait = DatablockHandle(portrait, "objects") if portrait else None
        self.is_picking, self.stroke_points, self.status_text = is_picking, [], ""
        self.pixels = self.photo_window = self._subject = None

    def abandon_update(self) -> None:
        """Drop the request in progress. `schedule_update` will repeat it."""
        if self._steps is not None:
            self._steps.close()
        self._steps, self._update_count = None, -1

    def schedule_update(self) -> bool:
        """Start an update if the portrait's matte may have changed, and return whether one was started."""
        tracker = get_state(ChangeTracker)
        if self.portrait is None or self._steps is not None or self._update_count == tracker.update_count:
            return False
        self._update_count = tracker.update_count
        subject = Subject.from_portrait(self.portrait.get_datablock(), tracker.fingerprints)
        if self._subject is None or subject.key != self._subject.key:
            self._steps = self._update_matte(subject)
        return self._steps is not None

    def advance_update(self) -> Step | None:
        """Run one step of the update. Return None if there is none, or if it has ended."""
        step = None
        try:
            step = next(self._steps, None) if self._steps else None
        finally:
            self._steps = self._steps if step else None
        return step

    def _update_matte(self, subject: Subject) -> Steps[None]:
        if isinstance(subject.source, FootageSource):
            raise UserError("The matte of footage cannot be corrected here; give it a mask sequence.")
        previous = self._subject
        if previous is None or previous.matte_key != subject.matte_key:
            self.pixels, self.status_text = None, "Finding the photo's objects..."
            if self.is_picking:
                renderer = PortraitRenderer(subject)
                yield from renderer.lift_subject()
                self.photo_window = renderer.photo_window
        pixels = yield from _request_matte(subject)
        has_new_correction = previous is not None and len(subject.corrections) > len(previous.corrections)
        self.status_text = _NO_CHANGE_NOTICE if has_new_correction and np.array_equal(pixels, self.pixels) else ""
        self.pixels, self._subject = pixels, subject


def _request_matte(subject: Subject) -> Steps[Any]:
    """Return the pixels of a `matte` request. The photo is sent only if the backend lacks it."""
    connection, device = connect_backend(), get_preferences().device
    fields = {"key": f"{subject.matte_key} {device}", "device": device} | subject.fields
    request_id = connection.send_request("matte", fields, subject.stroke_arrays)
    response = yield from wait_for_response(connection, request_id, "", 0, 1)
    if not response.fields["known"]:
        payload_fields, arrays = yield from subject.load_payload()
        request_id = connection.send_request("matte", fields | payload_fields, arrays)
        response = yield from wait_for_response(connection, request_id, "", 0, 1)
    return response.arrays["pixels"]
