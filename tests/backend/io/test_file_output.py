"""Atomic output, file names, and the EXR writer."""

import os
import sys

import numpy as np
import OpenImageIO as oiio
import pytest
import safetensors.numpy
from disk_limits import limit_file_size

import l2r
from l2r.io.exr_writer import write_exr_bands
from l2r.io.files import check_writable, write_all_atomically, write_atomically
from l2r.io.tensor_files import load_tensor_file


def test_write_all_atomically_replaces_no_file_if_one_fails(tmp_path):
    paths = [tmp_path / "small", tmp_path / "large"]
    for path in paths:
        path.write_text("previous")
    with (
        pytest.raises(l2r.Error, match="Cannot write"),
        limit_file_size(100),
        write_all_atomically(paths) as (small_path, large_path),
    ):
        small_path.write_bytes(bytes(10))
        large_path.write_bytes(bytes(1000))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["previous"] * 2


@pytest.mark.parametrize("name", ["x" * 256, f"new/{'x' * 256}.png", f"{'x' * 256}/a.png", "."])
def test_check_writable_rejects_a_long_name_or_a_directory(name, tmp_path):
    with pytest.raises(l2r.Error, match="choose another name"):
        check_writable(tmp_path / name)
    check_writable(tmp_path / "new" / f"{'x' * 251}.png")
    assert not any(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems reject such names")
def test_exr_keeps_bands_negative_values_and_colour_space_under_a_non_utf8_name(tmp_path, monkeypatch):
    monkeypatch.setattr("l2r.io.exr_writer._BAND_VALUE_COUNT", 1)
    pixels = np.random.default_rng(0).uniform(-1, 1, (41, 7, 4)).astype(np.float32)
    pixels[0, 0, :2] = 1e6, -1e6
    path = tmp_path / os.fsdecode(b"caf\xe9.exr")
    write_exr_bands(path, pixels.shape, list("RGBZ"), pixels.__getitem__)
    image = oiio.ImageBuf(str(path.rename(tmp_path / "a.exr")))
    assert np.array_equal(image.get_pixels("float")[..., :3], pixels[..., :3].clip(-65504, 65504).astype(np.float16))
    assert np.array_equal(image.get_pixels("float")[..., 3], pixels[..., 3])
    assert image.spec().getattribute("colorInteropID") == "lin_rec709_scene"


@pytest.mark.parametrize("missing_byte_count", [1, 3000, 15000])
def test_exr_that_a_full_disk_truncates_does_not_replace_the_previous_one(missing_byte_count, tmp_path):
    pixels, path = np.random.default_rng(0).random((50, 40, 4), np.float32), tmp_path / "a.exr"
    write_exr_bands(path, pixels.shape, list("RGBA"), pixels.__getitem__)
    expected = path.read_bytes()
    with (
        pytest.raises(l2r.Error, match="Cannot write"),
        limit_file_size(len(expected) - missing_byte_count),
        write_atomically(path) as temporary_path,
    ):
        write_exr_bands(temporary_path, pixels.shape, list("RGBA"), pixels.__getitem__)
    assert path.read_bytes() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems reject such names")
def test_tensor_file_loads_under_a_non_utf8_name(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.safetensors")
    path.write_bytes(safetensors.numpy.save({"weight": np.arange(3)}))
    assert load_tensor_file(path)["weight"].tolist() == [0, 1, 2]
