"""The lifetime of the backend process."""

from dataclasses import dataclass
from pathlib import Path

from ..utils.errors import UserError
from .connection import Connection
from .handshake import Handshake


@dataclass
class BackendProcess:
    """The connection to the running backend, if there is one."""

    connection: Connection | None = None
    holds_gpu: bool = False
    _launch_settings: tuple[list[str], bool] | None = None

    def ensure_started(self, command: list[str], log_path: Path, is_online: bool, handshake: Handshake) -> Connection:
        """Return the connection, after a restart if the process has exited or `command` or `is_online` changed."""
        is_current = self._launch_settings == (command, is_online)
        if self.connection is None or self.connection.process.poll() is not None or not is_current:
            self.stop()
            variables = {} if is_online else {"L2R_OFFLINE": "1"}
            self.connection = Connection(command, log_path, variables, check_greeting=handshake.check_greeting)
            self._launch_settings = command, is_online
        return self.connection

    def stop(self) -> None:
        """End the process, which is the only way to release all of its GPU memory."""
        if self.connection is not None:
            self.connection.close()
        self.connection, self.holds_gpu = None, False

    def record_device(self, device: str) -> None:
        """Record that the backend has computed on `device`, such as "cpu" or "cuda:0"."""
        self.holds_gpu |= not device.startswith("cpu")

    def cancel_requests(self) -> None:
        """Cancel all pending requests, and stop a backend that has failed."""
        if self.connection is not None:
            self.connection.cancel_requests()
            try:
                self.connection.transfer_chunks()
            except UserError:
                self.stop()
