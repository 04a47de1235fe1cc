"""Operators that manage the backend: Set Up, Import Weights, List Devices and Free GPU Memory."""

from typing import TYPE_CHECKING

import bpy
from bpy.props import StringProperty

from ..client.backend_process import BackendProcess
from ..pipeline.backend_session import import_weights
from ..pipeline.devices import request_device_names
from ..properties.locations import get_installation
from ..utils.errors import UserError
from ..utils.state import get_state
from ..utils.steps import Steps
from .base import FileBrowserMixin, JobOperator, OperatorResult, ReportingOperator, poll_idle


class L2R_OT_set_up(JobOperator):
    """Download PyTorch and the pretrained models into the backend's own environment"""

    bl_idname, bl_label, bl_options = "l2r.set_up", "Set Up", {"INTERNAL"}

    def create_steps(self, context: bpy.types.Context) -> Steps[None]:
        if not bpy.app.online_access:
            raise UserError("Set-up needs the internet; turn on Allow Online Access in Preferences > System.")
        get_state(BackendProcess).stop()
        return get_installation().install()


class L2R_OT_import_weights(FileBrowserMixin, JobOperator):
    """Convert and check the Lite2Relight authors' pretrained.zip, or the directory that it unpacks to"""

    bl_idname, bl_label, bl_options = "l2r.import_weights", "Import Weights", {"INTERNAL"}

    if not TYPE_CHECKING:
        filter_glob: StringProperty(default="*.zip", options={"HIDDEN"})

    def create_steps(self, context: bpy.types.Context) -> Steps[None]:
        if not self.filepath:
            raise UserError("No file is chosen; pick pretrained.zip.")
        return import_weights(self.filepath)


class L2R_OT_list_devices(JobOperator):
    """List the backend's GPUs in the Device menu"""

    bl_idname, bl_label, bl_options = "l2r.list_devices", "List Devices", {"INTERNAL"}

    def create_steps(self, context: bpy.types.Context) -> Steps[None]:
        return request_device_names()


class L2R_OT_free_gpu(ReportingOperator):
    """Release the backend's GPU memory, for Cycles. The next Relight starts the backend again"""

    bl_idname, bl_label, bl_options = "l2r.free_gpu", "Free GPU Memory", {"INTERNAL"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return poll_idle(cls)

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        return self.run_action(get_state(BackendProcess).stop)


register, unregister = bpy.utils.register_classes_factory(
    (L2R_OT_set_up, L2R_OT_import_weights, L2R_OT_list_devices, L2R_OT_free_gpu)
)
