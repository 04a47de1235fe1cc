"""The visibility, collections and parenting that a portrait's root object and its parts share.

Every member stores the state in which it was last seen, so that undo restores both together. When the root or the main
part differs from its stored state, the members that had the same state follow it; deliberate differences persist.
"""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import bpy

from ..datablocks.animation import ensure_copy_driver, is_animated
from .part_membership import PortraitObjects, set_parent

_STATE_KEY = "l2r_state"
_COLLECTIONS_KEY = "collections"
_VISIBILITY_PROPERTIES = "hide_viewport", "hide_render"
_TRANSFORM_PROPERTIES = "location", "rotation_euler", "scale"


class CollectionIndex:
    """The file's local collections. Unlike `Object.users_collection`, a query does not list all of their objects."""

    def __init__(self) -> None:
        owners: list[Any] = [*bpy.data.collections, *bpy.data.scenes]
        self._collections = {
            f"{owner.id_type} {owner.name}": getattr(owner, "collection", owner)
            for owner in owners
            if not (owner.library or owner.override_library)
        }

    def get_keys(self, member: Any) -> list[str]:
        """Return a key for every collection that contains `member`."""
        return sorted(key for key, collection in self._collections.items() if _contains_object(collection, member))

    def set_keys(self, member: Any, keys: list[str]) -> None:
        """Link `member` to exactly the collections of `keys`."""
        current_keys = set(self.get_keys(member))
        for key in set(keys) - current_keys:
            self._collections[key].objects.link(member)
        for key in current_keys - set(keys):
            self._collections[key].objects.unlink(member)


def synchronise_collections(portrait: PortraitObjects, collections: CollectionIndex) -> None:
    """Move all members to the collections that the root or the main part has moved to."""

    def get_joined_keys(member: Any) -> str:
        return "\n".join(collections.get_keys(member))

    def set_joined_keys(member: Any, joined_keys: str) -> None:
        collections.set_keys(member, list(filter(None, joined_keys.split("\n"))))

    _propagate_change(portrait, portrait.members, _COLLECTIONS_KEY, get_joined_keys, set_joined_keys)


def synchronise_visibility(portrait: PortraitObjects, view_layer: Any) -> None:
    """Hide or reveal the root and the displayed parts together, in viewports, in renders and in `view_layer`."""
    members = [portrait.root, *portrait.displayed_parts]
    plane, shadow_caster = portrait.parts.get("plane"), portrait.parts.get("shadow")
    for name in _VISIBILITY_PROPERTIES:
        if plane and shadow_caster and is_animated(plane, name):
            ensure_copy_driver(shadow_caster, plane, name)
        static_members = [member for member in members if not is_animated(member, name)]
        _propagate_change(portrait, static_members, name, partial(_get_flag, name=name), partial(_set_flag, name=name))
    _propagate_change(
        portrait,
        [member for member in members if is_in_view_layer(member, view_layer)],
        _format_view_layer_key(view_layer),
        lambda member: member.hide_get(view_layer=view_layer),
        lambda member, is_hidden: member.hide_set(is_hidden, view_layer=view_layer),
    )


def restore_parent(part: Any, root: Any) -> None:
    """Undo the effect on `part` of a Make Parent or Clear Parent that was meant for the whole portrait."""
    set_parent(part, root)
    for name in _TRANSFORM_PROPERTIES:
        if (value := part.get(_STATE_KEY, {}).get(name)) is not None:
            setattr(part, name, value)


def synchronise_transform(portrait: PortraitObjects) -> None:
    """Store the main part's local transform for `restore_parent`, or restore it after a Make Parent to its own root."""
    if (part := portrait.main_part) is None:
        return
    state, has_parent_inverse = _ensure_state(part), not part.matrix_parent_inverse.is_identity
    if has_parent_inverse and not state.get("has_parent_inverse", True):
        restore_parent(part, portrait.root)
        return
    state.update({name: getattr(part, name)[:] for name in _TRANSFORM_PROPERTIES})
    state["has_parent_inverse"] = has_parent_inverse


def has_left_all_collections(member: Any, collections: CollectionIndex) -> bool:
    """Return whether `member` was in a collection when it was last seen, and is in none now."""
    return bool(member.get(_STATE_KEY, {}).get(_COLLECTIONS_KEY)) and not collections.get_keys(member)


def clear_state(member: Any) -> None:
    """Forget the stored state of `member`, so that its current state is not taken for a change."""
    member.pop(_STATE_KEY, None)


def is_in_view_layer(member: Any, view_layer: Any) -> bool:
    return bool(view_layer) and _contains_object(view_layer, member)


def _contains_object(container: Any, member: Any) -> bool:
    """Look `member` up by name, and list the objects only if a linked object has the same name."""
    found = container.objects.get(member.name)
    return found is not None and (found == member or member in container.objects[:])


def _propagate_change(
    portrait: PortraitObjects,
    members: list[Any],
    key: str,
    get_value: Callable[[Any], Any],
    set_value: Callable[[Any, Any], None],
) -> None:
    values = {member: get_value(member) for member in members}
    previous_values = {member: _ensure_state(member).get(key, value) for member, value in values.items()}
    leaders = (member for member in (portrait.main_part, portrait.root) if member in values)
    leader = next((member for member in leaders if values[member] != previous_values[member]), None)
    for member, value in values.items():
        is_follower = leader and previous_values[member] == previous_values[leader]
        if is_follower and value != values[leader]:
            set_value(member, values[leader])
        member[_STATE_KEY][key] = values[leader] if is_follower else value


def _ensure_state(member: Any) -> Any:
    if _STATE_KEY not in member:
        member[_STATE_KEY] = {}
    return member[_STATE_KEY]


def _format_view_layer_key(view_layer: Any) -> str:
    """Hash the names, because the key of a custom property has at most 63 bytes."""
    return f"hidden {zlib.crc32(repr((view_layer.id_data.name, view_layer.name)).encode()):08x}"


def _get_flag(member: Any, name: str) -> bool:
    return bool(getattr(member, name))


def _set_flag(member: Any, value: bool, name: str) -> None:
    setattr(member, name, value)
