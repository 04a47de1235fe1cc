import numpy as np
import pytest

from l2r.imaging.solvers import solve_screened_poisson


def test_screened_poisson_is_linear_between_dirichlet_boundaries():
    data_weight, target = np.zeros((4, 11)), np.zeros((4, 11))
    data_weight[:, [0, -1]], target[:, -1] = np.inf, 1
    assert solve_screened_poisson(target, data_weight)[2] == pytest.approx(np.linspace(0, 1, 11), abs=1e-5)
