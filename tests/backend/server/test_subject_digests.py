"""The digest of a lifted subject depends on the content of its weights, and not on their location."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from l2r.core.types import ignore_progress
from l2r.light_estimation.ot3.weights import WEIGHTS_FILE_NAME, get_weights_path
from l2r.protocol import Message
from l2r.server import subject_cache

RELEASED_STORE = Path(__file__).parents[2] / "fixtures" / "2c28016" / "lite2relight"


@pytest.fixture
def compute_lift_digest(monkeypatch):
    """The lift itself is replaced, since the digest does not depend on its result."""
    geometry = {"size": (8, 8), "bounds": None, "compute_native_size": lambda window: (8, 8)}
    monkeypatch.setattr(
        subject_cache, "lift_selection", lambda photo, engine, *_: SimpleNamespace(engine=engine, **geometry)
    )

    def compute_lift_digest(engine, **fields):
        fields = {"key": "key", "engine": engine, "device": "cpu"} | fields
        request = Message("lift", 1, fields, {"pixels": np.ones((8, 8, 4), np.float32)})
        return subject_cache.SubjectCache(None).ensure_entry(request, ignore_progress).digest

    return compute_lift_digest


def flip_last_bit(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def test_lite2relight_digest_depends_only_on_weights_content(compute_lift_digest, tmp_path, monkeypatch):
    digests = []
    for node_name in ("first", "second", "retrained"):
        store_directory = shutil.copytree(RELEASED_STORE, tmp_path / node_name / "lite2relight")
        record = json.loads((store_directory / "weights.json").read_text())
        weights_directory = (store_directory / record["folder"]).rename(store_directory / f"weights-{node_name}")
        record |= {"folder": weights_directory.name, "findings": [f"Checked on the {node_name} node."]}
        (store_directory / "weights.json").write_text(json.dumps(record))
        if node_name == "retrained":
            flip_last_bit(weights_directory / "relight.safetensors")
        monkeypatch.setenv("L2R_HOME", str(store_directory.parent))
        digests.append(compute_lift_digest("lite2relight"))
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize("is_retrained", [False, True])
def test_ot3_digest_follows_content_of_selected_run(compute_lift_digest, is_retrained, tmp_path, monkeypatch):
    ot3_digest, mesh_digest = compute_lift_digest("ot3"), compute_lift_digest("mesh")
    weights_path = shutil.copyfile(get_weights_path(), tmp_path / WEIGHTS_FILE_NAME)
    if is_retrained:
        flip_last_bit(weights_path)
    monkeypatch.setenv("L2R_OT3_RUN", str(tmp_path))
    assert (compute_lift_digest("ot3") != ot3_digest) == is_retrained
    assert compute_lift_digest("mesh") == mesh_digest


def test_digest_includes_decoding_fields_but_not_names(compute_lift_digest):
    digest = compute_lift_digest("mesh")
    assert compute_lift_digest("mesh", key="other", name="'Renamed'") == digest
    assert compute_lift_digest("mesh", premultiplied=True) != digest
