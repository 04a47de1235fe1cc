"""Photos and masks, in the formats in which people save them, decode to the same linear pixels."""

import numpy as np
import OpenImageIO as oiio
import pytest
from PIL import ExifTags, Image, ImageCms
from skimage.color import colorconv, rgb2xyz

import l2r
from l2r.imaging.colour import linear_to_srgb_bytes, srgb_to_linear
from l2r.io.photo import read_edited_photo, read_mask, read_photo

# For each EXIF orientation, the PIL transposition that turns an upright image into the stored one.
INVERSE_TRANSPOSITIONS = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}
P3_CHROMATICITIES = 0.68, 0.32, 0.265, 0.69, 0.15, 0.06, 0.3127, 0.329
REC709_TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])


def decode_with_skimage(image):
    """Return the linear RGB of an sRGB image, computed without l2r."""
    return rgb2xyz(np.asarray(image.convert("RGB"))) @ colorconv.rgb_from_xyz.T


def write_with_oiio(path, pixels, data_type, channel_names=None, tiled=False, chromaticities=None):
    spec = oiio.ImageSpec(pixels.shape[1], pixels.shape[0], pixels.shape[2], data_type)
    if channel_names:
        spec.channelnames, spec.alpha_channel = channel_names, -1
    if tiled:
        spec.tile_width = spec.tile_height = 48
    if chromaticities:
        spec.attribute("chromaticities", "float[8]", chromaticities)
    buffer = oiio.ImageBuf(spec)
    buffer.set_pixels(buffer.roi, np.ascontiguousarray(pixels, np.float32))
    if tiled:
        buffer.set_write_tiles(48, 48)
    assert buffer.write(str(path))


@pytest.fixture
def image(hopper):
    return Image.open(hopper).convert("RGB")


@pytest.fixture(scope="module")
def astronaut_linear(astronaut):
    return decode_with_skimage(Image.open(astronaut))


@pytest.mark.parametrize("orientation", INVERSE_TRANSPOSITIONS)
def test_exif_orientation_applies_to_file_and_edited_pixels(image, orientation, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored_image = image.transpose(INVERSE_TRANSPOSITIONS[orientation])
    stored_image.save(tmp_path / "photo.png", exif=exif)
    upright = read_photo(image).rgb
    assert np.array_equal(read_photo(tmp_path / "photo.png").rgb, upright)
    edited = read_edited_photo(np.asarray(stored_image.convert("RGBA")), tmp_path / "photo.png", "photo")
    assert np.array_equal(edited.rgb, upright)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_linear_edited_pixels_take_same_orientation_as_pillow(orientation, tmp_path):
    stored_pixels, exif = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(stored_pixels).save(path := tmp_path / "photo.png", exif=exif)
    assert np.array_equal(read_edited_photo(srgb_to_linear(stored_pixels), path, "").rgb, read_photo(path).rgb)


@pytest.mark.parametrize("name", ["photo.TIF", "写真 é #1 %d.webp", "photo.heic", "photo.jpeg"])
def test_read_photo_decodes_camera_formats(image, name, tmp_path):
    image.save(tmp_path / name, **({} if "TIF" in name else {"quality": 98}))
    assert np.abs(read_photo(tmp_path / name).rgb - decode_with_skimage(image)).mean() < 0.003


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("16.png", 1e-6),
        ("16.TIFF", 1e-6),
        ("half.exr", 6e-5),
        ("tiled.EXR", 1e-6),
        ("p3.exr", 1e-5),
        ("depth.exr", 1e-6),
        ("é 写 #1 %d.Png", 1e-6),
        ("palette.png", 0.013),
        ("cmyk.jpg", 0.009),
        ("cmyk.tif", 1e-6),
        ("profile.jpg", 0.008),
        ("radiance.HDR", 0.0013),
    ],
)
def test_read_photo_decodes_format_variants(astronaut, astronaut_linear, name, tolerance, tmp_path):
    image, linear, path = Image.open(astronaut).convert("RGB"), astronaut_linear, tmp_path / name
    srgb_profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    writers = {
        "16": lambda: write_with_oiio(path, np.asarray(image) / 255, "uint16"),
        "half": lambda: write_with_oiio(path, linear, "half"),
        "radiance": lambda: write_with_oiio(path, linear, "float"),
        "tiled": lambda: write_with_oiio(path, linear, "float", tiled=True),
        "p3": lambda: write_with_oiio(path, linear @ REC709_TO_P3.T, "float", chromaticities=P3_CHROMATICITIES),
        "depth": lambda: write_with_oiio(path, np.dstack([linear, linear[..., 0]]), "float", ("R", "G", "B", "Z")),
        "palette": lambda: image.quantize().save(path),
        "cmyk": lambda: image.convert("CMYK").save(path),
        "profile": lambda: image.save(path, icc_profile=srgb_profile, quality=95),
    }
    writers.get(path.stem, lambda: image.save(path))()
    photo = read_photo(path)
    assert photo.alpha is None
    assert np.abs(photo.rgb - linear).mean() < tolerance


def test_read_photo_decodes_16_bit_grey_and_grey_arrays(image, tmp_path):
    grey_image = image.convert("L")
    grey, expected = np.asarray(grey_image), decode_with_skimage(grey_image)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "grey16.png")
    for source in (tmp_path / "grey16.png", grey, grey / 255, grey_image):
        assert np.allclose(read_photo(source).rgb, expected, atol=1e-5)


def test_read_photo_applies_embedded_profile(shared):
    path = shared / "formats" / "rgb-to-gbr-test.jpg"
    unmanaged = np.asarray(Image.open(path).convert("RGB")).astype(int)
    managed = linear_to_srgb_bytes(read_photo(path).rgb)
    is_stored_as_red = (unmanaged[..., 0] > 200) & (unmanaged[..., 1:].max(-1) < 60)
    assert is_stored_as_red.any()
    assert managed[is_stored_as_red].mean(0).argmax() != 0


def test_public_sample_files_are_decoded(shared):
    directory = shared / "formats"
    images = {path.name: read_photo(path).rgb for path in directory.iterdir() if path.suffix not in (".md", ".txt")}
    assert all(np.isfinite(rgb).all() and rgb.max() > 0.1 for rgb in images.values())
    expected_radiance = l2r.Light.from_hdri(directory / "Rec709.exr").radiance.mean((0, 1))
    for name in ("Rec709_YC.exr", "XYZ.exr"):
        assert np.abs(images[name] - images["Rec709.exr"]).mean() < 0.03 * images["Rec709.exr"].mean()
        assert np.allclose(l2r.Light.from_hdri(directory / name).radiance.mean((0, 1)), expected_radiance, rtol=0.02)
    upright = images["exif_orientation_1.jpg"]
    for orientation in (2, 3, 6, 8):
        assert np.median(np.abs(images[f"exif_orientation_{orientation}.jpg"] - upright)) < 0.01
    for name in ("Garden.exr", "StageEnvLatLong.exr", "OrientationLatLong.exr"):
        assert l2r.Light.from_hdri(directory / name).radiance.mean() > 0.01


def test_read_mask_uses_alpha_or_grey_level():
    grey = np.zeros((20, 10), np.uint8)
    grey[10:] = 255
    for source in (grey, grey > 0, Image.fromarray(grey), np.dstack([grey * 0] * 3 + [grey])):
        assert read_mask(source, 40, 20)[[5, 35], 5].tolist() == [0, 1]


def test_read_mask_rejects_different_aspect_ratio():
    with pytest.raises(l2r.Error, match="proportions"):
        read_mask(np.zeros((20, 10), np.uint8), 20, 20)


@pytest.mark.parametrize("byte_count", [0, 10, 5000])
def test_truncated_photo_error_names_file(hopper, byte_count, tmp_path):
    (tmp_path / "truncated.jpg").write_bytes(hopper.read_bytes()[:byte_count])
    with pytest.raises(l2r.Error, match=r"truncated\.jpg"):
        read_photo(tmp_path / "truncated.jpg")


def test_oversized_photo_is_rejected_from_header(tmp_path):
    (tmp_path / "oversized.ppm").write_bytes(b"P6 60000 60000 255 ")
    with pytest.raises(l2r.Error, match="megapixels"):
        read_photo(tmp_path / "oversized.ppm")
