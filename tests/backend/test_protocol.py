import struct
import subprocess
import sys
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest

from l2r.protocol import MAGIC, Decoder, Message, ProtocolError

DOUBLING_WORKER = """
import os
from l2r.protocol import run_worker

def handle_request(request):
    os.write(1, b"output of a library")
    return {}, {"values": 2 * request.arrays["values"]}

run_worker(handle_request)
"""


def encode_bytes(message):
    return b"".join(message.encode())


def frame_bytes(header, payload):
    return b"\x89L2R\r\n\x1a\n" + struct.pack("<IQ", len(header), len(payload)) + header + payload


def draw_message(rng):
    arrays = {
        f"array {index}": (rng.random(rng.integers(0, 6, rng.integers(1, 4))) * 255).astype(dtype)
        for index, dtype in enumerate(rng.choice(["uint8", "float32"], rng.integers(3)))
    }
    return Message("kind", int(rng.integers(1000)), {"name": "é 写真 \n", "x": rng.random()}, arrays)


def test_message_encoding_matches_the_documented_layout():
    message = Message("render", 7, {"draw": True}, {"a": np.array([[1.5], [-2]], ">f4")})
    header = b'{"kind": "render", "id": 7, "fields": {"draw": true}, "arrays": [["a", "float32", [2, 1]]]}'
    assert encode_bytes(message) == frame_bytes(header, struct.pack("<2f", 1.5, -2))


@pytest.mark.parametrize("seed", range(20))
def test_decoder_handles_any_chunking_and_skips_other_text(seed):
    rng = np.random.default_rng(seed)
    messages = [draw_message(rng) for _ in range(5)]
    stream = b"Welcome!\n".join([b"", *map(encode_bytes, messages)])
    offsets = [0, *sorted(rng.integers(0, len(stream), 60)), len(stream)]
    decoder = Decoder()
    decoded = [message for start, end in pairwise(offsets) for message in decoder.feed(stream[start:end])]
    for actual, expected in zip(decoded, messages, strict=True):
        assert (actual.kind, actual.id, actual.fields) == (expected.kind, expected.id, expected.fields)
        assert list(actual.arrays) == list(expected.arrays)
        for name, array in expected.arrays.items():
            np.testing.assert_array_equal(actual.arrays[name], array, strict=True)


def test_decoder_rejects_corruption_or_returns_a_well_formed_message():
    rng = np.random.default_rng(0)
    accepted_count = 0
    for _ in range(3000):
        stream = bytearray(encode_bytes(draw_message(rng)))
        stream[rng.integers(len(stream))] = rng.choice(list(b'0-9[]{}",.e\xff'))
        with suppress(ProtocolError):
            for message in Decoder().feed(bytes(stream)):
                assert isinstance(message.fields, dict) and isinstance(message.id, int)
                accepted_count += 1
    assert 0 < accepted_count < 3000


def test_decoder_rejects_an_oversized_message_from_its_prefix():
    with pytest.raises(ProtocolError, match="larger"):
        Decoder().feed(MAGIC + struct.pack("<IQ", 10, 1 << 40))


def test_decoder_rejects_object_arrays():
    header = b'{"kind": "x", "id": 1, "fields": {}, "arrays": [["a", "object", [1]]]}'
    with pytest.raises(ProtocolError):
        Decoder().feed(frame_bytes(header, bytes(8)))


def test_worker_continues_after_an_error_and_redirects_standard_output():
    requests = Message("double", 1), Message("double", 2, arrays={"values": np.array([1, 4], np.uint8)})
    command, stream = [sys.executable, "-c", DOUBLING_WORKER], b"".join(map(encode_bytes, requests))
    process = subprocess.run(command, input=stream, capture_output=True, check=True)
    error, result = Decoder().feed(process.stdout)
    assert (error.kind, error.id, error.fields) == ("error", 1, {"message": "'values'"})
    assert (result.kind, result.id, result.arrays["values"].tolist()) == ("result", 2, [2, 8])
    assert b"output of a library" in process.stderr and b"output of a library" not in process.stdout
