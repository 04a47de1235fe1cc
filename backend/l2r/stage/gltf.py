"""Decompress meshopt-compressed glTF, which Blender before 5.2 cannot import."""

import json
import struct
from pathlib import Path
from typing import Any

import meshopt

from ..core.errors import InputError

_EXTENSION = "EXT_meshopt_compression"
_HEADER = struct.Struct("<4sIII4s")  # magic, version, file length, then the JSON chunk's length and type
_CHUNK_HEADER = struct.Struct("<I4s")  # length, type
_ALIGNMENT_BYTES = 4


def decompress_gltf(path: Path, scratch_directory: Path) -> Path:
    """Return an uncompressed copy of `path` in `scratch_directory`, or `path` if it is not a compressed .glb."""
    if path.suffix.lower() != ".glb":
        return path
    try:
        content = path.read_bytes()
        json_end = _HEADER.size + _HEADER.unpack_from(content)[3]
        document = json.loads(content[_HEADER.size : json_end])
        if _EXTENSION not in document.get("extensionsUsed", ()):
            return path
        binary_chunk = _decode_buffer_views(document["bufferViews"], content[json_end + _CHUNK_HEADER.size :])
    except (OSError, struct.error, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged or is not glTF; export it again, or move it out of the directory."
        ) from error
    document["buffers"] = [{"byteLength": len(binary_chunk)}]
    for key in ("extensionsUsed", "extensionsRequired"):
        document[key] = [name for name in document.get(key, ()) if name != _EXTENSION]
    output_path = scratch_directory / "decompressed.glb"
    output_path.write_bytes(_encode_glb(document, binary_chunk))
    return output_path


def _decode_buffer_views(buffer_views: list[dict[str, Any]], source_chunk: bytes) -> bytearray:
    """Return the uncompressed binary chunk, and update `buffer_views` in place to point into it."""
    binary_chunk = bytearray()
    for buffer_view in buffer_views:
        source = buffer_view.get("extensions", {}).pop(_EXTENSION, buffer_view)
        data = source_chunk[source.get("byteOffset", 0) :][: source["byteLength"]]
        if source is not buffer_view:
            layout = source["count"], source["byteStride"], source["mode"], source.get("filter", "NONE")
            data = meshopt.decode_gltf_buffer(data, *layout).tobytes()
        buffer_view.update(buffer=0, byteOffset=len(binary_chunk), byteLength=len(data))
        binary_chunk += data + bytes(-len(data) % _ALIGNMENT_BYTES)
    return binary_chunk


def _encode_glb(document: dict[str, Any], binary_chunk: bytearray) -> bytes:
    json_chunk = json.dumps(document).encode()
    json_chunk += b" " * (-len(json_chunk) % _ALIGNMENT_BYTES)
    file_length = _HEADER.size + len(json_chunk) + _CHUNK_HEADER.size + len(binary_chunk)
    header = _HEADER.pack(b"glTF", 2, file_length, len(json_chunk), b"JSON")
    return header + json_chunk + _CHUNK_HEADER.pack(len(binary_chunk), b"BIN\0") + binary_chunk
