"""The add-on's runtime state: one instance of each state class, from first use until the add-on is disabled.

Blender calls timers, handlers and draw functions without any argument of ours, so they look their state up here.
"""

from typing import Any, TypeVar

State = TypeVar("State")

_INSTANCES: dict[type, Any] = {}


def get_state(state_class: type[State]) -> State:
    """Return the instance of `state_class`, which is constructed without arguments on first use."""
    if state_class not in _INSTANCES:
        _INSTANCES[state_class] = state_class()
    instance: State = _INSTANCES[state_class]
    return instance


def clear_states() -> None:
    _INSTANCES.clear()
