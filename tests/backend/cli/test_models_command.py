"""Installation of the models, with small stand-ins for them on a local hub and in a local package index."""

import hashlib
import os
import pickle
import random
import shutil
import subprocess
import sys
import zipfile

import pytest
from command_line import run_cli
from disk_limits import limit_file_size
from hub_server import serve_hub
from huggingface_hub import constants

from l2r.core.errors import SetupError
from l2r.io import model_catalogue, model_files
from l2r.io.model_catalogue import MEDIAPIPE_WHEEL, MODELS, PinnedFile
from l2r.io.model_progress import redirect_download_progress

CHUNK_BYTES = 2**18
CONTENTS = {name: random.Random(name).randbytes(4 * CHUNK_BYTES) for name in ("first", "second")}
COMMIT = "c0" * 20
RUN_WITH_CATALOGUE = """
import pickle, sys
from l2r.cli.main import main
from l2r.io.model_catalogue import MODELS
MODELS.clear()
MODELS.update(pickle.loads(bytes.fromhex(sys.argv[1])))
sys.exit(main(["models"]))
"""
DAMAGES = {
    "truncated": lambda content: content[:-1],
    "zero_filled": lambda content: bytes(len(content)),
    "flipped": lambda content: content[:999] + bytes([content[999] ^ 1]) + content[1000:],
}


def pin_content(relative_path, content, *source):
    return PinnedFile(relative_path, len(content), hashlib.sha256(content).hexdigest(), *source)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty L2R_HOME, and a catalogue of the two checkpoints that the returned server has."""
    for name in list(MODELS)[::-1]:
        monkeypatch.delitem(MODELS, name)
    for name, content in CONTENTS.items():
        monkeypatch.setitem(MODELS, name, pin_content(f"{name}.safetensors", content, f"maker/{name}", COMMIT))
    with serve_hub({f"maker/{name}": content for name, content in CONTENTS.items()}) as server:
        variables = {"L2R_HOME": str(tmp_path / "home"), "HF_ENDPOINT": server.url, "no_proxy": "127.0.0.1"}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        yield server


@pytest.fixture
def wheel_path(hub, tmp_path, monkeypatch):
    """Add a model `face` to the catalogue, in a wheel that is pip's only source."""
    path = tmp_path / "index" / MEDIAPIPE_WHEEL.relative_path
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mediapipe/modules/face.tflite", b"face")
        archive.writestr("mediapipe-0.10.21.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        archive.writestr(
            "mediapipe-0.10.21.dist-info/METADATA", "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.21\n"
        )
    for module in (model_catalogue, model_files):
        monkeypatch.setattr(module, "MEDIAPIPE_WHEEL", pin_content(path.name, path.read_bytes()))
    monkeypatch.setitem(MODELS, "face", pin_content("mediapipe/face.tflite", b"face"))
    for name, value in {"NO_INDEX": "1", "FIND_LINKS": path.parent.as_uri(), "CONFIG_FILE": os.devnull}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    return path


def start_models_command(**variables):
    command = [sys.executable, "-c", RUN_WITH_CATALOGUE, pickle.dumps(MODELS).hex()]
    return subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.PIPE, text=True)


def wait_for_line(process, text):
    assert any(text in line for line in process.stderr)


def assert_installed():
    assert {name: model_files.get_model_path(name).read_bytes() for name in CONTENTS} == CONTENTS
    assert not list(model_files.get_home_directory().rglob("*.partial"))


def read_error_line(capsys):
    (line,) = [line for line in capsys.readouterr().err.splitlines() if not line.startswith("Downloading models")]
    return line


def test_killed_download_resumes_in_the_waiting_process_and_sends_no_token(hub):
    hub.pause_offset = 2 * CHUNK_BYTES
    with start_models_command(HF_TOKEN="hf_example") as first_process:
        wait_for_line(first_process, "Downloading models: 25%, 1 of 2 MB")
        with start_models_command() as second_process:
            wait_for_line(second_process, "Waiting for another process")
            first_process.kill()
            hub.resume_event.set()
            wait_for_line(second_process, "Downloading models: 100%")
    assert second_process.returncode == 0
    assert_installed()
    assert (hub.list_offsets("maker/first"), hub.list_offsets("maker/second")) == ([0, hub.pause_offset], [0])
    assert {path for path, _ in hub.requests if not path.startswith("/storage/")} == {
        f"/maker/{name}/resolve/{COMMIT}/model.safetensors" for name in CONTENTS
    }
    assert not any("Authorization" in headers for _, headers in hub.requests)


def test_dropped_connections_are_resumed_with_increasing_progress(hub):
    hub.max_response_bytes, fractions = 2 * CHUNK_BYTES, []
    with redirect_download_progress(lambda fraction, _: fractions.append(fraction)):
        model_files.ensure_checkpoint("second")
    assert_installed()
    assert hub.list_offsets("maker/first") == [0, 2 * CHUNK_BYTES]
    assert fractions == sorted(fractions) and set(fractions) == {index / 8 for index in range(9)}


@pytest.mark.parametrize(
    ("partial_content", "supports_ranges", "expected_offsets"),
    [
        (CONTENTS["first"][:5], False, [5]),
        (CONTENTS["first"], True, []),
        (b"wrong", True, [5, 0]),
        (CONTENTS["first"] + b"!", True, [0]),
    ],
    ids=["range_ignored", "complete", "damaged", "too_long"],
)
def test_any_partial_file_leads_to_an_intact_model(hub, partial_content, supports_ranges, expected_offsets):
    partial_path = model_files.get_model_path("first").with_suffix(".partial")
    partial_path.parent.mkdir(parents=True)
    partial_path.write_bytes(partial_content)
    hub.supports_ranges = supports_ranges
    model_files.ensure_models()
    assert_installed()
    assert hub.list_offsets("maker/first") == expected_offsets


@pytest.mark.parametrize(
    ("attribute", "value", "expected_cause"),
    [
        ("status", 503, "HTTP 503"),
        ("content_type", "text/html", "sent a web page"),
        ("max_response_bytes", 0, "RemoteProtocolError"),
        ("files", {"maker/first": DAMAGES["flipped"](CONTENTS["first"])}, "checksum is wrong"),
        ("files", {"maker/first": 2 * CONTENTS["first"]}, "checksum is wrong"),
    ],
    ids=["status", "login_page", "no_data", "damaged", "too_long"],
)
def test_failed_download_names_its_cause_and_installs_nothing(hub, capsys, attribute, value, expected_cause):
    setattr(hub, attribute, value)
    assert run_cli("models") == 1
    line = read_error_line(capsys)
    assert expected_cause in line and "maker/first" in line and "check the network" in line
    assert not model_files.get_model_path("first").exists()


def test_download_resumes_after_a_full_disk(hub):
    with limit_file_size(CHUNK_BYTES + 7), pytest.raises(SetupError, match=r"Cannot store the models .* 2 MB free"):
        model_files.ensure_models()
    model_files.ensure_models()
    assert_installed()
    assert hub.list_offsets("maker/first") == [0, CHUNK_BYTES + 7]


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_model_is_reported_offline_and_repaired_online(hub, monkeypatch, damage):
    path = model_files.ensure_checkpoint("second")
    path.write_bytes(DAMAGES[damage](CONTENTS["second"]))
    os.utime(path, (0, 0))  # the file system's clock may not have advanced since the installation
    hub.requests.clear()
    monkeypatch.setenv("L2R_OFFLINE", "1")
    assert model_files.ensure_checkpoint("first").exists()
    with pytest.raises(SetupError, match=r"second is damaged.*online access is off.*l2r models --from"):
        model_files.ensure_checkpoint("second")
    assert not hub.requests
    monkeypatch.delenv("L2R_OFFLINE")
    model_files.ensure_checkpoint("second")
    assert_installed()
    assert not hub.list_offsets("maker/first")


def test_installed_models_are_not_hashed_again_but_by_doctor_and_models(hub, monkeypatch, capsys):
    model_files.ensure_models()
    hub.requests.clear()
    path = model_files.get_model_path("first")
    path.write_bytes(DAMAGES["flipped"](CONTENTS["first"]))
    path.with_suffix(".verified").write_bytes(model_files._create_stamp("first"))  # as after silent corruption
    model_files.ensure_models()
    assert not hub.requests
    assert run_cli("doctor") == 0
    assert "first is damaged; the first relight or `l2r models` downloads 1 MB" in capsys.readouterr().out
    assert run_cli("models") == 0
    assert_installed()


def test_present_models_do_not_import_the_hub_client():
    model_files.ensure_models()
    code = "import sys; from l2r.io import model_files as m; m.ensure_models(); exit('huggingface_hub' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_wheel_is_downloaded_with_pip(wheel_path, capsys):
    assert run_cli("models") == 0 and model_files.get_model_path("face").read_bytes() == b"face"
    model_files.get_model_path("face").unlink()
    wheel_path.unlink()
    assert run_cli("models") == 1 and "mediapipe==0.10.21 (pip: No matching" in read_error_line(capsys)


def test_models_are_copied_from_a_hub_cache_renamed_files_and_another_home(
    hub, wheel_path, tmp_path, monkeypatch, capsys
):
    source_directory = tmp_path / "source"
    snapshot_directory = source_directory / "models--maker--first" / "snapshots" / COMMIT
    snapshot_directory.mkdir(parents=True)
    (tmp_path / "blob").write_bytes(CONTENTS["first"])
    (snapshot_directory / "model.safetensors").symlink_to(tmp_path / "blob")
    (snapshot_directory / "dangling").symlink_to(tmp_path / "absent")
    (snapshot_directory / "cycle").symlink_to(source_directory, target_is_directory=True)
    (source_directory / "model (1).safetensors").write_bytes(DAMAGES["flipped"](CONTENTS["second"]))
    shutil.copy(wheel_path, source_directory / "download.zip")
    assert run_cli("models", "--from", tmp_path / "absent") == 1 and "not a directory" in read_error_line(capsys)
    assert run_cli("models", "--from", source_directory) == 1
    assert "no intact copy of maker/second/model.safetensors in" in read_error_line(capsys)
    assert model_files.verify_models() == ["second"]

    (source_directory / "model (2).safetensors").write_bytes(CONTENTS["second"])
    assert run_cli("models", "--from", source_directory) == 0
    monkeypatch.setenv("L2R_HOME", str(tmp_path / "offline_home"))
    monkeypatch.setenv("L2R_OFFLINE", "1")
    assert run_cli("models") == 1 and "all are missing" in read_error_line(capsys)
    assert run_cli("models", "--from", tmp_path / "home") == 0
    assert_installed()
    assert not model_files.verify_models() and not hub.requests
