"""Setting, overriding and removing keyframes, for both legacy actions and the slotted actions of Blender 4.4."""

from collections.abc import Sequence
from typing import Any

import bpy

from ..utils.errors import require_value

_OVERRIDDEN_VALUES_KEY = "l2r_overridden"
_COPY_VARIABLE_NAME = "l2r_source"


def set_keyframes(owner: Any, data_path: str, values_by_frame: dict[int, Sequence[float]]) -> None:
    """Replace the animation of a vector property. A constant value is set without keyframes."""
    remove_fcurves(owner, data_path)
    is_varying = len({tuple(value) for value in values_by_frame.values()}) > 1
    for frame, value in values_by_frame.items():
        setattr(owner, data_path, value)
        if is_varying:
            owner.keyframe_insert(data_path, frame=frame)


def override_property(owner: Any, data_path: str, value: Sequence[float]) -> None:
    """Set a vector property and mute its F-curves, until `clear_overrides` is called."""
    if _OVERRIDDEN_VALUES_KEY not in owner:
        owner[_OVERRIDDEN_VALUES_KEY] = {}
    if is_new := data_path not in owner[_OVERRIDDEN_VALUES_KEY]:
        owner[_OVERRIDDEN_VALUES_KEY][data_path] = getattr(owner, data_path)[:]
        for _, fcurve in _get_editable_fcurves(owner, data_path):
            fcurve.mute = True
    # The first assignment is unconditional, because a render's evaluated copy may have another frame's value.
    if is_new or getattr(owner, data_path)[:] != tuple(value):
        setattr(owner, data_path, value)


def clear_overrides(owner: Any) -> None:
    """Unmute the overridden properties of `owner`, and restore their values at the current frame."""
    for data_path, original_value in owner.get(_OVERRIDDEN_VALUES_KEY, {}).items():
        value = list(original_value)
        for _, fcurve in _get_editable_fcurves(owner, data_path):
            fcurve.mute = False
            value[fcurve.array_index] = fcurve.evaluate(require_value(bpy.context.scene).frame_current)
        setattr(owner, data_path, value)
    owner.pop(_OVERRIDDEN_VALUES_KEY, None)


def remove_fcurves(owner: Any, data_path: str) -> None:
    """Remove all keyframes of the property at `data_path`."""
    for collection, fcurve in _get_editable_fcurves(owner, data_path):
        collection.remove(fcurve)


def list_fcurves(owner: Any, data_path: str) -> list[Any]:
    """Return the F-curves of the property at `data_path`. Their action may be shared or linked."""
    action = owner.animation_data and owner.animation_data.action
    return [fcurve for _, fcurve in _find_fcurves(action, data_path)] if action else []


def is_animated(owner: Any, data_path: str) -> bool:
    """Return whether the scalar property at `data_path` has keyframes or a driver."""
    return bool(
        owner.animation_data and (owner.animation_data.drivers.find(data_path) or list_fcurves(owner, data_path))
    )


def ensure_copy_driver(owner: Any, source: Any, data_path: str) -> None:
    """Drive the scalar property of `owner` by the same property of the object `source`, without a Python expression."""
    fcurve = owner.animation_data and owner.animation_data.drivers.find(data_path)
    if not fcurve:
        fcurve = owner.driver_add(data_path)
        fcurve.driver.type = "SUM"
        variable = fcurve.driver.variables.new()
        variable.name, variable.targets[0].data_path = _COPY_VARIABLE_NAME, data_path
    if (variable := fcurve.driver.variables.get(_COPY_VARIABLE_NAME)) and variable.targets[0].id != source:
        variable.targets[0].id = source


def _get_editable_fcurves(owner: Any, data_path: str) -> list[tuple[Any, Any]]:
    """Return (collection, F-curve) pairs. A shared action is copied first, so that its other users are unaffected."""
    if not (animation := owner.animation_data) or not animation.action:
        return []
    if animation.action.users > 1:
        animation.action = animation.action.copy()
    animation.action.update_tag()  # for the caller's modification
    return _find_fcurves(animation.action, data_path)


def _find_fcurves(action: Any, data_path: str) -> list[tuple[Any, Any]]:
    if bpy.app.version < (4, 4):
        collections = [action.fcurves]
    else:
        collections = [bag.fcurves for layer in action.layers for strip in layer.strips for bag in strip.channelbags]
    return [(fcurves, fcurve) for fcurves in collections for fcurve in fcurves if fcurve.data_path == data_path]
