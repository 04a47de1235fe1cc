"""Rotation of OT3's light codes."""

import pytest
import torch

from l2r.light_estimation.ot3.weights import load_default_network
from l2r_models.ot3.model import OT3


@pytest.mark.parametrize(
    ("degrees", "expected_weights"),
    [
        (-90, [1, 0, 0, 0]),
        (0, [0, 1, 0, 0]),
        (45, [0, 0.5, 0.5, 0]),
        (90, [0, 0, 1, 0]),
        (180, [0, 0, 0, 1]),
        (-180, [0, 0, 0, 1]),
        (247.5, [0.75, 0, 0, 0.25]),
    ],
)
def test_interpolate_code_is_linear_and_periodic(degrees, expected_weights):
    one_hot_cycle = torch.eye(4)[None]
    assert OT3.interpolate_code(one_hot_cycle, degrees)[0].tolist() == pytest.approx(expected_weights)


def test_code_cycle_passes_through_decoded_codes():
    network, latents = load_default_network(torch.device("cpu")), torch.randn(4, 8, generator=torch.manual_seed(0))
    code_cycle, codes = network.decode_code_cycle(latents), network.decode_codes(latents)
    for index, degrees in enumerate((-90, 0, 90)):
        assert torch.allclose(network.interpolate_code(code_cycle, degrees), codes[:, index])
