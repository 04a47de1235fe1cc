"""The backend's request loop, with cancellation, progress and heartbeats. See docs/protocol.md."""

import errno
import logging
import os
import queue
import threading
import time
from functools import partial
from typing import NoReturn

from .. import __version__
from ..core.errors import OUT_OF_MEMORY_MESSAGE, Error, InputError, is_out_of_memory
from ..io import model_files
from ..io.digests import compute_code_digest
from ..io.model_progress import redirect_download_progress
from ..protocol import VERSION, Channel, Message, ProtocolError

_HEARTBEAT_INTERVAL_SECONDS = 2
_MIN_CPU_SECONDS_PER_HEARTBEAT = 0.004
_MAX_CAUSE_LENGTH = 200

logger = logging.getLogger(__name__)


class _RequestCancelledError(Exception):
    """Unwinds the handler of a cancelled request."""


class _Server:
    """Handles requests in order on the main thread. Two daemon threads read messages and send heartbeats."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._send_lock = channel, threading.Lock()
        self._requests: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._footage_parts: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._current_request, self._last_cancelled_id = Message(""), -1
        self._is_busy = True

    def run_loop(self) -> NoReturn:
        threading.Thread(target=self._read_messages, daemon=True).start()
        self._send_message(_build_greeting())
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        from .session import Session  # after the greeting, since it imports PyTorch

        session = Session(self._fetch_part)
        while True:
            self._is_busy = not self._requests.empty()
            request = self._current_request = self._requests.get()
            self._is_busy = True
            try:
                self._check_cancelled(request)
                progress = partial(self._report_progress, request)
                with redirect_download_progress(progress):
                    payload = session.handle_request(request, progress)
                self._send_message(Message("result", request.id, *payload))
            except _RequestCancelledError:
                self._send_message(Message("cancelled", request.id))
            except Error as error:
                self._send_message(Message("error", request.id, {"message": str(error)}))
            except Exception as error:
                logger.exception("The request %r failed", request.kind)
                self._send_message(Message("error", request.id, {"message": _describe_unexpected_error(error)}))

    def _read_messages(self) -> NoReturn:
        """Read while the main thread computes, so that a cancellation or a closed pipe takes effect immediately."""
        exit_code = 1
        try:
            for message in self._channel.receive_messages():
                if message.kind == "cancel":
                    self._last_cancelled_id = message.id
                (self._footage_parts if message.kind in ("part", "cancel") else self._requests).put(message)
            exit_code = 0
        except ProtocolError as error:
            logger.error("Cannot read the client's requests: %s", error)
        finally:
            os._exit(exit_code)

    def _send_heartbeats(self) -> NoReturn:
        """Send `alive` while a request uses the CPU or downloads models; a stopped or deadlocked process cannot."""
        while True:
            start_cpu_seconds = time.process_time()
            time.sleep(_HEARTBEAT_INTERVAL_SECONDS)
            is_computing = time.process_time() - start_cpu_seconds > _MIN_CPU_SECONDS_PER_HEARTBEAT
            if self._is_busy and (is_computing or model_files.is_fetching_models()):
                self._send_message(Message("alive"))

    def _check_cancelled(self, request: Message) -> None:
        if request.id <= self._last_cancelled_id:
            raise _RequestCancelledError

    def _report_progress(self, request: Message, fraction: float, step: str) -> None:
        self._check_cancelled(request)
        self._send_message(Message("progress", request.id, {"fraction": fraction, "step": step}))

    def _fetch_part(self, key: str, index: int) -> Message:
        self._send_message(Message("need", self._current_request.id, {"key": key, "index": index}))
        while True:
            part = self._footage_parts.get()  # or a cancellation, or a part for an abandoned request
            self._check_cancelled(self._current_request)
            if (part.fields.get("key"), part.fields.get("index")) == (key, index):
                if "message" in part.fields:
                    raise InputError(part.fields["message"])
                return part

    def _send_message(self, message: Message) -> None:
        with self._send_lock:
            self._channel.send_message(message)


def serve_requests() -> NoReturn:
    """Serve requests on standard input and output, and exit the process when the input closes."""
    _Server(Channel.from_standard_streams()).run_loop()


def _build_greeting() -> Message:
    # The 0.1.0 add-on refuses another `protocol`, and quotes `version` in its error.
    version = f"{__version__}, newer than the add-on on this computer"
    fields = {"protocol": VERSION, "release": __version__, "build": compute_code_digest(), "version": version}
    return Message("hello", fields=fields)


def _describe_unexpected_error(error: Exception) -> str:
    cause = f"{type(error).__name__}: {error}".splitlines()[0][:_MAX_CAUSE_LENGTH]
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The backend's disk is full ({cause}); free some space in the temporary directory."
    if is_out_of_memory(error):
        return OUT_OF_MEMORY_MESSAGE
    return f"The backend failed ({cause}); try again, and report it with the backend's log."
