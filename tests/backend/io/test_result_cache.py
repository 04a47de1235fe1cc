import os

import numpy as np
import pytest

import l2r
from l2r.io.result_cache import bypass_cache, load_or_compute


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("L2R_HOME", str(tmp_path))
    monkeypatch.delenv("L2R_CACHE_MEGABYTES", raising=False)
    return tmp_path / "cache"


def is_computed(*inputs, byte_count=1000):
    """Request a result, check it, and return whether it had to be computed."""
    calls, expected = [], np.random.default_rng(0).integers(0, 256, byte_count, np.uint8)
    result = load_or_compute(inputs, lambda: calls.append(1) or {"values": expected})
    assert np.array_equal(result["values"], expected)
    return bool(calls)


def test_cache_identifies_inputs_by_content(cache_directory):
    image = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert is_computed(image, "a") and not is_computed(np.asfortranarray(image), "a")
    for other in (image + 1, image.reshape(4, 3), image.view(np.int32)):
        assert is_computed(other, "a")
    assert is_computed(image, "b") and is_computed(1, 23) and is_computed(12, 3)
    assert os.name == "nt" or cache_directory.stat().st_mode & 0o077 == 0


def test_cache_recomputes_a_damaged_entry(cache_directory):
    is_computed("key")
    (path,) = cache_directory.iterdir()
    intact, rng = path.read_bytes(), np.random.default_rng(0)
    for damaged in (b"", intact[:500], bytes(len(intact)), intact[:400] + bytes(200) + intact[600:]):
        path.write_bytes(damaged)
        assert is_computed("key") and not is_computed("key")
    for index in rng.integers(0, len(intact), 30):
        path.write_bytes(intact[:index] + bytes([intact[index] ^ rng.integers(1, 256)]) + intact[index + 1 :])
        assert is_computed("key")


def test_cache_evicts_the_least_recently_used_entry(cache_directory, monkeypatch):
    monkeypatch.setenv("L2R_CACHE_MEGABYTES", "1")
    for age, key in enumerate(["old", "used"]):
        is_computed(key, byte_count=400_000)
        for path in cache_directory.iterdir():
            os.utime(path, (age, age))
    assert not is_computed("used", byte_count=400_000) and is_computed("new", byte_count=400_000)
    assert not is_computed("used", byte_count=400_000) and is_computed("old", byte_count=400_000)


def test_cache_can_be_disabled_or_unwritable(cache_directory, monkeypatch):
    with bypass_cache():
        assert is_computed("key") and is_computed("key") and not cache_directory.exists()
    monkeypatch.setenv("L2R_CACHE_MEGABYTES", "0")
    assert is_computed("key") and is_computed("key") and not cache_directory.exists()
    monkeypatch.setenv("L2R_CACHE_MEGABYTES", "1 GB")
    with pytest.raises(l2r.Error, match="L2R_CACHE_MEGABYTES is '1 GB'"):
        is_computed("key")
    monkeypatch.delenv("L2R_CACHE_MEGABYTES")
    cache_directory.write_text("a file in place of the directory")
    assert is_computed("key") and is_computed("key")
