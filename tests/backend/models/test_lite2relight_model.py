"""Properties of the Lite2Relight model that do not need its full size: gradients, devices, memory and precision."""

import ctypes
from unittest import mock

import pytest
import torch
from lite2relight_models import (
    DEVICES,
    SMALL_CONFIG,
    build_random_inputs,
    build_side_camera,
    build_small_model,
    inject_float16_nan,
    requires_cuda,
)
from scipy.spatial.transform import Rotation
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from l2r_models.lite2relight import Lite2Relight
from l2r_models.lite2relight.acceleration import CudaGraphCache
from l2r_models.lite2relight.cameras import build_camera


class MetaOnlyMode(TorchDispatchMode):
    """Fails on any operation that reads or creates a tensor outside the meta device."""

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **(keywords or {}))
        tensors = [leaf for leaf in tree_leaves((arguments, keywords, result)) if torch.is_tensor(leaf)]
        assert all(tensor.is_meta for tensor in tensors), f"{operation} uses a host tensor"
        return result


def test_build_camera_reproduces_authors_sample():
    rotation = Rotation.from_euler("xyz", (-0.00545378, 0.02231621, 0.00343602)).as_matrix()
    camera = build_camera(torch.tensor(rotation), (0.00637731, -0.01260199, 0.09470661))
    assert camera[[3, 7, 11]].tolist() == pytest.approx((-0.058457, -0.004926, 2.699363), abs=1e-5)


def test_gradients_reach_every_network():
    model, (photo, env) = build_small_model(), build_random_inputs()
    relit = model.relight(model.lift(*photo), env)
    sum(view.image.square().mean() for view in model.render_views(relit, [None, build_side_camera()])).backward()
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in model.parameters())
    assert all(any(parameter.grad.any() for parameter in network.parameters()) for network in model.children())


def test_sample_skipping_and_gathering_match_exact_renderer():
    model, (photo, env) = build_small_model(), build_random_inputs()

    def render_images(exact):
        relit = model.configure_inference(exact, torch.float32).relight(model.lift(*photo), env)
        return [view.image for view in model.render_views(relit, [None, build_side_camera()])]

    torch.testing.assert_close(render_images(exact=True), render_images(exact=False), atol=5e-3, rtol=0)


def test_inference_leaves_process_allocator_unchanged(monkeypatch):
    libc, (photo, env) = mock.Mock(), build_random_inputs()
    tensors = build_small_model().to_tensors()
    monkeypatch.setattr(ctypes, "CDLL", lambda *arguments, **keywords: libc)
    model = Lite2Relight.from_tensors(tensors, config=SMALL_CONFIG)
    model.render(model.relight(model.lift(*photo), env))
    libc.mallopt.assert_not_called()


def test_edit_changes_image_only_if_nonzero():
    model, (photo, env) = build_small_model().configure_inference(), build_random_inputs()
    subject = model.lift(*photo)
    unedited, zero_edit, unit_edit = (
        model.render(model.relight(subject, env, edit)).image for edit in (None, torch.zeros(8, 16), torch.ones(8, 16))
    )
    assert torch.equal(unedited, zero_edit)
    assert (unedited - unit_edit).abs().mean() > 0.01


def test_relight_rejects_map_of_wrong_shape():
    model, (photo, env) = build_small_model().configure_inference(), build_random_inputs()
    with pytest.raises(ValueError, match="env must be"):
        model.relight(model.lift(*photo), env[:5])


def test_gpu_steps_stay_on_device_and_are_capturable(monkeypatch):
    """Meta tensors hold no values, so reading one or deriving a shape from one fails, as it would in a CUDA graph."""
    model = Lite2Relight.from_tensors(build_small_model().to_tensors(), "meta", config=SMALL_CONFIG)
    photo, env = build_random_inputs()
    step_names = set()

    def run_on_meta(step, *tensors):
        step_names.add(step.__name__)
        with MetaOnlyMode():
            return step(*tensors)

    monkeypatch.setattr(model, "_run_step", run_on_meta)
    subject = model.lift(*photo)
    relit = model.configure_inference(precision=torch.float16).relight(subject, env, torch.zeros(8, 16))
    views = list(model.render_views(relit, [None, photo[2], *[build_side_camera()] * 4]))
    assert len(views) == 6
    assert all(view.image.is_meta and view.image.shape == (3, 64, 64) for view in views)
    assert step_names == {"_relight_latent", "_render_fixed_view", "_render_free_view", "_upsample_features"}


def test_render_reduces_batch_size_after_out_of_memory():
    model, (photo, env) = build_small_model().configure_inference(exact=True), build_random_inputs()
    relit = model.relight(model.lift(*photo), env)
    expected, max_batch_size = model.render(relit, build_side_camera()).image, 1

    def limit_batch_size(_, arguments):
        if len(arguments[0]) > max_batch_size:
            raise torch.OutOfMemoryError

    model.superresolution.register_forward_pre_hook(limit_batch_size)
    model.frame_batch_size = 4
    views = list(model.render_views(relit, [build_side_camera()] * 3))
    torch.testing.assert_close([view.image for view in views], [expected] * 3)
    max_batch_size = 0
    with pytest.raises(torch.OutOfMemoryError):
        model.render(relit)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("failing_step", ["lift", "relight", "render"])
def test_nan_in_float16_falls_back_to_float32(monkeypatch, caplog, device, failing_step):
    model = build_small_model().to(device).configure_inference(precision=torch.float32)
    photo, env = build_random_inputs()
    expected = model.render(model.relight(model.lift(*photo), env), build_side_camera()).image
    model.configure_inference(precision=torch.float16)
    steps = {
        "lift": lambda _: model.lift(*photo),
        "relight": lambda subject: model.relight(subject, env),
        "render": lambda relit: model.render(relit, build_side_camera()).image,
    }
    result = None
    for name, step in steps.items():
        if name == failing_step:
            assert model.precision == torch.float16
            inject_float16_nan(monkeypatch)
        result = step(result)
    assert model.precision == torch.float32
    assert "continues in float32" in caplog.text
    assert (result - expected).square().mean().sqrt() < 0.005 * expected.abs().max()


@requires_cuda
def test_cuda_graphs_reuse_one_memory_pool():
    def reduce_large_temporary(values):
        return [values.repeat(2**24 // len(values)).sum()]  # 64 MiB

    graph_cache, reserved_bytes = CudaGraphCache(), []
    for length in (1, 2, 4, 8):
        for value in (1.0, 0.5, 0.25):  # eager, captured and replayed
            (total,) = graph_cache.run_step(reduce_large_temporary, torch.full((length,), value, device="cuda"))
            assert float(total) == value * 2**24
        torch.cuda.empty_cache()
        reserved_bytes.append(torch.cuda.memory_reserved())
    assert reserved_bytes[-1] - reserved_bytes[0] < 2**25
