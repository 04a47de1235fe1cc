"""The colour matrices of a client whose linear colour spaces are not Rec. 709."""

import numpy as np
import pytest

from l2r.protocol import Message
from l2r.server.requests import decode_photo
from l2r.server.responses import encode_exr

SWAP_RED_AND_BLUE = [[0, 0, 1], [0, 1, 0], [1, 0, 0]]
PIXELS = np.tile(np.float32([0.5, 0.25, 0.125]), (2, 2, 1))


def decode_exr_photo(content, **fields):
    return decode_photo(Message("lift", 0, {"suffix": ".exr"} | fields, {"file": content})).rgb


def test_output_matrix_converts_colours():
    content = encode_exr(PIXELS, output_matrix=SWAP_RED_AND_BLUE)
    assert decode_exr_photo(content, ignore_colour_tags=True) == pytest.approx(PIXELS[..., ::-1])


def test_photo_tags_take_precedence_over_matrix_unless_ignored():
    content = encode_exr(PIXELS)
    assert decode_exr_photo(content, rec709_matrix=SWAP_RED_AND_BLUE) == pytest.approx(PIXELS)
    converted = decode_exr_photo(content, rec709_matrix=SWAP_RED_AND_BLUE, ignore_colour_tags=True)
    assert converted == pytest.approx(PIXELS[..., ::-1])
