import tomllib
from pathlib import Path

import pytest

import l2r
from l2r.io.digests import compute_code_digest


@pytest.mark.parametrize("modified_file", ["l2r/rendering/brdf.py", "l2r_models/delighter.safetensors"])
def test_code_digest_changes_with_a_file_of_either_package(modified_file, monkeypatch):
    original_digest, read_bytes = compute_code_digest(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: b"modified" if path.match(modified_file) else read_bytes(path))
    assert compute_code_digest.__wrapped__() != original_digest


def test_code_digest_ignores_line_endings_of_source(monkeypatch):
    original_digest, read_bytes = compute_code_digest(), Path.read_bytes
    monkeypatch.setattr(
        Path, "read_bytes", lambda path: read_bytes(path).replace(b"\n", b"\r\n" if path.suffix == ".py" else b"\n")
    )
    assert compute_code_digest.__wrapped__() == original_digest


def test_extension_and_backend_have_one_version(pytestconfig):
    manifest = tomllib.loads((pytestconfig.rootpath / "blender_manifest.toml").read_text(encoding="utf-8"))
    assert manifest["version"] == l2r.__version__
