import numpy as np
import pytest

from l2r.imaging.colour import linear_to_srgb_bytes, srgb_to_linear


def test_srgb_to_linear_matches_standard_values():
    levels, expected = np.array([0, 10, 128, 188, 255], np.uint8), [0, 0.0030353, 0.2158605, 0.5028865, 1]
    for srgb in (levels, levels.astype(np.uint16) * 257, levels / 255):
        assert srgb_to_linear(srgb) == pytest.approx(expected, abs=1e-6)


def test_every_srgb_byte_survives_round_trip():
    levels = np.arange(256, dtype=np.uint8)
    assert np.array_equal(linear_to_srgb_bytes(srgb_to_linear(levels)), levels)
