"""The second Blender process, which renders light probes so that the user's scene is never modified."""

import math
import os
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import bpy

from ..client.connection import Connection
from ..client.requests import wait_for_response
from ..client.watchdog import Watchdog
from ..datablocks.colour_config import get_config_path
from ..protocol import Message, build_worker_script
from ..utils.errors import UserError
from ..utils.steps import Step, Steps

_INHERITED_VARIABLES = "PYTHONHOME", "PYTHONPATH"  # unlike the backend, the worker runs this Blender's Python


class ProbeProcess:
    """The connection to `probe_worker`. The process stays alive between probes, and exits when its input closes."""

    def __init__(self) -> None:
        self.connection: Connection | None = None
        self._config_path: str | None = None  # of the OpenColorIO config with which the process was started

    @property
    def log_path(self) -> Path:
        return Path(bpy.app.tempdir, "l2r_probe.log")

    def request_probe(self, fields: dict[str, Any], step: Step) -> Steps[Message]:
        """Return the result of a `probe` request. A process that hangs is killed; the next request starts another."""
        try:
            connection = self._ensure_connection()
            request_id = connection.send_request("probe", fields)
            watchdog = Watchdog(connection.process.pid)
            with closing(wait_for_response(connection, request_id, step.text, step.fraction, step.fraction)) as steps:
                while not (hang := watchdog.detect_hang()):
                    yield next(steps)
        except StopIteration as completion:
            response: Message = completion.value
            return response
        except UserError as error:
            raise UserError(f"Cycles could not measure the light; see {self.log_path}.") from error
        self.stop()
        raise UserError(f"The light probe process {hang}, and was stopped; try again, or see {self.log_path}.")

    def stop(self) -> None:
        """Kill the process, if there is one."""
        if self.connection is not None:
            self.connection.close()
        self.connection = None

    def _ensure_connection(self) -> Connection:
        """Return the connection, starting the process if it is not running with this Blender's OpenColorIO config."""
        config_path = get_config_path()
        if self.connection is None or self.connection.process.poll() is not None or config_path != self._config_path:
            self.stop()
            variables = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
            self.connection = Connection(
                _build_command(),
                self.log_path,
                variables | ({"OCIO": config_path} if config_path else {}),  # it may come from a project's settings
                peer_name="light probe process",
                silence_timeout_seconds=math.inf,  # a Cycles render sends no heartbeat, so a Watchdog is used instead
            )
            self._config_path = config_path
        return self.connection


def _build_command() -> list[str]:
    script = build_worker_script("scene.probe_worker.main")
    if bpy.app.binary_path:
        return [bpy.app.binary_path, "--background", "--factory-startup", "--python-expr", script]
    return [sys.executable, "-P", "-c", script]  # Blender is the bpy module
