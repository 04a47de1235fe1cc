import hashlib
import json
import os
import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import l2r
from l2r.io.checkpoints import collect_named_tensors, get_module_state, read_checkpoint

CHECKPOINT_DIRECTORY = Path(__file__).parents[1] / "golden" / "checkpoints"
EXPECTED = json.loads((CHECKPOINT_DIRECTORY / "expected.json").read_text())["files"]


class PickledCall:
    """An object that the standard unpickler restores by calling `function(*arguments)`."""

    def __init__(self, function, *arguments):
        self.reduction = function, arguments

    def __reduce__(self):
        return self.reduction


def summarise_array(array):
    digest = hashlib.sha256(array.tobytes()).hexdigest()
    return {"shape": list(array.shape), "dtype": array.dtype.name, "sha256_16": digest[:16]}


@pytest.mark.parametrize("name", EXPECTED)
def test_read_checkpoint_reads_upstream_formats_exactly(name):
    root = read_checkpoint(CHECKPOINT_DIRECTORY / name, name)
    for key in filter(None, EXPECTED[name]["root"].split(".")):
        root = root[key] if isinstance(root, dict) else get_module_state(root, "_modules")[key]
    summaries = {key: summarise_array(tensor.to_array()) for key, tensor in collect_named_tensors(root).items()}
    assert summaries == EXPECTED[name]["tensors"]


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64, torch.int64])
def test_stored_tensor_applies_offset_and_strides(is_zip, dtype, tmp_path):
    base = torch.arange(120).to(dtype).view(4, 5, 6)
    expected = {"slice": base[1:, ::2, 3:], "permuted": base.permute(2, 0, 1), "scalar": base[2, 2, 2]}
    torch.save(expected, tmp_path / "views.pt", _use_new_zipfile_serialization=is_zip)
    stored_tensors = collect_named_tensors(read_checkpoint(tmp_path / "views.pt", ""))
    assert stored_tensors.keys() == expected.keys()
    for name, stored_tensor in stored_tensors.items():
        assert np.array_equal(stored_tensor.to_array(), expected[name].numpy())


@pytest.mark.parametrize("protocol", range(6))
def test_read_checkpoint_executes_nothing_even_in_nested_stream(protocol, tmp_path):
    marker_path = tmp_path / "marker"
    calls = [PickledCall(os.mkdir, str(marker_path)), PickledCall(eval, f"open({str(marker_path)!r}, 'w')")]
    nested_call = PickledCall(torch.storage._load_from_bytes, pickle.dumps(calls))
    (tmp_path / "calls.pkl").write_bytes(pickle.dumps([*calls, nested_call], protocol))
    assert len(read_checkpoint(tmp_path / "calls.pkl", "")) == 3
    assert not marker_path.exists()


def test_stored_tensor_rejects_offset_outside_storage():
    tensor = next(iter(collect_named_tensors(read_checkpoint(CHECKPOINT_DIRECTORY / "tiny_afa.pt", "")).values()))
    tensor.offset = 10**6
    with pytest.raises(ValueError, match="outside"):
        tensor.to_array()


@pytest.mark.parametrize("name", ["tiny_afa.pt", "tiny_afa_legacy.pt", "tiny_relight.pkl"])
def test_damaged_checkpoint_raises_only_documented_errors(name, tmp_path):
    rng, original, path = np.random.default_rng(0), (CHECKPOINT_DIRECTORY / name).read_bytes(), tmp_path / name
    for _ in range(40):
        corrupted = bytearray(original)
        corrupted[rng.integers(len(corrupted))] = rng.integers(256)
        path.write_bytes(corrupted)
        with suppress(l2r.Error, ValueError):
            root = read_checkpoint(path, name)
            for tensor in collect_named_tensors(root.get("R", root) if isinstance(root, dict) else root).values():
                tensor.to_array()
        path.write_bytes(original[: rng.integers(len(original) - 30)])
        with pytest.raises(l2r.Error, match=name):
            read_checkpoint(path, name)


def test_edit_reads_direction_from_every_format(tmp_path):
    direction = np.random.default_rng(0).normal(size=(1, 14, 512)).astype(np.float32)
    np.save(tmp_path / "age.npy", direction)
    torch.save(torch.from_numpy(direction), tmp_path / "age.pt")
    save_file({"age": direction}, tmp_path / "age.safetensors")
    for name in ("age.npy", "age.pt", "age.safetensors"):
        assert np.array_equal(l2r.Edit.from_file(tmp_path / name).direction, direction[0])


def test_edit_rejects_pickled_array(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([PickledCall(os.mkdir, str(tmp_path / "marker"))]))
    with pytest.raises(l2r.Error, match="not a direction"):
        l2r.Edit.from_file(tmp_path / "objects.npy")
    assert not (tmp_path / "marker").exists()
