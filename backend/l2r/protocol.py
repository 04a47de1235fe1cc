"""The framed messages that L2R's processes exchange over pipes: the backend, the probe worker and the Cycles worker.

The add-on and the backend both package this file, so it imports only the standard library and NumPy. A message is
MAGIC, the sizes of its header (uint32) and payload (uint64) in little-endian, a JSON header, and the raw arrays that
the header lists. See docs/protocol.md.
"""

import hashlib
import json
import logging
import math
import os
import struct
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NoReturn, Self

if TYPE_CHECKING:
    from importlib.resources.abc import Traversable

    from numpy.typing import NDArray

if sys.platform == "win32":
    import msvcrt

VERSION = 3
MAGIC = b"\x89L2R\r\n\x1a\n"
MAX_HEADER_BYTES = 1 << 20
MAX_PAYLOAD_BYTES = 4 << 30
MOVIE_PART_BYTES = 1 << 20
BUILD_PACKAGE_NAMES = "l2r", "l2r_models"
_READ_CHUNK_BYTES = 1 << 20
_SIZES = struct.Struct("<IQ")
_PREFIX_BYTES = len(MAGIC) + _SIZES.size
_WIRE_DTYPES = {"uint8": "u1", "float32": "<f4"}

Payload = tuple[dict[str, Any], dict[str, "NDArray[Any]"]]
"""A message's fields and arrays."""

logger = logging.getLogger(__name__)


class ProtocolError(Exception):
    """Bytes that are not a valid message, or a message that exceeds the size limits."""


@dataclass(frozen=True)
class Message:
    """A request or a response. `fields` is JSON data, and `arrays` are uint8 or float32."""

    kind: str
    id: int = 0  # a response carries its request's id
    fields: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, "NDArray[Any]"] = field(default_factory=dict)

    def encode(self) -> list[memoryview]:
        """Return the buffers to write, in order. Contiguous arrays are not copied."""
        import numpy as np  # deferred, since it would slow the add-on's registration

        layouts = [[name, array.dtype.name, array.shape] for name, array in self.arrays.items()]
        header = json.dumps({"kind": self.kind, "id": self.id, "fields": self.fields, "arrays": layouts}).encode()
        flat_arrays = [
            np.ascontiguousarray(array, _WIRE_DTYPES[array.dtype.name]).reshape(-1) for array in self.arrays.values()
        ]
        payload_bytes = sum(array.nbytes for array in flat_arrays)
        _check_sizes(len(header), payload_bytes)
        prefix = MAGIC + _SIZES.pack(len(header), payload_bytes)
        return [memoryview(prefix + header), *(array.view(np.uint8).data for array in flat_arrays)]


class Decoder:
    """Incremental parser of a byte stream. Text between messages, such as a login banner, is skipped."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    @property
    def is_mid_message(self) -> bool:
        return self._buffer.startswith(MAGIC)

    def feed(self, chunk: bytes) -> list[Message]:
        """Append a chunk, which may be split at any byte, and return the messages that it completes."""
        self._buffer += chunk
        messages: list[Message] = []
        while (start := self._buffer.find(MAGIC)) >= 0:
            del self._buffer[:start]
            if len(self._buffer) < _PREFIX_BYTES:
                return messages
            header_bytes, payload_bytes = _SIZES.unpack_from(self._buffer, len(MAGIC))
            _check_sizes(header_bytes, payload_bytes)
            end = _PREFIX_BYTES + header_bytes + payload_bytes
            if len(self._buffer) < end:
                return messages
            body, self._buffer = memoryview(self._buffer)[_PREFIX_BYTES:end], self._buffer[end:]
            messages.append(_parse_message(body[:header_bytes], body[header_bytes:]))
        del self._buffer[: -len(MAGIC)]
        return messages


class Channel:
    """Blocking message transport over a pair of pipes."""

    def __init__(self, input_descriptor: int, output_stream: IO[bytes]) -> None:
        self._input_descriptor, self._output_stream = input_descriptor, output_stream

    @classmethod
    def from_standard_streams(cls) -> Self:
        """Take over standard input and output, so that no library can read from or print into the pipes.

        Afterwards, standard input is empty and standard output is redirected to standard error.
        """
        input_descriptor, output_descriptor = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        if sys.platform == "win32":  # where a descriptor can be in text mode
            for descriptor in (input_descriptor, output_descriptor):
                msvcrt.setmode(descriptor, os.O_BINARY)
        return cls(input_descriptor, os.fdopen(output_descriptor, "wb"))

    def send_message(self, message: Message) -> None:
        """Write and flush one message. Not thread-safe."""
        self._output_stream.writelines(message.encode())
        self._output_stream.flush()

    def receive_messages(self) -> Iterator[Message]:
        """Yield messages until the peer closes its end. Call this once per channel."""
        decoder = Decoder()
        while chunk := os.read(self._input_descriptor, _READ_CHUNK_BYTES):
            yield from decoder.feed(chunk)


def run_worker(handle_request: Callable[[Message], Payload]) -> NoReturn:
    """Respond to every request on standard input with one `result` or `error`, and exit when the input closes."""
    channel = Channel.from_standard_streams()
    try:
        for request in channel.receive_messages():
            try:
                response = Message("result", request.id, *handle_request(request))
            except Exception as error:
                logger.exception("The request %r failed", request.kind)
                cause = (str(error).strip() or repr(error)).splitlines()[-1]
                response = Message("error", request.id, {"message": cause})
            channel.send_message(response)
    finally:
        os._exit(0)  # bpy can hang during interpreter shutdown


def build_worker_script(module_name: str) -> str:
    """Return one line of Python that calls `main()` in the module `module_name`, relative to this file's package.

    The script bypasses the package's `__init__`, whose dependencies the worker's interpreter may lack.
    """
    package_directory = str(Path(__file__).parent)
    return (
        "import importlib, sys, types; "
        "package = sys.modules['l2r_worker'] = types.ModuleType('l2r_worker'); "
        f"package.__path__ = [{package_directory!a}]; "
        f"importlib.import_module('l2r_worker.{module_name}').main()"
    )


def compute_build_digest(package_directories: Iterable["Traversable"]) -> str:
    """Return the SHA-256 of the source and weights in the directories of BUILD_PACKAGE_NAMES.

    It is the same for a wheel, its installation and the checkout that it was built from, with either line ending.
    """
    file_digests, entries = [], list(package_directories)
    while entries:
        entry = entries.pop()
        if entry.is_dir():
            entries += entry.iterdir()
        elif entry.name.endswith(".py"):
            file_digests.append(hashlib.sha256(entry.read_bytes().replace(b"\r\n", b"\n")).digest())
        elif entry.name.endswith(".safetensors"):
            file_digests.append(hashlib.sha256(entry.read_bytes()).digest())
    return hashlib.sha256(b"".join(sorted(file_digests))).hexdigest()


def _check_sizes(header_bytes: int, payload_bytes: int) -> None:
    if header_bytes > MAX_HEADER_BYTES or payload_bytes > MAX_PAYLOAD_BYTES:
        raise ProtocolError(f"a message is larger than {MAX_PAYLOAD_BYTES >> 30} GiB")


def _parse_message(header_json: memoryview, payload: memoryview) -> Message:
    import numpy as np

    try:
        header = json.loads(bytes(header_json))
        arrays, offset = {}, 0
        for name, dtype, shape in header["arrays"]:
            if not all(type(length) is int and length >= 0 for length in shape):
                raise ValueError(f"the shape of the array {name!r} is not a list of non-negative integers")
            arrays[name] = np.frombuffer(payload, _WIRE_DTYPES[dtype], math.prod(shape), offset).reshape(shape)
            offset += arrays[name].nbytes
        message = Message(header["kind"], header["id"], header["fields"], arrays)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise ProtocolError(f"a message is malformed: {error}") from error
    if offset != len(payload) or (type(message.kind), type(message.id), type(message.fields)) != (str, int, dict):
        raise ProtocolError("a message does not match its header")
    return message
