import subprocess
import sys

import numpy as np
import pytest

from l2r.io.hdr import open_image_reader
from l2r.protocol import VERSION, Channel, Message


class Client:
    """A blocking client of a new `l2r serve` process."""

    def __init__(self):
        command = [sys.executable, "-m", "l2r", "serve"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._channel, self._last_request_id = Channel(self.process.stdout.fileno(), self.process.stdin), 0
        self.responses = (message for message in self._channel.receive_messages() if message.kind != "alive")
        self.greeting, self.progress_steps = next(self.responses), []

    def send_request(self, kind, arrays=None, **fields):
        self._last_request_id += kind != "cancel"
        self._channel.send_message(Message(kind, self._last_request_id, fields, arrays or {}))

    def wait_for_response(self):
        self.progress_steps = []
        while (response := next(self.responses)).kind == "progress":
            self.progress_steps.append(response.fields["step"])
        return response

    def run_request(self, kind, arrays=None, **fields):
        self.send_request(kind, arrays, **fields)
        return self.wait_for_response()


@pytest.fixture(scope="module")
def client():
    client = Client()
    with client.process:
        yield client


def read_file_arrays(path):
    return {"file": np.fromfile(path, np.uint8)}


def test_server_lifts_a_portrait_once_and_renders_it_repeatedly(client, astronaut, hdri, tmp_path):
    assert client.greeting.fields["protocol"] == VERSION
    assert client.run_request("lift", key="a").fields == {"known": False}
    lift_fields = client.run_request("lift", read_file_arrays(astronaut), key="a", name="a").fields
    assert lift_fields["engine"] == "mesh" and "Finding the person" in client.progress_steps
    assert client.run_request("lift", key="a").fields == lift_fields and not client.progress_steps

    client.run_request("light", read_file_arrays(hdri), key="sun", name="sun", suffix=".exr")
    view = {"orthographic": False, "window": lift_fields["window"], "size": [90, 80], "lookup": np.eye(3).tolist()}
    for camera_x, is_clamped in [(0.2, False), (3, True)]:
        response = client.run_request(
            "render", portrait="a", light="sun", strength=1, position=[camera_x, -1, 0], **view
        )
        assert response.fields["held"] == is_clamped and not client.progress_steps
        response.arrays["exr"].tofile(tmp_path / "frame.exr")
        with open_image_reader(tmp_path / "frame.exr", "") as reader:
            assert reader.read_rows(0, reader.height).shape == (80, 90, 4)


def test_server_does_not_cache_a_cancelled_lift(client, astronaut):
    client.send_request("lift", read_file_arrays(astronaut), key="b", name="b")
    assert next(client.responses).kind == "progress"
    client.send_request("cancel")
    assert client.wait_for_response().kind == "cancelled"
    assert client.run_request("lift", key="b").fields == {"known": False}


def test_server_continues_after_errors(client):
    response = client.run_request("lift", {"file": np.zeros(9, np.uint8)}, key="c", name="'x.jpg'")
    assert "'x.jpg'" in response.fields["message"]
    assert client.run_request("unknown_kind").kind == client.run_request("render").kind == "error"
    assert client.run_request("light", key="none").kind == "result"


def test_server_exits_when_its_input_closes_during_a_request(astronaut):
    client = Client()
    with client.process:
        client.send_request("lift", read_file_arrays(astronaut), key="a", name="a")
        client.process.stdin.close()
        assert client.process.wait(60) == 0
