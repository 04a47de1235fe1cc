"""OpenEXR output in bands of rows, so that an image with many channels never has to be in memory as a whole."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import OpenImageIO as oiio
import torch

from ..core.types import Array
from .files import alias_as_utf8

_MAX_HALF_FLOAT = 65504
_BAND_VALUE_COUNT = 1 << 22
_CHUNK_HEIGHT = 16  # rows that ZIP and PXR24 compress together


def write_exr_bands(
    path: Path,
    shape: Sequence[int],
    channel_names: Sequence[str],
    get_band: Callable[[slice], Array],
    compress: bool = True,
    metadata: Mapping[str, str] = {},
) -> None:
    """Write an image of `shape` (height, width). `get_band(rows)` returns [row_count, width, len(channel_names)].

    Depth ("Z") is stored as float, and every other channel as half. Values are clamped to the range of half, and
    compression is lossless. A file with the channel "R" declares linear Rec. 709, and any other non-colour data.
    """
    (height, width), has_depth = shape[:2], "Z" in channel_names
    spec = oiio.ImageSpec(width, height, len(channel_names), "half")
    spec.channelnames = tuple(channel_names)
    if has_depth:
        spec.channelformats = tuple(oiio.TypeDesc("float" if name == "Z" else "half") for name in channel_names)
    # PXR24 is faster than ZIP, but lossless only for half channels.
    spec.attribute("compression", ("zip:1" if has_depth else "pxr24") if compress else "none")
    spec.attribute("DateTime", "1970:01:01 00:00:00")  # makes the file reproducible
    spec.attribute("colorInteropID", "lin_rec709_scene" if "R" in channel_names else "data")
    for name, value in metadata.items():
        spec.attribute(name, value)

    band_height = _CHUNK_HEIGHT * max(_BAND_VALUE_COUNT // (_CHUNK_HEIGHT * width * len(channel_names)), 1)
    writer = oiio.ImageOutput.create("openexr")
    with alias_as_utf8(path) as file_name:
        if not (writer and writer.open(file_name, spec)):
            raise OSError(writer.geterror() if writer else oiio.geterror())
    try:
        for top in range(0, height, band_height):
            rows = slice(top, min(top + band_height, height))
            band = np.clip(get_band(rows), -_MAX_HALF_FLOAT, _MAX_HALF_FLOAT, order="C")
            if not has_depth:
                band = torch.from_numpy(band).half().numpy()  # several times faster than OpenImageIO's conversion
            if not writer.write_scanlines(rows.start, rows.stop, 0, band):
                raise OSError(writer.geterror())
    finally:
        is_closed = writer.close()
    if not is_closed:
        raise OSError(writer.geterror())
    if not _has_last_row(path):  # OpenEXR ignores a failure to flush its last buffer
        raise OSError("the file is incomplete, as on a full disk")


def _has_last_row(path: Path) -> bool:
    with alias_as_utf8(path) as file_name:
        reader = oiio.ImageInput.open(file_name)
    if reader is None:
        oiio.geterror()  # OpenImageIO prints an error that is never retrieved
        return False
    has_last_row = reader.read_scanline(reader.spec().height - 1, 0) is not None
    reader.geterror()
    reader.close()
    return has_last_row
