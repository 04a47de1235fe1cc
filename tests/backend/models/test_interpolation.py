import numpy as np
import pytest
import torch

from l2r_models.interpolation import smoothstep

INPUTS = [1.0, 2.0, 3.0, 4.0, 6.0, 9.0]


@pytest.mark.parametrize(
    ("edges", "expected"), [((2, 6), [0, 0, 5 / 32, 0.5, 1, 1]), ((6, 2), [1, 1, 27 / 32, 0.5, 0, 0])]
)
def test_smoothstep_matches_hermite_values_for_every_input_type(edges, expected):
    assert [smoothstep(*edges, x) for x in INPUTS] == expected
    array = smoothstep(*edges, np.array(INPUTS))
    assert array.dtype == np.float32 and array.tolist() == expected
    tensor = smoothstep(*edges, torch.tensor(INPUTS, dtype=torch.float64))
    assert tensor.dtype == torch.float64 and tensor.tolist() == expected
