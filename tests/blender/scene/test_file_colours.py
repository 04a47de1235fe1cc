"""The colours that the backend decodes from an image, by its file's metadata and its colour space in Blender."""

import os
import subprocess

import bpy
import numpy as np
import pytest
from scene_helpers import run_in_backend

STORED_COLOUR = 0.6, 0.2, 0.4  # exact in 8 bits
WRITE_FILES = f"""
import sys, numpy as np, OpenImageIO as oiio
def write(name, sample_type, pixels, *attribute):
    buffer = oiio.ImageBuf(np.ascontiguousarray(pixels, np.float32))
    if attribute:
        buffer.specmod().attribute(*attribute)
    assert buffer.write(sys.argv[1] + "/" + name, sample_type)
uniform = np.tile({STORED_COLOUR}, (2, 4, 1))
gradient = np.linspace(0.2, 0.21, 256)[None, :, None] * [1, 0.5, 0.25]
for name, sample_type in ("16.png", "uint16"), ("16.tif", "uint16"), ("float.tif", "float"):
    write(name, sample_type, gradient)
write("plain.png", "uint8", uniform)
write("p3.png", "uint8", uniform, "CICP", "int[4]", (12, 13, 0, 1))
write("plain.exr", "float", uniform)
write("frame_1.exr", "float", uniform)
write("acescg.exr", "float", uniform, "colorInteropID", "lin_ap1_scene")
"""
DECODE_CASES = """
from l2r.io.photo import read_photo
from pathlib import Path
from l2r.protocol import Decoder
from l2r.server.requests import decode_light, decode_photo
results = []
for request in Decoder().feed(Path(sys.argv[1]).read_bytes()):
    path = request.fields["expected"]
    if request.kind == "light":
        images = decode_light(request).radiance[:1, :1], l2r.Light.from_hdri(path).radiance[:1, :1]
    else:
        images = decode_photo(request).rgb, read_photo(path).rgb
    results.append([image.tolist() for image in images])
print(json.dumps(results))
"""
# The file, the colour space that the user assigns, and the file whose colours in the library are expected.
PHOTO_CASES = [
    *((name, None, name) for name in ("16.png", "16.tif", "float.tif", "p3.png", "plain.exr", "acescg.exr")),
    ("plain.png", "Display P3", "p3.png"),
    ("plain.png", "ACEScg", "acescg.exr"),
    ("plain.exr", "ACEScg", "acescg.exr"),
    ("plain.exr", "sRGB", "plain.png"),
]
WORLD_CASES = [
    *((name, None, name) for name in ("plain.png", "plain.exr")),
    ("plain.png", "Display P3", "p3.png"),
    ("plain.exr", "ACEScg", "acescg.exr"),
    ("acescg.exr", "Linear Rec.709", "plain.exr"),
    ("p3.png", "sRGB", "plain.png"),
]
if bpy.app.version >= (5, 0):  # which reads colour metadata
    PHOTO_CASES += [("acescg.exr", "Linear Rec.709", "plain.exr")]
    WORLD_CASES += [(name, None, name) for name in ("acescg.exr", "p3.png")]


def run_steps(steps):
    while True:
        try:
            next(steps)
        except StopIteration as completion:
            return completion.value


def test_backend_decodes_photos_and_worlds_as_the_library_does(addon, tmp_path):
    subprocess.run([os.environ["L2R_PYTHON"], "-c", WRITE_FILES, tmp_path], check=True)
    if bpy.app.version >= (5, 0):
        bpy.ops.wm.set_working_color_space(working_space="Linear Rec.2020")
    sources, labels, buffers = addon.scene.image_source, [], []
    for kind, source_class, cases in (
        ("lift", sources.ImageSource, PHOTO_CASES),
        ("light", sources.EnvironmentSource, WORLD_CASES),
    ):
        for name, colour_space, expected_name in cases:
            is_tag_ignored = (name, colour_space) == ("acescg.exr", None) and bpy.app.version < (5, 0)
            for state in ("external", "packed") if is_tag_ignored else ("external", "packed", "painted"):
                image = bpy.data.images.load(str(tmp_path / name))
                if colour_space:
                    image.colorspace_settings.name = colour_space
                if state == "packed":
                    image.pack()
                elif state == "painted":
                    image.pixels[3] = 1
                fields, arrays = run_steps(source_class(image).load_payload())
                fields["expected"] = str(tmp_path / expected_name)
                buffers += addon.protocol.Message(kind, 0, fields, arrays).encode()
                labels.append((kind, name, colour_space, state))

    sequence = bpy.data.images.load(str(tmp_path / "frame_1.exr"))
    sequence.source, sequence.colorspace_settings.name = "SEQUENCE", "ACEScg"
    fields, arrays = addon.scene.footage_source.FootageSource(sequence).read_part(0)
    buffers += addon.protocol.Message("part", 0, fields | {"expected": str(tmp_path / "acescg.exr")}, arrays).encode()
    labels.append(("part", sequence.name))

    (tmp_path / "requests").write_bytes(b"".join(buffers))
    results = run_in_backend(DECODE_CASES, tmp_path / "requests")
    mismatches = [
        (label, actual[0][0], expected[0][0])
        for label, (actual, expected) in zip(labels, results, strict=True)
        if np.array(actual) != pytest.approx(np.array(expected), rel=0.003)
    ]
    assert not mismatches
    for label, (actual, _) in zip(labels, results, strict=True):
        assert len(np.unique(np.array(actual)[..., 0])) == (256 if label[1].startswith(("16", "float")) else 1), label
