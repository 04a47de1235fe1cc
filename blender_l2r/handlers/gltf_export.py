"""Hooks for Blender's glTF exporter, which otherwise exports hidden parts and misreads the relit plane's material."""

from dataclasses import dataclass, field
from typing import Any

import bpy

from ..builders.gltf_material import create_gltf_material
from ..builders.part_membership import find_root
from ..datablocks.animation import list_fcurves
from ..datablocks.parts import DISPLAY_MODE_PARTS, GENERATED_KEY, get_part_kind
from ..datablocks.plane_layers import PLATE_NODE_NAME, find_colour_node, find_material_node
from ..properties.portrait_settings import get_portrait_settings
from ..utils.errors import UserError, require_value
from ..utils.registration import create_registration
from ..utils.state import get_state
from .part_synchronisation import synchronise_portraits


@dataclass
class _ExportChanges:
    """The temporary changes to the file during an export."""

    muted_fcurves: list[Any] = field(default_factory=list)
    replaced_materials: list[tuple[Any, int, Any]] = field(default_factory=list)  # mesh, slot index, original
    temporary_datablocks: list[Any] = field(default_factory=list)


class GltfExportExtension:
    """Exports every portrait's main part and backdrop as they look at the current frame."""

    def __init__(self) -> None:
        """Freeze the planes' rotation at the frame of their image, before the exporter goes to frame 0."""
        restore_parts()
        synchronise_portraits()
        self._frame = require_value(bpy.context.scene).frame_current
        planes = (candidate for candidate in bpy.data.objects if get_part_kind(candidate) == "plane")
        for fcurve in (fcurve for plane in planes for fcurve in list_fcurves(plane, "rotation_euler")):
            if not fcurve.mute:
                fcurve.mute = True
                get_state(_ExportChanges).muted_fcurves.append(fcurve)
        if not bpy.app.background:
            bpy.app.timers.register(restore_parts)  # the exporter omits its callback after an error

    def gather_tree_filter_tag_hook(self, tree: Any, export_settings: dict[str, Any]) -> None:
        """Exclude the parts that the camera does not see, and convert the materials of the others."""
        for node in tree.nodes.values():
            part = node.blender_object
            if not (isinstance(part, bpy.types.Object) and get_part_kind(part)):
                continue
            parent_node = tree.nodes.get(node.parent_uuid)
            is_parent_selected = export_settings["gltf_selected"] and parent_node and parent_node.keep_tag
            is_requested = node.keep_tag or (is_parent_selected and require_value(part.original).visible_get())
            node.keep_tag = bool(is_requested) and _is_exported(part.original)
            try:
                if node.keep_tag:
                    _replace_material(part.original, self._frame)
            except UserError as error:
                node.keep_tag = False
                export_settings["log"].error(f"L2R: '{part.name}' is not exported: {error}", popup=True)
        require_value(bpy.context.view_layer).update()


def restore_parts(*_: object) -> None:
    """Revert the temporary changes of an export."""
    changes = get_state(_ExportChanges)
    while changes.replaced_materials:
        mesh, slot_index, material = changes.replaced_materials.pop()
        mesh.materials[slot_index] = material
    while changes.muted_fcurves:
        changes.muted_fcurves.pop().mute = False
    if changes.temporary_datablocks:
        bpy.data.batch_remove(changes.temporary_datablocks)
        changes.temporary_datablocks.clear()


def _is_exported(part: Any) -> bool:
    kind, root = get_part_kind(part), find_root(part)
    if root is None or kind == "backdrop":
        return kind != "shadow"
    return kind == DISPLAY_MODE_PARTS[get_portrait_settings(root).display][0]


def _replace_material(part: Any, frame: int) -> None:
    changes, material = get_state(_ExportChanges), part.active_material
    image_node = find_colour_node(part) or find_material_node(part, PLATE_NODE_NAME)
    if image_node and image_node.image and GENERATED_KEY in image_node.image:
        gltf_material, image = create_gltf_material(part.name, image_node, frame)
        changes.temporary_datablocks += gltf_material, image
        changes.replaced_materials.append((part.data, part.active_material_index, material))
        part.data.materials[part.active_material_index] = gltf_material


register, unregister = create_registration(
    save_pre=restore_parts, load_pre=restore_parts, undo_pre=restore_parts, render_init=restore_parts
)
