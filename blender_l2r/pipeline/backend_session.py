"""Starting the backend with Blender's current settings, and importing weights through it."""

from pathlib import Path
from typing import Any

import bpy

from ..client.backend_process import BackendProcess
from ..client.connection import Connection
from ..client.handshake import BackendLocation, Handshake
from ..client.requests import wait_for_response
from ..properties.backend_settings import build_backend_command, get_custom_interpreter, get_preferences
from ..properties.locations import get_installation
from ..utils.errors import UserError
from ..utils.state import get_state
from ..utils.steps import Steps


def connect_backend() -> Connection:
    """Return the connection to the backend, which is started on demand."""
    command = build_backend_command()
    if command is None:
        raise UserError("The backend is not set up; click Set Up in L2R's preferences.")
    log_path = Path(bpy.app.tempdir, "l2r_backend.log")
    handshake = Handshake(get_installation().wheel, _get_backend_location())
    return get_state(BackendProcess).ensure_started(command, log_path, bool(bpy.app.online_access), handshake)


def _get_backend_location() -> BackendLocation:
    if get_preferences().launch_command.strip():
        return "remote"
    return "custom" if get_custom_interpreter() else "managed"


def import_weights(path: str) -> Steps[None]:
    """Import the Lite2Relight weights at `path`, and store the self-check's report in the preferences."""
    if get_preferences().launch_command.strip():
        raise UserError("The backend is started by your launch command; run `l2r weights import` on its computer.")
    connection = connect_backend()
    fields = {"path": bpy.path.abspath(path), "device": get_preferences().device}
    request_id = connection.send_request("import_weights", fields)
    response = yield from wait_for_response(connection, request_id, "Starting the backend", 0, 1)
    get_preferences().weights_report = "\n".join(response.fields["report"])
    blender_preferences: Any = bpy.context.preferences
    blender_preferences.is_dirty = True
    get_state(BackendProcess).stop()  # releases the memory of the self-check, on the GPU too
