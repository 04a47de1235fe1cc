"""Base classes, mix-ins and poll functions of the operators. An operator's docstring is its tooltip."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import BoolProperty, StringProperty

from ..jobs.runner import run_job, start_job
from ..jobs.state import JobState
from ..scene.footage_source import is_footage
from ..scene.selection import get_selection
from ..utils.errors import UserError, require_value
from ..utils.state import get_state
from ..utils.steps import Steps

OperatorResult = set[Any]


class ReportingOperator(bpy.types.Operator):
    """An operator that reports a `UserError` instead of raising it."""

    def run_action(self, action: Callable[[], object], success_status: str = "FINISHED") -> OperatorResult:
        """Call `action`, and return `success_status`, or "CANCELLED" after reporting its `UserError`."""
        try:
            action()
        except UserError as error:
            get_state(JobState).last_error = str(error)
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        get_state(JobState).last_error = ""
        return {success_status}


class JobOperator(ReportingOperator):
    """An operator that runs from a timer when invoked from the interface, and blocks when called by a script."""

    def create_steps(self, context: bpy.types.Context) -> Steps[None]:
        """Validate `context`, and return the job's steps."""
        raise NotImplementedError

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return poll_idle(cls)

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        if getattr(self, "picked", False):  # the file browser calls `execute` although the use is interactive
            return self._start_background_job(context)
        return self.run_action(lambda: run_job(self.create_steps(context)))

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        return self.execute(context) if bpy.app.background else self._start_background_job(context)

    def _start_background_job(self, context: bpy.types.Context) -> OperatorResult:
        # "INTERFACE" pushes no undo step; the job pushes one when it has modified the scene.
        undo_name = self.bl_label if "UNDO" in self.bl_options else None
        return self.run_action(lambda: start_job(self.create_steps(context), undo_name), "INTERFACE")


class FileBrowserMixin:
    """Opens the file browser on `invoke`, unless `filepath` is set."""

    if TYPE_CHECKING:
        filepath: str
    else:
        filepath: StringProperty(subtype="FILE_PATH", options={"SKIP_SAVE", "HIDDEN"})
        picked: BoolProperty(options={"SKIP_SAVE", "HIDDEN"})

    def invoke(self: Any, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        self.picked = not bpy.app.background
        if self.filepath:
            return set(self.execute(context))
        require_value(context.window_manager).fileselect_add(self)
        return {"RUNNING_MODAL"}


class ImageBrowserMixin(FileBrowserMixin):
    """Filters the file browser to images, including HEIF files, which Blender does not recognise."""

    if not TYPE_CHECKING:
        filter_image: BoolProperty(default=True, options={"HIDDEN"})
        filter_folder: BoolProperty(default=True, options={"HIDDEN"})
        filter_glob: StringProperty(default="*.heic;*.heif", options={"HIDDEN"})


def poll_idle(operator: type[bpy.types.Operator]) -> bool:
    """Return whether no job is running, and otherwise set the operator's poll message."""
    if is_busy := get_state(JobState).current_job is not None:
        operator.poll_message_set("L2R is busy; wait, or click Cancel")
    return not is_busy


def poll_still_photo(operator: type[bpy.types.Operator], context: bpy.types.Context) -> bool:
    """Return whether the selected image is not footage, and otherwise set the operator's poll message."""
    if has_footage := is_footage(get_selection(context).image):
        operator.poll_message_set("This needs a still photo, and the portrait shows footage")
    return not has_footage
