"""Operators that add and remove latent edits."""

from pathlib import Path
from typing import TYPE_CHECKING

import bpy
from bpy.props import IntProperty, StringProperty

from ..pipeline.target import ensure_selected_portrait
from ..properties.edits import add_edit, remove_edit
from .base import FileBrowserMixin, OperatorResult, ReportingOperator


class L2R_OT_add_edit(FileBrowserMixin, ReportingOperator):
    """Add a slider for a direction file, such as the Lite2Relight authors' age, glass or anger"""

    bl_idname, bl_label, bl_options = "l2r.add_edit", "Add Edit", {"UNDO"}

    if not TYPE_CHECKING:
        filter_glob: StringProperty(default="*.npy;*.pt;*.pth;*.safetensors", options={"HIDDEN"})

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        path = Path(bpy.path.abspath(self.filepath))
        return self.run_action(lambda: add_edit(ensure_selected_portrait(context), path))


class L2R_OT_remove_edit(ReportingOperator):
    """Remove this edit and its keyframes"""

    bl_idname, bl_label, bl_options = "l2r.remove_edit", "Remove Edit", {"UNDO", "INTERNAL"}

    if TYPE_CHECKING:
        index: int
    else:
        index: IntProperty(min=0)

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        return self.run_action(lambda: remove_edit(ensure_selected_portrait(context), self.index))


register, unregister = bpy.utils.register_classes_factory((L2R_OT_add_edit, L2R_OT_remove_edit))
