"""Decoders from the colour space that a file declares to linear Rec. 709.

Nothing is clipped: a colour outside the Rec. 709 gamut has negative components, and a highlight exceeds 1. Little CMS
evaluates ICC profiles and adapts primaries. OpenColorIO converts named colour spaces, always with its built-in config.
"""

import re
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial

import cv2
import imagecodecs
import numpy as np
import PyOpenColorIO as ocio

from ..core.types import Array
from .colour import srgb_to_linear

# Maps [height, width, 3] of uint8, uint16 or float, whose nominal range is 0..1, to a new float32 array.
ColourDecoder = Callable[[Array], Array]

LINEAR_REC709_ID = "lin_rec709_scene"
REC709_CHROMATICITIES = 0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329  # CIE x and y of red, green, blue and white
_XYZ_CHROMATICITIES = 1, 0, 0, 1, 0, 0, 1 / 3, 1 / 3
_D65_WHITE, _ILLUMINANT_C_WHITE, _DCI_WHITE = (0.3127, 0.329), (0.31, 0.316), (0.314, 0.351)
_P3_PRIMARIES = 0.68, 0.32, 0.265, 0.69, 0.15, 0.06
_SMPTE_170M_PRIMARIES = 0.63, 0.34, 0.31, 0.595, 0.155, 0.07
_CHROMATICITIES_BY_CICP_CODE: Mapping[int, tuple[float, ...]] = {  # ITU-T H.273, table 2
    4: (0.67, 0.33, 0.21, 0.71, 0.14, 0.08, *_ILLUMINANT_C_WHITE),
    5: (0.64, 0.33, 0.29, 0.6, 0.15, 0.06, *_D65_WHITE),
    6: (*_SMPTE_170M_PRIMARIES, *_D65_WHITE),
    7: (*_SMPTE_170M_PRIMARIES, *_D65_WHITE),
    8: (0.681, 0.319, 0.243, 0.692, 0.145, 0.049, *_ILLUMINANT_C_WHITE),
    9: (0.708, 0.292, 0.17, 0.797, 0.131, 0.046, *_D65_WHITE),
    10: _XYZ_CHROMATICITIES,
    11: (*_P3_PRIMARIES, *_DCI_WHITE),
    12: (*_P3_PRIMARIES, *_D65_WHITE),
    22: (0.63, 0.34, 0.295, 0.605, 0.155, 0.077, *_D65_WHITE),
}
_GAMMAS_BY_CICP_CODE: Mapping[int, float] = {4: 2.2, 8: 1.0, 17: 2.6}  # H.273, table 3
_HDR_INTEROP_IDS_BY_CICP_CODE: Mapping[int, str] = {16: "pq_rec2020_display", 18: "hlg_rec2020_display"}

_OCIO_CONFIG_NAME = "studio-config-v5.0.0_aces-v2.1_ocio-v2.6"
_HDR_DISPLAY_GAIN = 100 / 203  # OpenColorIO's unit over the reference white of ITU-R BT.2408 (HLG 75%), in nits
_LINEAR_REC709_PROFILE = imagecodecs.cms_profile("linearrgb")
_CICP_REC2020, _CICP_SRGB_TRANSFER = 9, 13
_ICC_HEADER_BYTES = 128
_ICC_TAG_ENTRY = struct.Struct(">4sII")  # signature, offset and size
_ICC_TAG_PREFIX_BYTES = 8
_IDENTITY_TOLERANCE = 1e-3  # covers the rounding of sRGB's primaries and curve in files
_UNIT_COLOURS = np.eye(3, dtype=np.float32)[None]
_BAND_PIXELS = 1 << 17  # few enough for the temporaries to stay in the CPU cache


def convert_cicp_to_linear(rgb: Array, primaries: int, transfer: int) -> Array:
    """Decode full-range `rgb` [height, width, 3] to linear Rec. 709; see `create_cicp_decoder`."""
    return create_cicp_decoder(primaries, transfer)(rgb)


@lru_cache(maxsize=8)
def create_cicp_decoder(primaries: int, transfer: int) -> ColourDecoder:
    """Return the decoder for the ITU-T H.273 codes `primaries` and `transfer`. Unknown codes count as sRGB's.

    SDR video is decoded with the sRGB curve, as in Blender. PQ and HLG map their reference white to 1.
    """
    chromaticities = _CHROMATICITIES_BY_CICP_CODE.get(primaries, REC709_CHROMATICITIES)
    if transfer not in _HDR_INTEROP_IDS_BY_CICP_CODE:
        return create_rgb_decoder(chromaticities, _GAMMAS_BY_CICP_CODE.get(transfer))
    decode_transfer = _create_ocio_transform(_HDR_INTEROP_IDS_BY_CICP_CODE[transfer], "lin_rec2020_scene")
    return _create_decoder(decode_transfer, _compute_primaries_matrix(chromaticities) * _HDR_DISPLAY_GAIN)


@lru_cache(maxsize=8)
def create_rgb_decoder(chromaticities: tuple[float, ...], gamma: float | None) -> ColourDecoder:
    """Return the decoder for `chromaticities` and a power law, or the sRGB curve if `gamma` is None.

    Degenerate `chromaticities` count as those of Rec. 709.
    """

    def decode_power_law(encoded: Array) -> Array:
        return encoded if gamma == 1 else np.asarray(np.sign(encoded) * np.abs(encoded) ** gamma)

    matrix = _compute_primaries_matrix(chromaticities)
    return (
        _create_srgb_curve_decoder(matrix)
        if gamma is None
        else _create_decoder(_tabulate_curve(decode_power_law), matrix)
    )


@lru_cache(maxsize=8)
def create_interop_decoder(interop_id: str) -> ColourDecoder | None:
    """Return the decoder for a Color Interop Forum ID, such as "lin_ap1_scene", or None if the ID is unknown."""
    config = _load_ocio_config()
    # The config has the linear spaces only as scene-referred ones.
    colour_space = config.findColorSpaceForID(re.sub(r"^(lin_.*)_display$", r"\1_scene", interop_id))
    if colour_space is None or config.hasRole(interop_id):  # a role means another colour space in every config
        return None
    gain = _HDR_DISPLAY_GAIN if colour_space.getEncoding() == "hdr-video" else 1
    return _create_decoder(_create_ocio_transform(colour_space.getName(), LINEAR_REC709_ID), gain * np.eye(3))


@lru_cache(maxsize=8)
def create_icc_decoder(profile: bytes) -> ColourDecoder:
    """Return the decoder for an RGB, grey or CMYK ICC `profile`. That of a CMYK profile takes four channels.

    This function or the decoder raises `imagecodecs.CmsError` if the profile is damaged.
    """
    properties = imagecodecs.cms_info(profile)
    primaries, transfer = _read_icc_cicp_codes(profile)
    if transfer in _HDR_INTEROP_IDS_BY_CICP_CODE:  # the rest of such a profile is a tone mapping to SDR
        return create_cicp_decoder(primaries, transfer)
    if not properties["ismatrixshaper"]:
        return partial(_decode_with_lookup_profile, profile)

    def transform_colours(encoded: Array) -> Array:
        if properties["colorspace"] == "gray":  # each channel is a separate grey level
            grey_levels = encoded.reshape(1, -1)
            return imagecodecs.cms_transform(grey_levels, profile, _LINEAR_REC709_PROFILE)[..., 1].reshape(
                encoded.shape
            )
        return imagecodecs.cms_transform(encoded, profile, _LINEAR_REC709_PROFILE, planar=False)

    # Little CMS is slow on floats, so it is only used to sample the profile's matrix and curves.
    matrix = _normalise_white(transform_colours(_UNIT_COLOURS)[0].T)
    inverse_matrix = np.linalg.pinv(matrix)
    decode_transfer = _tabulate_curve(lambda encoded: cv2.transform(transform_colours(encoded), inverse_matrix))
    grey_ramp = np.dstack([np.arange(256, dtype=np.uint8)] * 3)
    has_srgb_curve = np.allclose(decode_transfer(grey_ramp), srgb_to_linear(grey_ramp), atol=_IDENTITY_TOLERANCE)
    return _create_srgb_curve_decoder(matrix) if has_srgb_curve else _create_decoder(decode_transfer, matrix)


def normalise_samples(samples: Array) -> Array:
    """Return a float32 copy of `samples`, with unsigned integers divided by their type's maximum."""
    normalised = samples.astype(np.float32, order="C")
    if samples.dtype.kind == "u":
        normalised /= np.iinfo(samples.dtype).max
    return normalised


def _create_decoder(decode_transfer: Callable[[Array], Array], matrix: Array) -> ColourDecoder:
    """Return a decoder that applies `decode_transfer` and then `matrix` [3, 3], to one band of rows at a time."""
    is_identity = _is_identity(matrix)

    def decode_pixels(pixels: Array) -> Array:
        height, width = pixels.shape[:2]
        linear = np.empty((height, width, 3), np.float32)
        band_height = max(_BAND_PIXELS // width, 1)
        for top in range(0, height, band_height):
            band = decode_transfer(pixels[top : top + band_height])
            linear[top : top + band_height] = band if is_identity else cv2.transform(band, matrix)
        return linear

    return decode_pixels


def _create_srgb_curve_decoder(matrix: Array) -> ColourDecoder:
    return srgb_to_linear if _is_identity(matrix) else _create_decoder(_tabulate_curve(srgb_to_linear), matrix)


def _is_identity(matrix: Array) -> bool:
    return np.allclose(matrix, np.eye(3), atol=_IDENTITY_TOLERANCE)


def _tabulate_curve(curve: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Extend `curve`, which maps each channel of floats [height, width, 3] separately, to integers through tables."""

    @cache
    def compute_table(max_level: int) -> Array:
        levels = np.arange(max_level + 1) / max_level
        return curve(np.dstack([levels] * 3)).astype(np.float32)

    def decode_transfer(encoded: Array) -> Array:
        if encoded.dtype.kind == "u":
            return cv2.LUT(encoded, compute_table(np.iinfo(encoded.dtype).max))
        return curve(normalise_samples(encoded))

    return decode_transfer


def _compute_primaries_matrix(chromaticities: Sequence[float]) -> Array:
    """Return the matrix [3, 3] from linear RGB with `chromaticities` to Rec. 709, or the identity if degenerate."""
    if np.allclose(chromaticities, _XYZ_CHROMATICITIES, atol=_IDENTITY_TOLERANCE):  # has no white point to adapt
        return np.asarray(_create_ocio_transform("lin_ciexyzd65_scene", LINEAR_REC709_ID)(_UNIT_COLOURS)[0].T)
    try:
        profile = imagecodecs.cms_profile("rgb", primaries=chromaticities[:6], whitepoint=chromaticities[6:], gamma=1)
    except imagecodecs.CmsError:
        return np.eye(3)
    return _normalise_white(imagecodecs.cms_transform(_UNIT_COLOURS, profile, _LINEAR_REC709_PROFILE)[0].T)


def _normalise_white(matrix: Array) -> Array:
    """Scale the rows of `matrix` [3, 3] so that greys stay exactly grey. Return the identity if it is degenerate."""
    white = matrix.sum(1, keepdims=True)
    return np.asarray(matrix / white) if (white > 0).all() else np.eye(3)


def _decode_with_lookup_profile(profile: bytes, pixels: Array) -> Array:
    """Decode through 16-bit Rec. 2020, because Little CMS optimises a profile's lookup tables only for integers."""
    chromaticities = _CHROMATICITIES_BY_CICP_CODE[_CICP_REC2020]
    rec2020_profile = imagecodecs.cms_profile(
        "rgb", primaries=chromaticities[:6], whitepoint=chromaticities[6:], transferfunction="srgb"
    )
    rec2020 = imagecodecs.cms_transform(pixels, profile, rec2020_profile, planar=False, outdtype=np.uint16)
    return convert_cicp_to_linear(rec2020, _CICP_REC2020, _CICP_SRGB_TRANSFER)


def _read_icc_cicp_codes(profile: bytes) -> tuple[int, int]:
    """Return the primaries and transfer codes in the "cicp" tag of a valid `profile`, or zeros if it has none."""
    (tag_count,) = struct.unpack_from(">I", profile, _ICC_HEADER_BYTES)
    tag_table = profile[_ICC_HEADER_BYTES + 4 :][: tag_count * _ICC_TAG_ENTRY.size]
    for signature, offset, _ in _ICC_TAG_ENTRY.iter_unpack(tag_table):
        if signature == b"cicp" and len(codes := profile[offset + _ICC_TAG_PREFIX_BYTES :][:2]) == 2:
            return codes[0], codes[1]
    return 0, 0


@cache
def _load_ocio_config() -> ocio.Config:
    return ocio.Config.CreateFromBuiltinConfig(_OCIO_CONFIG_NAME)


def _create_ocio_transform(source_name: str, target_name: str) -> Callable[[Array], Array]:
    """Return a function that converts [height, width, 3] between two colour spaces of the built-in config."""
    processor = _load_ocio_config().getProcessor(source_name, target_name).getDefaultCPUProcessor()

    def transform_pixels(pixels: Array) -> Array:
        converted = normalise_samples(pixels)
        processor.applyRGB(converted)
        return converted

    return transform_pixels
