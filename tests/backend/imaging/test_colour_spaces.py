"""Declared colour spaces decode to the linear Rec. 709 values that the standards give."""

import numpy as np
import pytest
from tagged_images import P3_TO_REC709, REC2020_TO_REC709

from l2r.imaging.colour import srgb_to_linear
from l2r.imaging.colour_spaces import convert_cicp_to_linear

SAMPLE_TYPES = np.uint8, np.uint16, np.float32


def convert_samples(encoded_bytes, sample_type):
    return (encoded_bytes * {np.uint8: 1, np.uint16: 257.0, np.float32: 1 / 255}[sample_type]).astype(sample_type)


@pytest.fixture
def encoded_bytes():
    return np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)


@pytest.mark.parametrize("sample_type", SAMPLE_TYPES)
@pytest.mark.parametrize(
    ("primaries", "transfer", "matrix"),
    [(1, 1, np.eye(3)), (2, 2, np.eye(3)), (200, 200, np.eye(3)), (12, 13, P3_TO_REC709), (9, 14, REC2020_TO_REC709)],
)
def test_sdr_codes_use_srgb_curve_and_declared_primaries(encoded_bytes, sample_type, primaries, transfer, matrix):
    linear = convert_cicp_to_linear(convert_samples(encoded_bytes, sample_type), primaries, transfer)
    assert linear.dtype == np.float32
    assert np.allclose(linear, srgb_to_linear(encoded_bytes) @ matrix.T, atol=2e-4)


@pytest.mark.parametrize(
    ("transfer", "signal", "nits"), [(16, 0.58069, 203), (16, 0.75183, 1000), (18, 0.75, 203), (18, 1, 1000)]
)
def test_hdr_reference_white_decodes_to_one(transfer, signal, nits):
    assert np.allclose(convert_cicp_to_linear(np.full((1, 1, 3), signal), 9, transfer), nits / 203, rtol=1e-3)


def test_hlg_system_gamma_applies_to_luminance():
    signal = np.array([[[0.5, 0.3, 0.1]]])
    scene_light = signal**2 / 3  # ITU-R BT.2100, table 5
    nits = 1000 * (scene_light @ [0.2627, 0.678, 0.0593]) ** 0.2 * scene_light
    assert np.allclose(convert_cicp_to_linear(signal, 9, 18), nits / 203 @ REC2020_TO_REC709.T, atol=2e-4)
