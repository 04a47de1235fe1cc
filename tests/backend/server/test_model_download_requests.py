import shutil

from hub_server import serve_hub
from test_server_requests import Client, read_file_arrays

from l2r.io import model_files
from l2r.io.model_catalogue import MODELS


def test_lift_after_an_upgrade_reports_the_download_and_can_be_cancelled(astronaut, tmp_path, monkeypatch):
    """The home has only the MediaPipe models, as release 0.1.0 left it."""
    mediapipe_directory = model_files.ensure_checkpoint("face_landmark").parent
    shutil.copytree(mediapipe_directory, tmp_path / "models" / mediapipe_directory.name)
    content = bytes(50 * 10**6)
    with serve_hub({model.repository: content for model in MODELS.values()}) as hub:
        hub.pause_offset = 5 * 10**6
        for name, value in {"L2R_HOME": str(tmp_path), "HF_ENDPOINT": hub.url, "no_proxy": "127.0.0.1"}.items():
            monkeypatch.setenv(name, value)
        client = Client()
        with client.process:
            client.send_request("lift", read_file_arrays(astronaut), key="a", name="a")
            while (response := next(client.responses)).fields.get("step") != "Downloading models: 1%, 4 of 411 MB":
                assert response.kind == "progress"
            client.send_request("cancel")
            hub.resume_event.set()
            assert client.wait_for_response().kind == "cancelled"

            hub.status = 503
            response = client.run_request("lift", read_file_arrays(astronaut), key="a", name="a")
            assert response.kind == "error" and "HTTP 503" in response.fields["message"]
    (partial_path,) = tmp_path.rglob("*.partial")
    assert hub.requests[-1][1]["Range"] == f"bytes={partial_path.stat().st_size}-" != "bytes=0-"
