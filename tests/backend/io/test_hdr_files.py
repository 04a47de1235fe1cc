import struct
import tracemalloc

import cv2
import numpy as np
import OpenImageIO as oiio
import pytest
from PIL import Image

import l2r
from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.io.hdr import read_exr_layers, write_exr
from l2r.io.photo import read_photo
from l2r.scene.equirectangular import compute_map_directions


def test_exr_and_radiance_files_give_same_environment(hdri, make_sun_map, tmp_path):
    expected = make_sun_map((1, -1, 0.5))
    cv2.imwrite(str(tmp_path / "sun.hdr"), expected)
    for path in (hdri, tmp_path / "sun.hdr"):
        assert np.allclose(l2r.Light.from_hdri(path).environment.radiance, expected, rtol=0.02, atol=0)


@pytest.mark.parametrize("shape", [(64, 128), (90, 90), (700, 300)])
def test_8_bit_environment_is_decoded_as_srgb_and_stretched(shape, tmp_path):
    expected = (0.5 + 0.4 * compute_map_directions(128)).astype(np.float32)
    Image.fromarray(linear_to_srgb_bytes(expected)).resize(shape[::-1]).save(tmp_path / "sky.PNG")
    assert np.abs(l2r.Light.from_hdri(tmp_path / "sky.PNG").radiance - expected).mean() < 0.005


def test_large_hdri_is_streamed_and_read_once(tmp_path):
    write_exr(path := tmp_path / "sky.exr", np.full((4096, 8192, 1), 2, np.float16), ["Y"])
    tracemalloc.start()
    light = l2r.Light.from_hdri(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    path.unlink()
    assert peak_bytes < 4096 * 8192 * 4
    assert np.allclose(light.rotated(30).radiance, 2, rtol=1e-3)


@pytest.mark.parametrize(("read_file", "side"), [(read_photo, 13000), (l2r.Light.from_hdri, 30000)])
def test_oversized_exr_is_rejected_from_header(read_file, side, tmp_path):
    write_exr(path := tmp_path / "oversized.exr", np.zeros((7, 9, 3), np.float32), list("RGB"))
    content = path.read_bytes().replace(struct.pack("<4i", 0, 0, 8, 6), struct.pack("<4i", 0, 0, side, side))
    path.write_bytes(content + bytes(1 << 20))
    with pytest.raises(l2r.Error, match="megapixels"):
        read_file(path)


def test_truncated_exr_error_names_file(hdri, tmp_path):
    (tmp_path / "partial.exr").write_bytes(hdri.read_bytes()[:900])
    with pytest.raises(l2r.Error, match=r"partial\.exr"):
        l2r.Light.from_hdri(tmp_path / "partial.exr")


@pytest.mark.parametrize("is_multipart", [False, True])
def test_read_exr_layers_groups_and_orders_channels(is_multipart, tmp_path):
    rng, channel_names = np.random.default_rng(0), {"Combined": "RGBA", "Normal": "XYZ", "Depth": "Z"}
    expected = {layer: rng.random((5, 7, len(channels)), np.float32) for layer, channels in channel_names.items()}
    parts = [[layer] for layer in expected] if is_multipart else [list(expected)]
    specs = []
    for layers in parts:
        names = tuple(f"ViewLayer.{layer}.{channel}" for layer in layers for channel in channel_names[layer])
        specs.append(spec := oiio.ImageSpec(7, 5, len(names), "float"))
        spec.channelnames = names
    writer, path = oiio.ImageOutput.create("openexr"), tmp_path / "layers.exr"
    assert writer.open(str(path), tuple(specs))
    for index, (layers, spec) in enumerate(zip(parts, specs, strict=True)):
        assert index == 0 or writer.open(str(path), spec, "AppendSubimage")
        assert writer.write_image(np.dstack([expected[layer] for layer in layers]))
    assert writer.close()
    np.testing.assert_equal(read_exr_layers(path), expected)
