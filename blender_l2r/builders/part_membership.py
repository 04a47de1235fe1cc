"""Which parts belong to which portrait: completing partial duplicates, and removing what a deletion leaves behind.

A root object references its parts in a custom property. Blender therefore includes them when it copies or appends the
root, and a duplicate of the root still references the original's parts unless they were duplicated with it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import bpy

from ..datablocks.parts import DISPLAY_MODE_PARTS, PART_KINDS, PartKind, get_part_kind, unmark_part
from ..properties.portrait_settings import get_portrait_settings, is_portrait

_PARTS_KEY = "l2r_parts"  # on the root: the parts by kind


@dataclass
class PortraitObjects:
    """A portrait's root object and its parts, including the backdrop."""

    root: Any
    parts: dict[PartKind, Any] = field(default_factory=dict)

    @property
    def members(self) -> list[Any]:
        return [self.root, *self.parts.values()]

    @property
    def displayed_kinds(self) -> tuple[PartKind, ...]:
        return DISPLAY_MODE_PARTS[get_portrait_settings(self.root).display]

    @property
    def displayed_parts(self) -> list[Any]:
        return [self.parts[kind] for kind in self.displayed_kinds if kind in self.parts]

    @property
    def main_part(self) -> Any:
        """The part in which the camera sees the person, or None."""
        return self.parts.get(self.displayed_kinds[0])

    def get_expected_parent(self, kind: PartKind) -> Any:
        return self.parts.get("plane") if kind == "backdrop" else self.root


def get_referenced_parts(root: Any) -> dict[PartKind, Any]:
    """Return the parts that `root` referenced when `record_parts` was last called; None for a removed one."""
    references = root.get(_PARTS_KEY, {})
    return {kind: references[kind] for kind in PART_KINDS if kind in references}


def record_parts(portrait: PortraitObjects) -> None:
    """Make the root reference exactly the portrait's parts."""
    if get_referenced_parts(portrait.root) != portrait.parts:
        portrait.root[_PARTS_KEY] = portrait.parts


def find_root(part: Any) -> Any:
    """Return the root object that `part` is parented to, or None."""
    parent = part.parent
    if parent and get_part_kind(part) == "backdrop":
        parent = parent.parent
    return parent if is_portrait(parent) else None


def collect_portraits(objects: list[Any]) -> tuple[list[PortraitObjects], list[Any]]:
    """Group roots and parts by parent. Also return the parts that duplicate another of the same portrait."""
    portraits = {root: PortraitObjects(root) for root in objects if is_portrait(root)}
    duplicate_parts = []
    for part in objects:
        if (kind := get_part_kind(part)) and (portrait := portraits.get(find_root(part))):
            original = get_referenced_parts(portrait.root).get(kind)
            if not (original and find_root(original) == portrait.root):
                original = portrait.parts.get(kind, part)
            if part == original:
                portrait.parts[kind] = part
            else:
                duplicate_parts.append(part)
    for portrait in portraits.values():
        references = get_referenced_parts(portrait.root)
        if (backdrop := references.get("backdrop")) and not (backdrop.parent or references.get("plane")):
            portrait.parts["backdrop"] = backdrop  # its parent, the plane, was removed
    return list(portraits.values()), duplicate_parts


def split_off_duplicate(part: Any, original: PortraitObjects) -> PortraitObjects | None:
    """Give a duplicate of the main part a root of its own. Any other duplicate becomes an ordinary object."""
    kind = get_part_kind(part)
    if kind != original.displayed_kinds[0] or original.main_part.mode != "OBJECT":  # Edit Mode: Separate
        unmark_part(part)
        return None
    record_parts(original)
    root = original.root.copy()
    set_parent(part, root)
    return PortraitObjects(root, {kind: part})


def copy_missing_parts(portrait: PortraitObjects) -> list[Any]:
    """Copy the parts that the root references but that belong to another portrait. Return the unlinked copies."""
    copies = []
    for kind, source in get_referenced_parts(portrait.root).items():
        if source and kind not in portrait.parts and find_root(source) not in (None, portrait.root):
            part = portrait.parts[kind] = source.copy()
            set_parent(part, portrait.get_expected_parent(kind))
            copies.append(part)
    return copies


def set_parent(part: Any, parent: Any) -> None:
    """Parent `part` to `parent`, which resets its parent inverse matrix."""
    part.parent, part.parent_type = parent, "OBJECT"
    part.matrix_parent_inverse.identity()


def make_matte_fix_single_user(root: Any, other_roots: Iterable[Any]) -> None:
    """Copy the canvas of `root` if it shares it, so that painting changes only one portrait."""
    settings = get_portrait_settings(root)
    canvas = settings.matte_fix
    if canvas and any(get_portrait_settings(other).matte_fix == canvas for other in other_roots if other != root):
        if canvas.is_dirty:
            canvas.pack()  # a copy has only the packed pixels
        settings.matte_fix = canvas.copy()


def list_orphaned_shadow_casters(objects: list[Any]) -> list[Any]:
    """Return the shadow casters that have no plane under the same parent."""
    plane_parents = {part.parent for part in objects if get_part_kind(part) == "plane"}
    return [part for part in objects if get_part_kind(part) == "shadow" and part.parent not in plane_parents]


def remove_objects(objects: Iterable[Any]) -> None:
    """Remove `objects` from the file. As after Blender's Delete, their data stays until the file is saved."""
    for removed_object in set(objects):
        bpy.data.objects.remove(removed_object)
