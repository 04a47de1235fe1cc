"""A child process that speaks the framed protocol. No call blocks for long, and none uses a thread."""

import os
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..protocol import Decoder, Message, Payload, ProtocolError
from ..utils.errors import UserError
from .pipes import CHUNK_BYTES, create_pipe, set_non_blocking

NO_CONSOLE = getattr(subprocess, "CREATE_NO_WINDOW", 0)
SILENCE_TIMEOUT_SECONDS = 60  # a busy backend sends a heartbeat every 2 s
_STALL_SECONDS = 0.05  # without traffic, after which a transfer in progress is polled at the idle rate
_MAX_POLL_INTERVAL_SECONDS = 1  # a longer interval means that Blender itself was busy or suspended
_MAX_CAUSE_LENGTH = 160


def build_child_options(**variables: str) -> dict[str, Any]:
    """Return Popen's options for a Python process that opens no console and does not see Blender's modules."""
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONHOME", "PYTHONPATH")}
    return {"env": environment | variables, "creationflags": NO_CONSOLE}


class Connection:
    """Starts `command` with the extra environment `variables`, and writes its standard error to `log_path`.

    `check_greeting` receives the fields of the peer's `hello`. If it raises UserError, the process is killed.
    """

    def __init__(
        self,
        command: list[str],
        log_path: Path,
        variables: Mapping[str, str] = {},
        *,
        peer_name: str = "backend",
        silence_timeout_seconds: float | None = None,
        check_greeting: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        self._log_path, self._peer_name = log_path, peer_name
        self._silence_timeout_seconds = silence_timeout_seconds
        self._check_greeting = check_greeting
        self._decoder = Decoder()
        self._send_queue: deque[memoryview] = deque()
        self._responses: dict[int, deque[Message]] = {}
        self._last_request_id = 0
        self._silence_seconds, self._last_poll_time = 0.0, time.monotonic()
        self.part_suppliers: dict[str, Callable[[int], Payload]] = {}  # footage key to loader of a part by index
        child_input, self._writer = create_pipe()
        self._reader, child_output = create_pipe()
        try:
            with log_path.open("wb") as log:
                self.process = subprocess.Popen(
                    command, stdin=child_input, stdout=child_output, stderr=log, **build_child_options(**variables)
                )
        except OSError as error:
            os.close(self._writer)
            os.close(self._reader)
            raise UserError(
                f"Cannot start the {peer_name} {command[0]} ({error.strerror}); set it up in the preferences."
            ) from error
        finally:
            os.close(child_input)
            os.close(child_output)
        set_non_blocking(self._writer)
        set_non_blocking(self._reader)

    def send_request(self, kind: str, fields: dict[str, Any], arrays: dict[str, Any] | None = None) -> int:
        """Queue a request and return its id."""
        self._last_request_id += 1
        try:
            self._send_queue.extend(Message(kind, self._last_request_id, fields, arrays or {}).encode())
        except ProtocolError as error:
            raise UserError(f"The image cannot be sent ({error}); use a smaller copy.") from error
        self._responses[self._last_request_id] = deque()
        return self._last_request_id

    def receive_response(self, request_id: int) -> Message | None:
        """Return the next response to a request, or None if none has arrived."""
        responses = self._responses[request_id]
        if responses and responses[0].kind != "progress":
            del self._responses[request_id]
        return responses.popleft() if responses else None

    def discard_responses(self, request_id: int) -> None:
        """Drop the request's queued and future responses."""
        self._responses.pop(request_id, None)

    def cancel_requests(self) -> None:
        """Queue the cancellation of every request sent so far, and drop their responses."""
        self._responses.clear()
        self._send_queue.extend(Message("cancel", self._last_request_id).encode())

    def transfer_chunks(self) -> bool:
        """Read and write at most one chunk each. Return whether a transfer is in progress, so polling should go on."""
        try:
            has_exited = self.process.poll() is not None
            has_traffic = self._read_chunk() | self._write_chunk()
        except ProtocolError as error:
            self._kill_process()
            raise UserError(f"The {self._peer_name}'s response is unreadable ({error}); set it up again.") from error
        if has_exited and not has_traffic:
            raise UserError(self._explain_exit())
        self._check_silence(has_traffic)
        is_mid_transfer = self._decoder.is_mid_message or bool(self._send_queue)
        return has_traffic or (is_mid_transfer and self._silence_seconds < _STALL_SECONDS)

    def close(self) -> None:
        """Kill the process and close the pipes."""
        self._kill_process()
        os.close(self._writer)
        os.close(self._reader)
        self._writer = self._reader = -1  # a pending request must not use descriptors that the system has reused

    def _kill_process(self) -> None:
        self.process.kill()
        self.process.wait()

    def _check_silence(self, has_traffic: bool) -> None:
        now = time.monotonic()
        interval, self._last_poll_time = min(now - self._last_poll_time, _MAX_POLL_INTERVAL_SECONDS), now
        self._silence_seconds = 0 if has_traffic else self._silence_seconds + interval
        timeout_seconds = self._silence_timeout_seconds or SILENCE_TIMEOUT_SECONDS
        if self._silence_seconds > timeout_seconds:
            self._kill_process()
            raise UserError(
                f"The {self._peer_name} did not respond for {timeout_seconds} s, and was stopped; try again."
            )

    def _read_chunk(self) -> bool:
        chunk = b""
        with suppress(OSError):  # an empty pipe, which Windows reports as an invalid argument
            chunk = os.read(self._reader, 4 * CHUNK_BYTES)
        for message in self._decoder.feed(chunk):
            if message.kind == "hello" and self._check_greeting:
                try:
                    self._check_greeting(message.fields)
                except UserError:
                    self._kill_process()
                    raise
            elif message.kind == "need":
                fields, arrays = self.part_suppliers[message.fields["key"]](message.fields["index"])
                self._send_queue.extend(Message("part", message.id, message.fields | fields, arrays).encode())
            elif message.id in self._responses:
                self._responses[message.id].append(message)
        return bool(chunk)

    def _write_chunk(self) -> bool:
        byte_count = 0
        with suppress(OSError):  # a full pipe, or an exited process, which `transfer_chunks` reports
            while self._send_queue and not byte_count:
                byte_count = os.write(self._writer, self._send_queue[0][:CHUNK_BYTES])
                if byte_count == len(self._send_queue[0]):
                    self._send_queue.popleft()
                elif byte_count:
                    self._send_queue[0] = self._send_queue[0][byte_count:]
                else:  # Windows reports a full pipe as a write of 0 bytes
                    break
        return bool(byte_count)

    def _explain_exit(self) -> str:
        log_lines = self._log_path.read_text(encoding="utf-8", errors="replace").strip().splitlines()
        exit_code = self.process.returncode
        cause = log_lines[-1].strip()[-_MAX_CAUSE_LENGTH:] if log_lines and exit_code > 0 else f"exit code {exit_code}"
        return f"The {self._peer_name} stopped ({cause}); try again, or set it up again in the preferences."
