"""Making a portrait's root object and its parts behave as one object.

Blender's operators act on single objects. Before every depsgraph update, whatever happened to the root or to the main
part is applied to the other members. That is after the operator's undo push, so undo and redo can restore a state in
which only one member has changed; the next update completes it in the same way.
"""

import threading
from array import array
from dataclasses import dataclass, field
from typing import Any

import bpy

from ..builders import part_membership, part_state
from ..builders.part_membership import PortraitObjects, find_root, get_referenced_parts
from ..builders.part_state import CollectionIndex, is_in_view_layer
from ..datablocks.parts import is_part
from ..properties.portrait_settings import is_portrait
from ..utils.registration import create_registration
from ..utils.state import get_state


@dataclass
class _MemberRegistry:
    """What is known about the open file's objects, by session UID. Undo does not change it."""

    root_uids: dict[int, int] = field(default_factory=dict)  # of every member so far; a root maps to itself
    selected_part_uids: set[int] = field(default_factory=set)
    _object_uids: "array[int]" = field(default_factory=lambda: array("i"))
    _member_indices: list[int] = field(default_factory=list)  # into `bpy.data.objects`

    def list_local_members(self) -> list[Any]:
        """Return the editable roots and parts. All objects are inspected only if the list of objects has changed."""
        objects: Any = bpy.data.objects
        object_uids = array("i", [0]) * len(objects)
        objects.foreach_get("session_uid", object_uids)
        if object_uids != self._object_uids:
            self._object_uids = object_uids
            self._member_indices = [index for index, item in enumerate(objects) if is_portrait(item) or is_part(item)]
        members = (objects[index] for index in self._member_indices)
        return [member for member in members if not (member.library or member.override_library)]

    def register_members(self, portrait: PortraitObjects) -> None:
        self.root_uids |= {member.session_uid: portrait.root.session_uid for member in portrait.members}


def synchronise_portraits(*_: object) -> None:
    """Apply pending changes. A script can save, render or export without a depsgraph update that reports them."""
    registry, view_layer = get_state(_MemberRegistry), bpy.context.view_layer
    if threading.current_thread() is not threading.main_thread() or not (members := registry.list_local_members()):
        return
    collections = CollectionIndex()
    _resolve_reparented_parts(members, registry, view_layer)
    portraits = _complete_duplicates(members, registry, collections)
    removed_objects = _list_parts_of_removed_roots(members, registry)
    for portrait in portraits:
        if portrait.root.session_uid not in registry.root_uids:
            _link_new_portrait(portrait, collections)
            part_membership.make_matte_fix_single_user(portrait.root, (other.root for other in portraits))
        elif _is_main_part_deleted(portrait, collections):
            removed_objects += portrait.members
            continue
        removed_objects += _pop_deleted_parts(portrait, collections)
        part_membership.record_parts(portrait)
        registry.register_members(portrait)
        part_state.synchronise_collections(portrait, collections)
        part_state.synchronise_transform(portrait)
        if view_layer:
            part_state.synchronise_visibility(portrait, view_layer)
            _synchronise_selection(portrait, registry, view_layer)
    part_membership.remove_objects(removed_objects)


def _resolve_reparented_parts(members: list[Any], registry: _MemberRegistry, view_layer: Any) -> None:
    """Return a part to its root if they were reparented as one selection. Otherwise the portrait releases it."""
    for root in filter(is_portrait, members):
        for kind, part in get_referenced_parts(root).items():
            if kind == "backdrop" or not part or part.parent == root or is_portrait(part.parent):
                continue
            if is_in_view_layer(root, view_layer) and root.select_get(view_layer=view_layer):
                part_state.restore_parent(part, root)
            else:
                registry.root_uids.pop(part.session_uid, None)


def _complete_duplicates(
    members: list[Any], registry: _MemberRegistry, collections: CollectionIndex
) -> list[PortraitObjects]:
    """Return all portraits, after copying the members that a duplicate lacks. Unlinked copies are left for later."""
    portraits, duplicate_parts = part_membership.collect_portraits(members)
    originals = {portrait.root: portrait for portrait in portraits}
    for part in filter(collections.get_keys, duplicate_parts):
        if duplicate := part_membership.split_off_duplicate(part, originals[find_root(part)]):
            collections.set_keys(duplicate.root, collections.get_keys(part))
            portraits.append(duplicate)
        part_state.clear_state(part)
    complete_portraits = []
    for portrait in portraits:
        if portrait.root.session_uid in registry.root_uids or any(map(collections.get_keys, portrait.members)):
            for part in part_membership.copy_missing_parts(portrait):
                collections.set_keys(part, collections.get_keys(portrait.root))
                part_state.clear_state(part)
            complete_portraits.append(portrait)
    return complete_portraits


def _list_parts_of_removed_roots(members: list[Any], registry: _MemberRegistry) -> list[Any]:
    member_uids = {member.session_uid for member in members}
    return [
        part
        for part in members
        if registry.root_uids.get(part.session_uid, part.session_uid) not in member_uids and find_root(part) is None
    ]


def _link_new_portrait(portrait: PortraitObjects, collections: CollectionIndex) -> None:
    """Link the members that a script left out when it linked an appended or copied portrait."""
    keys = next(filter(None, map(collections.get_keys, portrait.members)))
    for member in portrait.members:
        part_state.clear_state(member)
        if not collections.get_keys(member):
            collections.set_keys(member, keys)


def _is_main_part_deleted(portrait: PortraitObjects, collections: CollectionIndex) -> bool:
    """Blender's Delete only unlinks a part, because the root is one of its users; `objects.remove` frees it."""
    references, kind = get_referenced_parts(portrait.root), portrait.displayed_kinds[0]
    if portrait.main_part is None:
        return kind in references and references[kind] is None
    return part_state.has_left_all_collections(portrait.main_part, collections) and bool(
        collections.get_keys(portrait.root)
    )


def _pop_deleted_parts(portrait: PortraitObjects, collections: CollectionIndex) -> list[Any]:
    """Take out the other parts that were deleted on their own, and those that need a plane that is gone."""
    if collections.get_keys(portrait.root):
        kinds = {
            kind for kind, part in portrait.parts.items() if part_state.has_left_all_collections(part, collections)
        }
    else:
        kinds = set()
    if "plane" in kinds or "plane" not in portrait.parts:
        kinds |= portrait.parts.keys() & {"shadow", "backdrop"}
    return [portrait.parts.pop(kind) for kind in kinds]


def _synchronise_selection(portrait: PortraitObjects, registry: _MemberRegistry, view_layer: Any) -> None:
    """Select the root with the main part, whose own transform is locked."""
    root, part, objects = portrait.root, portrait.main_part, view_layer.objects
    if not (part and is_in_view_layer(part, view_layer) and is_in_view_layer(root, view_layer)):
        return
    was_selected = part.session_uid in registry.selected_part_uids
    if part.select_get(view_layer=view_layer):
        registry.selected_part_uids.add(part.session_uid)
        if not root.select_get(view_layer=view_layer):
            root.select_set(True, view_layer=view_layer)
        # Make Parent fails if the active object is the child of a selected one.
        if not was_selected and objects.active == part and set(objects.selected) - set(portrait.members):
            objects.active = root
    elif was_selected:
        registry.selected_part_uids.remove(part.session_uid)
        if objects.active != root:
            root.select_set(False, view_layer=view_layer)


def _adopt_portraits(*_: object) -> None:
    """Register the portraits of a loaded file, and remove the shadow casters of those deleted without this handler."""
    registry = get_state(_MemberRegistry)
    registry.root_uids.clear()
    part_membership.remove_objects(part_membership.list_orphaned_shadow_casters(registry.list_local_members()))
    for portrait in part_membership.collect_portraits(registry.list_local_members())[0]:
        registry.register_members(portrait)
    synchronise_portraits()


register, unregister = create_registration(
    depsgraph_update_pre=synchronise_portraits,
    save_pre=synchronise_portraits,
    render_init=synchronise_portraits,
    load_post=_adopt_portraits,
)
