"""The colour metadata of an image file, and the order of precedence among its kinds."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import imagecodecs
import OpenImageIO as oiio
from PIL import ExifTags, Image

from ..core.errors import InputError
from ..core.types import Array
from ..imaging.colour_spaces import (
    LINEAR_REC709_ID,
    REC709_CHROMATICITIES,
    create_cicp_decoder,
    create_icc_decoder,
    create_interop_decoder,
    create_rgb_decoder,
)

_ICC_COLOUR_SPACE_BYTES = slice(16, 20)
_CICP_UNSPECIFIED = 2
_EXIF_UNCALIBRATED, _DCF_ADOBE_RGB_INDEX = 0xFFFF, "R03"
_SRGB_APPROXIMATE_GAMMA, _GAMMA_TOLERANCE = 2.2, 0.01


@dataclass(frozen=True)
class ColourTags:
    """What a file declares about its colours, in descending precedence. Without tags, it is sRGB or linear Rec. 709."""

    interop_id: str | None = None  # an EXR's colorInteropID, if it names a known colour space
    cicp_codes: tuple[int, int] | None = None  # primaries and transfer, from a PNG's cICP or a HEIF's nclx
    icc_profile: bytes | None = None
    chromaticities: tuple[float, ...] | None = None  # x and y of red, green, blue and white
    gamma: float | None = None  # the decoding exponent, from a PNG's gAMA
    is_linear: bool = False  # true for floating-point files

    @classmethod
    def from_spec(cls, spec: oiio.ImageSpec) -> "ColourTags":
        """Read the attributes of `spec`, but not "oiio:ColorSpace", which depends on the user's OpenColorIO config."""
        interop_id, cicp, profile = (spec.getattribute(name) for name in ("colorInteropID", "CICP", "ICCProfile"))
        is_known_id = interop_id == LINEAR_REC709_ID or (interop_id and create_interop_decoder(str(interop_id)))
        return cls(
            interop_id=interop_id if is_known_id else None,
            cicp_codes=cicp and cicp[:2],
            icc_profile=None if profile is None else bytes(profile),
            chromaticities=spec.getattribute("chromaticities"),
            is_linear=spec.format.basetype in (oiio.HALF, oiio.FLOAT, oiio.DOUBLE),
        )

    def add_pillow_info(self, info: Mapping[Any, Any]) -> "ColourTags":
        """Return these tags, with those in the `info` of a PIL image."""
        tags = replace(self, icc_profile=info.get("icc_profile") or self.icc_profile)
        if nclx := info.get("nclx_profile"):
            return replace(tags, cicp_codes=(nclx["color_primaries"], nclx["transfer_characteristics"]))
        if "srgb" in info:  # a PNG's sRGB chunk overrides its cHRM and gAMA
            return tags
        if len(white_and_primaries := info.get("chromaticity", ())) == len(REC709_CHROMATICITIES):
            tags = replace(tags, chromaticities=(*white_and_primaries[2:], *white_and_primaries[:2]))
        # Encoders write a gamma of 2.2 for sRGB.
        if info.get("gamma") and abs(1 / info["gamma"] - _SRGB_APPROXIMATE_GAMMA) > _GAMMA_TOLERANCE:
            tags = replace(tags, gamma=1 / info["gamma"])
        return tags

    def add_exif_colour_space(self, exif: Image.Exif) -> "ColourTags":
        """Return these tags with Adobe RGB's profile if they have none and `exif` declares it, as cameras do (DCF)."""
        with suppress(LookupError, TypeError, ValueError):  # a missing or damaged directory must not reject the photo
            if (
                not self.icc_profile
                and exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.ColorSpace] == _EXIF_UNCALIBRATED
                and exif.get_ifd(ExifTags.IFD.Interop)[ExifTags.Interop.InteropIndex] == _DCF_ADOBE_RGB_INDEX
            ):
                return replace(self, icc_profile=imagecodecs.cms_profile("adobergb"))
        return self

    @property
    def is_empty(self) -> bool:
        """Whether the file declares nothing."""
        return self == ColourTags(is_linear=self.is_linear)

    @property
    def is_linear_rec709(self) -> bool:
        """Whether the stored values need no conversion."""
        return self.is_linear and (self.is_empty or self.interop_id == LINEAR_REC709_ID)

    @property
    def has_cmyk_profile(self) -> bool:
        """Whether `icc_profile` describes CMYK pixels."""
        return self._get_profile_colour_space() == b"CMYK"

    def decode_colours(self, colours: Array, display_name: str) -> Array:
        """Convert stored RGB [height, width, 3], or CMYK if `has_cmyk_profile`, to new float32 linear Rec. 709.

        A profile for another colour model than that of `colours` is ignored.
        """
        if self.interop_id and (decoder := create_interop_decoder(self.interop_id)):
            return decoder(colours)
        if self.cicp_codes and set(self.cicp_codes) != {_CICP_UNSPECIFIED}:
            return create_cicp_decoder(*self.cicp_codes)(colours)
        other_colour_spaces = (b"Lab ", b"CMYK") if colours.shape[2] == 3 else ()
        if self.icc_profile and self._get_profile_colour_space() not in other_colour_spaces:
            try:
                return create_icc_decoder(self.icc_profile)(colours)
            except (imagecodecs.CmsError, ValueError) as error:
                raise InputError(
                    f"The colour profile of {display_name} is damaged; export the image again as sRGB."
                ) from error
        gamma = 1 if self.is_linear else self.gamma
        return create_rgb_decoder(self.chromaticities or REC709_CHROMATICITIES, gamma)(colours)

    def _get_profile_colour_space(self) -> bytes:
        return (self.icc_profile or b"")[_ICC_COLOUR_SPACE_BYTES]
