"""Registration of persistent application handlers and timers, which survive the loading of a file."""

from collections.abc import Callable
from typing import Any

import bpy

_FIRST_TIMER_INTERVAL_SECONDS = 0.5


def create_registration(
    timer: Callable[[], float] | None = None, **handlers: Any
) -> tuple[Callable[[], None], Callable[[], None]]:
    """Return `register` and `unregister` for `timer` and for `handlers`, keyed by their `bpy.app.handlers` event."""

    def register() -> None:
        for event, handler in handlers.items():
            getattr(bpy.app.handlers, event).append(bpy.app.handlers.persistent(handler))
        if timer:
            bpy.app.timers.register(timer, first_interval=_FIRST_TIMER_INTERVAL_SECONDS, persistent=True)

    def unregister() -> None:
        for event, handler in handlers.items():
            getattr(bpy.app.handlers, event).remove(handler)
        if timer and bpy.app.timers.is_registered(timer):
            bpy.app.timers.unregister(timer)

    return register, unregister
