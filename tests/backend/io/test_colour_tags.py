"""Still images keep their bit depth and gamut, under every kind of colour tag."""

import os
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image
from tagged_images import P3_PROFILE, P3_TO_REC709, REC2020_TO_REC709, write_tagged_image

import l2r
from l2r.imaging.colour import linear_to_srgb, srgb_to_linear
from l2r.io.photo import Photo, read_edited_photo, read_mask, read_photo
from l2r.scene.environment import read_environment

ADOBE_RGB_TO_REC709 = np.array([[1.3984, -0.3984, 0], [0, 1, 0], [0, -0.0429, 1.0429]])
PROPHOTO_TO_REC709 = np.array([[2.0341, -0.7274, -0.3067], [-0.2288, 1.2317, -0.0029], [-0.0086, -0.1533, 1.1619]])
ACESCG_TO_REC709 = np.array([[1.7051, -0.6218, -0.0833], [-0.1303, 1.1408, -0.0105], [-0.024, -0.129, 1.153]])
PROPHOTO_PRIMARIES, D50_WHITE = (0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001), (0.3457, 0.3585)
PROPHOTO_PROFILE = imagecodecs.cms_profile("rgb", primaries=PROPHOTO_PRIMARIES, whitepoint=D50_WHITE, gamma=1.8)
LINEAR_PROPHOTO_PROFILE = imagecodecs.cms_profile("rgb", primaries=PROPHOTO_PRIMARIES, whitepoint=D50_WHITE, gamma=1)
REC709_TO_XYZ_D50 = np.array([[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]])
STRAIGHT_ALPHA = "oiio:UnassociatedAlpha", 1
PQ_REFERENCE_WHITE, HLG_REFERENCE_WHITE = 0.58069, 0.75
# Decodes argv[1] to the raw file argv[2] as `read_photo` does, without the time that importing PyTorch takes.
DECODING_SCRIPT = """
import sys, OpenImageIO
from l2r.io.colour_tags import ColourTags
reader = OpenImageIO.ImageInput.open(sys.argv[1])
ColourTags.from_spec(reader.spec()).decode_colours(reader.read_image("float"), "").tofile(sys.argv[2])
"""


@pytest.fixture
def encoded():
    """Random 16-bit levels in 0..1, and the three primaries."""
    levels = np.random.default_rng(0).integers(0, 65536, (6, 8, 3)) / 65535
    levels[0, :3] = np.eye(3)
    return levels


def insert_png_chunk(path, chunk_type, content, offset=33):
    """Insert a chunk at the byte `offset`, by default after the header."""
    chunk = struct.pack(">I", len(content)) + chunk_type + content + struct.pack(">I", zlib.crc32(chunk_type + content))
    data = path.read_bytes()
    path.write_bytes(data[:offset] + chunk + data[offset:])


def build_profile(colour_space, tags):
    """Return an ICC version 2 input profile with the XYZ connection space and `tags`, a mapping from signatures."""
    offset, table = 132 + 12 * len(tags), b""
    for signature, content in tags.items():
        table += struct.pack(">4sII", signature, offset, len(content))
        offset += len(content)
    header = struct.pack(">I4xB3x4s4s4s12x4s", offset, 2, b"scnr", colour_space, b"XYZ ", b"acsp").ljust(128, b"\0")
    return header + struct.pack(">I", len(tags)) + table + b"".join(tags.values())


def build_lookup_profile(colour_space, corner_colours):
    """Return a profile that interpolates the linear Rec. 709 `corner_colours` [2, ..., 2, 3] of the device's cube."""
    channel_count = corner_colours.ndim - 1
    table = np.rint(corner_colours @ REC709_TO_XYZ_D50.T * 32768).astype(">u2").tobytes()
    matrix, curve = (np.eye(3) * 65536).astype(">i4").tobytes(), struct.pack(">2H", 0, 65535)
    lookup = struct.pack(">4s4x3Bx", b"mft2", channel_count, 3, 2) + matrix + struct.pack(">2H", 2, 2)
    return build_profile(colour_space, {b"A2B0": lookup + curve * channel_count + table + curve * 3})


@pytest.mark.parametrize("name", ["photo.png", "photo.tif", "no_suffix"])
def test_16_bit_photo_keeps_every_level(encoded, name, tmp_path):
    path = write_tagged_image(tmp_path / ("photo.tif" if name == "no_suffix" else name), encoded, "uint16")
    assert np.allclose(read_photo(path.rename(tmp_path / name)).rgb, srgb_to_linear(encoded), atol=1e-6)


@pytest.mark.parametrize(("name", "sample_type"), [("a.png", "uint16"), ("a.tif", "uint16"), ("a.png", "uint8")])
@pytest.mark.parametrize(
    ("profile", "decode_curve", "matrix"),
    [
        pytest.param(P3_PROFILE, srgb_to_linear, P3_TO_REC709, id="p3"),
        pytest.param(imagecodecs.cms_profile("adobergb"), lambda x: x ** (563 / 256), ADOBE_RGB_TO_REC709, id="adobe"),
        pytest.param(PROPHOTO_PROFILE, lambda x: x**1.8, PROPHOTO_TO_REC709, id="prophoto"),
        pytest.param(LINEAR_PROPHOTO_PROFILE, lambda x: x, PROPHOTO_TO_REC709, id="linear"),
    ],
)
def test_icc_profile_is_applied_without_clipping(encoded, name, sample_type, profile, decode_curve, matrix, tmp_path):
    encoded = np.rint(encoded * 255) / 255 if sample_type == "uint8" else encoded
    rgb = read_photo(write_tagged_image(tmp_path / name, encoded, sample_type, profile)).rgb
    assert np.allclose(rgb, decode_curve(encoded) @ matrix.T, atol=5e-4)


@pytest.mark.parametrize("name", ["grey.png", "grey.tif"])
def test_grey_profile_is_applied_at_16_bits(encoded, name, tmp_path):
    profile = imagecodecs.cms_profile("gray", gamma=1.8)
    rgb = read_photo(write_tagged_image(tmp_path / name, encoded[..., :1], "uint16", profile)).rgb
    assert np.allclose(rgb, encoded[..., :1] ** 1.8, atol=1e-4)


def test_srgb_profile_gives_same_pixels_as_no_profile(encoded):
    image = Image.fromarray((encoded * 255).astype(np.uint8))
    expected = read_photo(image).rgb
    image.info["icc_profile"] = imagecodecs.cms_profile("srgb")
    assert np.array_equal(read_photo(image).rgb, expected)


@pytest.mark.parametrize(("interop_index", "matrix"), [("R03", ADOBE_RGB_TO_REC709), ("R98", np.eye(3))])
def test_camera_exif_declares_adobe_rgb(interop_index, matrix, tmp_path):
    exif, interop = Image.Exif(), {ExifTags.Interop.InteropIndex: interop_index}
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, ExifTags.IFD.Interop: interop}
    Image.new("RGB", (8, 8), (0, 255, 0)).save(path := tmp_path / "_DSC0001.JPG", exif=exif, keep_rgb=True, quality=100)
    assert np.allclose(read_photo(path).rgb, matrix[:, 1], atol=1e-3)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_exif_directory_does_not_reject_photo(tmp_path):
    exif, rng = Image.Exif(), np.random.default_rng(0)
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}
    for _ in range(100):
        content = bytearray(exif.tobytes())
        content[rng.integers(16, len(content))] = rng.integers(256)
        Image.new("RGB", (8, 8), "white").save(tmp_path / "a.jpg", exif=bytes(content))
        assert np.allclose(read_photo(tmp_path / "a.jpg").rgb, 1, atol=1e-4)


def test_lookup_table_profile_is_applied_without_clipping(encoded, tmp_path):
    corner_colours = np.moveaxis(np.indices((2, 2, 2)), 0, -1) @ (0.9 * P3_TO_REC709.T + 0.1 * np.eye(3))
    path = write_tagged_image(tmp_path / "a.tif", encoded, "uint16", build_lookup_profile(b"RGB ", corner_colours))
    assert np.allclose(read_photo(path).rgb, encoded @ (0.9 * P3_TO_REC709.T + 0.1 * np.eye(3)), atol=0.01)


def test_cmyk_profile_applies_to_file_but_not_to_edited_rgb(tmp_path):
    corner_colours = np.zeros((2, 2, 2, 2, 3))
    corner_colours[0, 0, 0, 0], corner_colours[1, 0, 0, 0] = 1, (-0.1, 0.4, 0.8)  # paper and cyan
    profile = build_lookup_profile(b"CMYK", corner_colours)
    Image.new("CMYK", (4, 2), (255, 0, 0, 0)).save(path := tmp_path / "cyan.tif", icc_profile=profile)
    assert np.allclose(read_photo(path).rgb, (-0.1, 0.4, 0.8), atol=2e-3)
    assert np.allclose(read_edited_photo(np.full((2, 4, 4), 255, np.uint8), path, "").rgb, 1)


@pytest.mark.parametrize("byte_count", [10, 140, 400])
def test_damaged_profile_error_names_file(byte_count, tmp_path):
    Image.new("RGB", (4, 4)).save(path := tmp_path / "photo.jpg", icc_profile=P3_PROFILE[:byte_count])
    with pytest.raises(l2r.Error, match=r"colour profile of .*photo\.jpg"):
        read_photo(path)


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize("sample_type", ["half", "float"])
def test_float_tiff_is_linear(encoded, sample_type, channel_count, tmp_path):
    linear = 4 * encoded[..., :channel_count]
    path = write_tagged_image(tmp_path / "a.tif", linear, sample_type, attributes=[("tiff:half", 1)])
    assert np.allclose(read_photo(path).rgb, linear, rtol=1e-3)


def test_float_tiff_keeps_highlights_under_profile(encoded, tmp_path):
    path = write_tagged_image(tmp_path / "a.tif", 4 * encoded, "float", LINEAR_PROPHOTO_PROFILE)
    assert np.allclose(read_photo(path).rgb, 4 * encoded @ PROPHOTO_TO_REC709.T, atol=2e-3)


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize(("name", "is_premultiplied"), [("a.png", False), ("a.tif", False), ("a.tif", True)])
def test_16_bit_alpha_gives_straight_colour(encoded, name, is_premultiplied, channel_count, tmp_path):
    colours, alpha = encoded[..., :channel_count], np.linspace(0.2, 1, 48).reshape(6, 8, 1)
    pixels = np.dstack([colours * alpha if is_premultiplied else colours, alpha])
    path = write_tagged_image(tmp_path / name, pixels, "uint16", None, [] if is_premultiplied else [STRAIGHT_ALPHA])
    photo = read_photo(path)
    assert np.allclose(photo.alpha, alpha[..., 0], atol=1e-5)
    assert np.allclose(photo.rgb, srgb_to_linear(colours), atol=2e-4)


@pytest.mark.parametrize(("name", "sample_type"), [("a.png", "uint16"), ("a.tif", "uint16"), ("a.tif", "float")])
def test_high_depth_photo_and_mask_are_upright(encoded, name, sample_type, tmp_path):
    path = write_tagged_image(tmp_path / name, np.rot90(encoded), sample_type, attributes=[("Orientation", 6)])
    assert np.allclose(read_photo(path).rgb, encoded if sample_type == "float" else srgb_to_linear(encoded), atol=1e-6)
    assert np.allclose(read_mask(path, 6, 8), encoded[..., 1], atol=1e-6)


def test_16_bit_png_takes_orientation_that_follows_pixels(encoded, tmp_path):
    exif, path = Image.Exif(), tmp_path / "a.png"
    exif[ExifTags.Base.Orientation] = 6
    path.write_bytes(imagecodecs.png_encode(np.rint(np.rot90(encoded) * 65535).astype(np.uint16, order="C")))
    insert_png_chunk(path, b"eXIf", exif.tobytes().removeprefix(b"Exif\0\0"), offset=-12)
    assert np.allclose(read_photo(path).rgb, srgb_to_linear(encoded), atol=1e-6)


@pytest.mark.parametrize("sample_type", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    ("chunks", "decode_colours"),
    [
        ({b"cICP": bytes([12, 13, 0, 1]), b"sRGB": b"\0"}, lambda x: srgb_to_linear(x) @ P3_TO_REC709.T),
        ({b"gAMA": struct.pack(">I", 100000)}, lambda x: x),
        ({b"gAMA": struct.pack(">I", 55556)}, lambda x: x**1.8),
        ({b"gAMA": struct.pack(">I", 45455)}, srgb_to_linear),
        ({b"gAMA": struct.pack(">I", 100000), b"sRGB": b"\0"}, srgb_to_linear),
        (
            {b"cHRM": struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)},
            lambda x: srgb_to_linear(x) @ P3_TO_REC709.T,
        ),
    ],
)
def test_png_colour_chunks_are_applied(encoded, sample_type, chunks, decode_colours, tmp_path):
    max_level, path = np.iinfo(sample_type).max, tmp_path / "a.png"
    levels = np.rint(encoded * max_level).astype(sample_type)
    path.write_bytes(imagecodecs.png_encode(levels))
    for chunk_type, content in chunks.items():
        insert_png_chunk(path, chunk_type, content)
    assert np.allclose(read_photo(path).rgb, decode_colours(levels / max_level), atol=2e-4)


def write_heic(path, colours, bit_depth, **options):
    """Write the 16 x 16 pixel `colours` losslessly, as RGB."""
    levels = np.rint(np.broadcast_to(colours, (16, 16, 3)) * (2**bit_depth - 1))
    mode, data = ("RGB", levels.astype(np.uint8)) if bit_depth == 8 else ("RGB;16", levels.astype(np.uint16) << 6)
    heif_file = pillow_heif.from_bytes(mode, (16, 16), data.tobytes())
    heif_file.save(path, quality=-1, chroma=444, matrix_coefficients=0, enc_params={"preset": "ultrafast"}, **options)
    return path


@pytest.mark.parametrize(
    ("bit_depth", "primaries", "transfer", "colour", "expected"),
    [
        (8, 12, 13, (1, 0, 0), P3_TO_REC709[:, 0]),
        (10, 9, 14, (0, 1, 0), REC2020_TO_REC709[:, 1]),
        (10, 9, 16, (PQ_REFERENCE_WHITE, 0, 0), REC2020_TO_REC709[:, 0]),
        (10, 9, 18, HLG_REFERENCE_WHITE, 1),
    ],
)
def test_heic_nclx_is_applied(bit_depth, primaries, transfer, colour, expected, tmp_path):
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer}
    assert np.allclose(read_photo(write_heic(tmp_path / "a.heic", colour, bit_depth, **codes)).rgb, expected, atol=2e-3)


def test_10_bit_heic_keeps_every_level_under_profile(tmp_path):
    encoded = np.random.default_rng(0).integers(0, 1024, (16, 16, 3)) / 1023
    rgb = read_photo(write_heic(tmp_path / "a.heic", encoded, 10, icc_profile=P3_PROFILE)).rgb
    assert np.allclose(rgb, srgb_to_linear(encoded) @ P3_TO_REC709.T, atol=2e-4)


@pytest.mark.parametrize(("transfer", "signal"), [(16, PQ_REFERENCE_WHITE), (18, HLG_REFERENCE_WHITE)])
def test_hdr_profile_maps_reference_white_to_one(transfer, signal, tmp_path):
    profile = build_profile(b"RGB ", {b"cicp": b"cicp" + bytes([0, 0, 0, 0, 9, transfer, 0, 1])})
    assert np.allclose(read_photo(write_heic(tmp_path / "a.heic", signal, 10, icc_profile=profile)).rgb, 1, atol=2e-3)


@pytest.mark.parametrize(
    ("interop_id", "decode_colours"),
    [
        ("lin_ap1_scene", lambda x: x @ ACESCG_TO_REC709.T),
        ("lin_rec2020_scene", lambda x: x @ REC2020_TO_REC709.T),
        ("lin_p3d65_display", lambda x: x @ P3_TO_REC709.T),
        ("srgb_p3d65_scene", lambda x: srgb_to_linear(x) @ P3_TO_REC709.T),
        *((interop_id, lambda x: x) for interop_id in ("lin_rec709_scene", "data", "unknown", "scene_linear")),
    ],
)
def test_exr_interop_id_is_applied(encoded, interop_id, decode_colours, tmp_path):
    path = write_tagged_image(tmp_path / "a.exr", encoded, "float", attributes=[("colorInteropID", interop_id)])
    assert np.allclose(read_photo(path).rgb, decode_colours(encoded), atol=2e-4)


@pytest.mark.parametrize(
    ("name", "sample_type", "tags", "matrix"),
    [
        ("sky.exr", "float", {"attributes": [("colorInteropID", "lin_ap1_scene")]}, ACESCG_TO_REC709),
        ("sky.tif", "float", {"profile": LINEAR_PROPHOTO_PROFILE}, PROPHOTO_TO_REC709),
        ("sky.png", "uint16", {"profile": P3_PROFILE}, P3_TO_REC709),
    ],
)
def test_environment_tags_are_applied_unless_ignored(name, sample_type, tags, matrix, tmp_path):
    linear = np.broadcast_to([0.5, 0.3, 0.2], (4, 8, 3))
    stored = linear if sample_type == "float" else linear_to_srgb(linear)
    path = write_tagged_image(tmp_path / name, stored, sample_type, **tags)
    assert np.allclose(l2r.Light.from_hdri(path).radiance, matrix @ linear[0, 0], atol=5e-4)
    assert np.allclose(read_environment(path, name, as_rec709=True).radiance, linear[0, 0], atol=1e-4)


@pytest.mark.parametrize(
    ("sample_type", "profile", "gain"), [("uint16", PROPHOTO_PROFILE, 1), ("float", None, 2)], ids=["profile", "linear"]
)
def test_edited_high_depth_photo_keeps_its_colour_space(encoded, sample_type, profile, gain, tmp_path):
    path = write_tagged_image(tmp_path / "a.tif", gain * encoded, sample_type, profile)
    edited = read_edited_photo(srgb_to_linear(gain * encoded), path, "", decoded_as_srgb=True)
    assert np.allclose(edited.rgb, read_photo(path).rgb, atol=1e-5)


def test_linear_pixels_keep_negative_components_only_of_real_colours():
    pixels = np.array([[[1.2, -0.04, -0.02], [0.1, -1, 0], [np.nan, np.inf, -np.inf]]])
    assert np.allclose(Photo.from_linear(pixels).rgb, [[1.2, -0.04, -0.02], [0.1, 0, 0], [0, 1, 0]])


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_truncated_16_bit_photo_error_names_file(name, tmp_path):
    path = write_tagged_image(tmp_path / name, np.random.default_rng(0).random((32, 32, 3)), "uint16")
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(l2r.Error, match=name):
        read_photo(path)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode file names")
@pytest.mark.parametrize("suffix", [".png", ".exr"])
def test_photo_name_need_not_be_utf8(encoded, suffix, tmp_path):
    path = write_tagged_image(tmp_path / f"a{suffix}", encoded, "uint16")
    expected = read_photo(path).rgb
    assert np.array_equal(read_photo(path.rename(tmp_path / os.fsdecode(b"\xe9" + suffix.encode()))).rgb, expected)


def test_decoding_ignores_ocio_environment(encoded, tmp_path):
    path = write_tagged_image(tmp_path / "a.exr", encoded, "float", attributes=[("colorInteropID", "lin_ap1_scene")])
    variables = {"OCIO": str(tmp_path / "missing.ocio"), "OCIO_INACTIVE_COLORSPACES": "ACEScg"}
    process = subprocess.run(
        [sys.executable, "-c", DECODING_SCRIPT, path, tmp_path / "rgb"], env=os.environ | variables, capture_output=True
    )
    assert (process.returncode, process.stderr) == (0, b"")
    assert np.array_equal(np.fromfile(tmp_path / "rgb", np.float32), read_photo(path).rgb.ravel())
