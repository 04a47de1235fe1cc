"""The colour, orientation and pixel aspect ratio of decoded movie frames."""

from fractions import Fraction

import av
import numpy as np
import pytest
from synthetic_footage import write_movie

from l2r.core.errors import InputError
from l2r.imaging.colour import srgb_to_linear
from l2r.io.clips import open_clip

SKIN_RGB = np.array([0.5, 0.22, 0.1])  # linear Rec. 709
BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)  # the luma weights of red and blue
REC709_TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
REC709_TO_REC2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])  # BT.2087
REFERENCE_WHITE_NITS = 203


def encode_srgb(linear):
    return 1.055 * linear ** (1 / 2.4) - 0.055


def encode_pq(linear):
    power = (linear * REFERENCE_WHITE_NITS / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def encode_hlg(linear):
    """Apply BT.2100's inverse OOTF for a 1000 nit display, and its OETF."""
    display = linear * REFERENCE_WHITE_NITS / 1000
    scene = display * (display @ (0.2627, 0.678, 0.0593)) ** (-0.2 / 1.2)
    logarithmic = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithmic)


def create_yuv_frame(rgb, luma_weights, pixel_format, is_full_range, size):
    """Return a uniform frame of the encoded colour `rgb`, quantised as in ITU-T H.273."""
    red_weight, blue_weight = luma_weights
    luma = rgb @ (red_weight, 1 - red_weight - blue_weight, blue_weight)
    chroma = np.array([(rgb[2] - luma) / (1 - blue_weight), (rgb[0] - luma) / (1 - red_weight)]) / 2
    frame = av.VideoFrame(*size, pixel_format)
    level_count = 2 ** frame.format.components[0].bits
    if is_full_range:
        levels = luma * (level_count - 1), *(chroma * (level_count - 1) + level_count / 2)
    else:
        levels = np.array([16 + 219 * luma, *(128 + 224 * chroma)]) * level_count / 256
    for plane, level in zip(frame.planes, [*levels, level_count / 4], strict=False):  # alpha is 0.25
        np.frombuffer(plane, np.uint8 if level_count == 256 else np.uint16)[:] = round(level)
    return frame


def read_first_frame(path):
    clip = open_clip(path)
    (preview,) = clip.read_previews()
    return preview, clip.read_frame(0)


SRGB_SKIN, REC2020_SKIN = encode_srgb(SKIN_RGB), REC709_TO_REC2020 @ SKIN_RGB
COLOUR_CASES = {  # the encoded colour, its matrix, the codec, the pixel format, and the tags in H.273's order
    "untagged SD": (SRGB_SKIN, BT601, "libx264", "yuv420p", (2, 2, 2, 0)),
    "untagged HD": (SRGB_SKIN, BT709, "libx264", "yuv420p", (2, 2, 2, 0)),
    "BT.601 HD": (SRGB_SKIN, BT601, "libx264", "yuv420p", (1, 1, 6, 0)),
    "full range": (SRGB_SKIN, BT709, "libx264", "yuv420p", (1, 1, 1, 1)),
    "full range 10-bit": (SRGB_SKIN, BT709, "libx264", "yuv420p10le", (1, 1, 1, 1)),
    "Display P3": (encode_srgb(REC709_TO_P3 @ SKIN_RGB), BT709, "libx264", "yuv420p", (12, 13, 1, 1)),
    "BT.2020": (encode_srgb(REC2020_SKIN), BT2020, "libx264", "yuv420p10le", (9, 14, 9, 0)),
    "HLG": (encode_hlg(REC2020_SKIN), BT2020, "libx265", "yuv420p10le", (9, 18, 9, 0)),
    "PQ": (encode_pq(REC2020_SKIN), BT2020, "libx264", "yuv420p10le", (9, 16, 9, 0)),
    "ProRes HLG": (encode_hlg(REC2020_SKIN), BT2020, "prores_ks", "yuv422p10le", (9, 18, 9, 0)),
    "ProRes alpha": (SRGB_SKIN, BT709, "prores_ks", "yuva444p10le", (1, 1, 1, 0)),
}


@pytest.mark.parametrize("case", COLOUR_CASES)
def test_movie_colour_follows_tags(case, tmp_path):
    encoded_rgb, luma_weights, codec, pixel_format, (primaries, transfer, matrix, is_full_range) = COLOUR_CASES[case]
    size = (1280, 32) if "HD" in case else (64, 64)
    frame = create_yuv_frame(encoded_rgb, luma_weights, pixel_format, is_full_range, size)
    tags = {"color_primaries": primaries, "color_trc": transfer, "colorspace": matrix, "color_range": 1 + is_full_range}
    for name, value in tags.items():
        setattr(frame, name, value)
    preview, photo = read_first_frame(write_movie(tmp_path / "a.mov", [frame], codec, pixel_format, **tags))
    quantisation_levels = 2 if pixel_format == "yuv420p" else 0.75  # of 255, from rounding luma, chroma and RGB
    assert encode_srgb(photo.rgb.mean((0, 1))) * 255 == pytest.approx(SRGB_SKIN * 255, abs=quantisation_levels)
    assert preview.mean((0, 1)) == pytest.approx(SRGB_SKIN * 255, abs=3)
    if "alpha" in case:
        assert photo.alpha == pytest.approx(0.25, abs=0.002)
    else:
        assert photo.alpha is None


def test_pq_highlight_is_not_clipped(tmp_path):
    frame = create_yuv_frame(encode_pq(np.full(3, 4.0)), BT2020, "yuv420p10le", False, (64, 64))
    path = write_movie(tmp_path / "a.mp4", [frame], pixel_format="yuv420p10le", color_primaries=9, color_trc=16)
    assert read_first_frame(path)[1].rgb == pytest.approx(4, rel=0.007)


def test_unsupported_matrix_is_reported(tmp_path):
    frame = create_yuv_frame(SRGB_SKIN, BT2020, "yuv420p10le", False, (64, 64))
    with pytest.raises(InputError, match="matrix coefficients 14"):
        read_first_frame(write_movie(tmp_path / "a.mp4", [frame], pixel_format="yuv420p10le", colorspace=14))


@pytest.mark.parametrize("flips", [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("quarter_turns", range(4))
@pytest.mark.parametrize(("pixel_aspect", "repeats"), [(2, (1, 2)), (Fraction(1, 2), (2, 1))])
def test_movie_is_upright_with_square_pixels(pixel_aspect, repeats, quarter_turns, flips, tmp_path):
    stored = np.kron([[30, 90], [150, 210]], np.ones((16, 24))).astype(np.uint8)[..., None].repeat(3, 2)
    options = {"rotation": 90 * quarter_turns, "flips": flips, "sample_aspect_ratio": Fraction(pixel_aspect)}
    preview, photo = read_first_frame(write_movie(tmp_path / "a.mp4", [stored], **options))
    expected = np.rot90(stored.repeat(repeats[0], 0).repeat(repeats[1], 1), quarter_turns)
    expected = expected[:: -1 if flips[1] else 1, :: -1 if flips[0] else 1]
    assert preview.shape == photo.rgb.shape == expected.shape
    assert np.abs(preview.astype(int) - expected).mean() < 3
    assert np.abs(photo.rgb - srgb_to_linear(np.ascontiguousarray(expected))).mean() < 0.01
