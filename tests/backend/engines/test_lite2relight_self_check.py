"""The self-check, on an analytic model with known conventions and faults."""

import pytest
import torch
from lite2relight_models import CPU, EllipsoidModel

from l2r.core.types import ignore_progress
from l2r.engines.lite2relight.light_map import MapOrientation
from l2r.engines.lite2relight.self_check import run_self_check


@pytest.mark.parametrize(
    "orientation", [(False, 0, False), (True, 0, False), (False, 180, False), (True, 90, False), (False, -54, True)]
)
def test_self_check_recovers_map_orientation(orientation):
    result = run_self_check(EllipsoidModel(*orientation), CPU, ignore_progress)
    assert result.passed
    assert result.precision_agrees
    assert result.orientation == MapOrientation(*orientation)


def test_self_check_rejects_inaccurate_reduced_precision():
    model = EllipsoidModel(rounding_error=0.02)
    result = run_self_check(model, CPU, ignore_progress)
    assert result.passed
    assert result.precision_error == pytest.approx(0.02, abs=1e-4)
    assert not result.precision_agrees
    assert model.precision == torch.float32


@pytest.mark.parametrize(("fault", "reconstructs"), [({"block_size": 256}, False), ({"ignores_light": True}, True)])
def test_self_check_fails_faulty_model(fault, reconstructs):
    result = run_self_check(EllipsoidModel(**fault), CPU, ignore_progress)
    assert not result.passed
    assert (result.psnr_decibels > 40) == reconstructs
