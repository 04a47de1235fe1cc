import json
import struct

import meshopt
import numpy as np
import pytest

import l2r
from l2r.stage.gltf import decompress_gltf


def build_compressed_glb(raw_bytes, points):
    """Return a .glb whose two buffer views are `raw_bytes`, uncompressed, and the meshopt-compressed `points`."""
    encoded = meshopt.encode_gltf_buffer(points, "ATTRIBUTES")
    layout = {"byteOffset": len(raw_bytes), "byteLength": len(encoded), "count": len(points), "byteStride": 12}
    compressed_view = {"extensions": {"EXT_meshopt_compression": layout | {"mode": "ATTRIBUTES"}}}
    buffer_views = [{"byteLength": len(raw_bytes)}, compressed_view]
    json_chunk = json.dumps({"extensionsUsed": ["EXT_meshopt_compression"], "bufferViews": buffer_views}).encode()
    header = struct.pack("<4sIII4s", b"glTF", 2, 0, len(json_chunk), b"JSON")
    return header + json_chunk + bytes(8) + raw_bytes + encoded


@pytest.mark.parametrize("seed", range(4))
def test_decompress_gltf_restores_buffers_and_rejects_truncated_file(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "a.glb"
    points, raw_bytes = rng.random((rng.integers(3, 90), 3), np.float32), rng.bytes(seed + 5)
    compressed = build_compressed_glb(raw_bytes, points)
    path.write_bytes(compressed)
    content = decompress_gltf(path, tmp_path).read_bytes()
    file_length, json_length = struct.unpack_from("<II", content, 8)
    buffer_views, binary_chunk = json.loads(content[20 : 20 + json_length])["bufferViews"], content[28 + json_length :]
    buffers = [binary_chunk[view["byteOffset"] :][: view["byteLength"]] for view in buffer_views]
    assert buffers == [raw_bytes, points.tobytes()]
    assert file_length == len(content) and buffer_views[1]["byteOffset"] % 4 == 0 and b"meshopt" not in content

    path.write_bytes(compressed[: rng.integers(len(compressed) - 1)])
    with pytest.raises(l2r.Error, match=r"a\.glb is damaged"):
        decompress_gltf(path, tmp_path)
