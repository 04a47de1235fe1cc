"""The corrected matte alone, at a reduced resolution, which is much faster to compute than a lift."""

from typing import NamedTuple

import numpy as np

from ..core.devices import resolve_device
from ..core.types import Array, ProgressCallback
from ..imaging.colour import linear_to_srgb_bytes
from ..perception.corrector import MatteCorrector
from ..perception.cutout import find_group, find_matte
from ..perception.matting.finishing import adjust_edge
from ..protocol import Message, Payload
from .requests import decode_paint, decode_photo, decode_selection

_PREVIEW_SIZE = 896  # pixels; estimating the alpha of a large object takes most of a request's time
_EMBEDDING_PROGRESS = 0.5


class _Entry(NamedTuple):
    key: str
    corrector: MatteCorrector
    pixels: Array  # the reduced photo in 8-bit sRGB, in its own orientation
    quarter_turns: int  # from that orientation to the corrector's
    scale: float  # preview pixels per photo pixel


class MattePreviewer:
    """Handles `matte` requests, and keeps the last person's embeddings and edits between them."""

    def __init__(self) -> None:
        self._entry: _Entry | None = None

    def render_matte(self, request: Message, progress: ProgressCallback) -> Payload:
        """Return the photo with the matte as its alpha, or `known` false if the request lacks a photo that is new."""
        if self._entry is None or self._entry.key != request.fields["key"]:
            if not {"file", "pixels"} & request.arrays.keys():
                return {"known": False}, {}
            self._entry = None  # frees its memory first
            self._entry = _create_entry(request, progress)
        entry, selection, paint = self._entry, decode_selection(request), decode_paint(request)
        upright_paint = None if paint is None else np.rot90(paint, entry.quarter_turns).copy()
        alpha = entry.corrector.correct_alpha(upright_paint, selection.corrections)
        alpha = adjust_edge(alpha, entry.scale * selection.choke, entry.scale * selection.feather)
        alpha_bytes = (np.rot90(alpha, -entry.quarter_turns) * 255 + 0.5).astype(np.uint8)
        return {"known": True}, {"pixels": np.dstack([entry.pixels, alpha_bytes])}


def _create_entry(request: Message, progress: ProgressCallback) -> _Entry:
    photo, device = decode_photo(request), resolve_device(request.fields.get("device"))
    group = find_group(photo, device)
    matte, rgb = find_matte(group, decode_selection(request, photo)), group.photo.limit_size(_PREVIEW_SIZE).rgb
    corrector = MatteCorrector(group, matte.alpha, matte.face, matte.region, rgb, device)
    progress(_EMBEDDING_PROGRESS, "Finding objects")
    corrector.prepare_segmenters()
    pixels = np.rot90(linear_to_srgb_bytes(rgb), -group.quarter_turns)
    return _Entry(request.fields["key"], corrector, pixels, group.quarter_turns, len(rgb) / len(matte.alpha))
