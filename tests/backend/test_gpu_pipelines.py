"""Every pipeline on a GPU against the CPU: on CUDA where there is one, and always on a simulated MPS device."""

import re
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import torchgen
from light_stage import MINIATURE, write_stage, write_vgg
from lite2relight_models import shorten_self_check
from PIL import Image
from simulated_mps import MPS, simulate_mps
from synthetic_footage import simulate_handheld_frames, write_movie
from temporary_home import temporary_home  # noqa: F401
from torch.nn import functional
from torch.utils.data import default_collate

import l2r
from l2r.engines.lite2relight import store
from l2r.engines.lite2relight.importer import import_weights
from l2r.engines.lite2relight.light_map import MapOrientation
from l2r.engines.lite2relight.trained_weights import load_trained_weights
from l2r.evaluation.metrics import compute_score
from l2r.imaging.tensor_maps import resize_map, sample_map
from l2r.io.photo import read_photo
from l2r.io.result_cache import bypass_cache, load_or_compute
from l2r.perception import caching
from l2r.perception.detection.box import Box
from l2r.perception.group import PhotoGroup
from l2r.stage.dataset import open_stage
from l2r.stage.lights import RandomLights
from l2r.training.crops import find_crops
from l2r.training.delighter.examples import DelighterExamples
from l2r.training.delighter.task import DelighterTask
from l2r.training.ot3 import OT3Examples, OT3Task
from l2r.training.reconstruction import ReconstructionTask, ViewPairExamples, create_untrained_model
from l2r.training.relighter import LightPairExamples, RelighterTask
from l2r.training.vgg import load_perceptual_distance
from l2r_models.delighter.network import Delighter
from l2r_models.ot3.config import SMALL_CONFIG
from l2r_models.ot3.model import OT3
from l2r_models.resampling import pool_average

MAX_MEAN_ERROR = 2e-3  # linear, per channel
requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@cache
def read_operator_declarations():
    text = (Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml").read_text()
    return {entry.partition("(")[0]: entry for entry in re.sub(r"#.*", "", text).split("\n- func: ")[1:]}


def has_mps_kernel(name):
    declaration = read_operator_declarations()[name]
    if re.search(r"\b(MPS|Composite(Ex|Im)plicitAutograd\w*)\b[\w, ]*:", declaration):
        return True
    if delegate := re.search(r"structured_delegate: (\S+)", declaration):
        return has_mps_kernel(delegate[1])
    return "dispatch:" not in declaration


@contextmanager
def use_device(name):
    if name == "cuda":
        yield
        return
    with simulate_mps() as operators:
        yield
    names = {operator.name().removeprefix("aten::") for operator in operators}
    # scaled_dot_product_attention picks a kernel by the real device, and MPS has its own.
    missing = sorted(name for name in names if "flash_attention_for_cpu" not in name and not has_mps_kernel(name))
    assert names and missing == []


@pytest.fixture(params=["mps", pytest.param("cuda", marks=requires_cuda)])
def device(request, monkeypatch):
    """On the simulated device, perception reuses the CPU's cached results, except under `bypass_cache`."""

    def load_cpu_result(inputs, compute):
        cpu_inputs = ["cpu" if isinstance(value, str) and value == "mps" else value for value in inputs]
        return load_or_compute(cpu_inputs, compute)

    monkeypatch.setattr(caching, "load_or_compute", load_cpu_result)
    return request.param


def render_passes(portrait, light, yaws=(0, 25)):
    frames = list(portrait.render_all(light, [l2r.Camera.orbit(yaw) for yaw in yaws]))
    assert all(np.isfinite(frame.depth).all() and np.isfinite(frame.normals).all() for frame in frames)
    return np.stack([np.dstack([frame.rgba, frame.premultiply_layer(frame.albedo)]) for frame in frames])


def test_simulated_mps_rejects_float64_and_mixed_devices():
    with simulate_mps():
        values = torch.ones(3).to(MPS)
        assert (values + 1).device == MPS and values.cpu().is_cpu
        for operation in (values.double, values.numpy, lambda: torch.from_numpy(np.ones(3)).to(MPS)):
            with pytest.raises(TypeError, match="MPS"):
                operation()
        with pytest.raises(AssertionError, match="mixes devices"):
            values + torch.ones(3)
    assert has_mps_kernel("add.Tensor") and not has_mps_kernel("cudnn_convolution")


def test_perception_networks_agree_with_cpu(device, astronaut):
    def compute_alpha(device_name):
        group = PhotoGroup(read_photo(astronaut), torch.device(device_name))
        return group.get_matte(0).crop_alpha(Box.from_image(group.photo.rgb))

    expected = compute_alpha("cpu")
    with use_device(device), bypass_cache():
        actual = compute_alpha(device)
    assert expected.mean() > 0.2 and np.abs(actual - expected).mean() < MAX_MEAN_ERROR


@pytest.mark.parametrize("engine", ["mesh", "ot3", "lite2relight"])
def test_engine_agrees_with_cpu(device, engine, astronaut, hdri, monkeypatch):
    shorten_self_check(monkeypatch)
    light = l2r.Light.from_hdri(hdri)
    with use_device(device):
        if engine == "lite2relight":
            print(*import_weights([MINIATURE], torch.device(device)).findings)
        portrait = l2r.lift(astronaut, engine, device=device)
        # On CUDA the first call runs eagerly, the second captures graphs, and the third replays them.
        for rotation in (20, 10) if device == "cuda" else ():
            render_passes(portrait, light.rotated(rotation))
        actual = render_passes(portrait, light)
    store._load_cached_weights.cache_clear()
    expected = render_passes(l2r.lift(astronaut, engine, device="cpu"), light)
    assert portrait.device.startswith(device) and portrait.engine == engine
    assert np.abs(actual - expected).mean() < MAX_MEAN_ERROR


def test_rotated_photo_renders_and_exports(device, astronaut, hdri):
    photo = Image.open(astronaut).rotate(90)
    with use_device(device):
        portrait = l2r.lift(photo, "mesh", device=device)
        assert render_passes(portrait, l2r.Light.from_hdri(hdri))[..., 3].mean() > 0.2
        assert np.isfinite(portrait.bust().vertices).all() and portrait.textures().window.width > 0


def test_footage_agrees_with_cpu(device, astronaut, hdri, tmp_path):
    movie, light = (
        write_movie(tmp_path / "clip.mp4", list(simulate_handheld_frames(astronaut, 2))),
        l2r.Light.from_hdri(hdri),
    )
    expected = render_passes(l2r.lift_footage(movie, device="cpu")[1], light)
    with use_device(device):
        actual = render_passes(l2r.lift_footage(movie, device=device)[1], light)
    assert np.abs(actual - expected).mean() < MAX_MEAN_ERROR


def test_reference_light_agrees_with_cpu(device, hopper):
    expected = l2r.Reference.read(hopper, device="cpu").light.radiance
    with use_device(device):
        actual = l2r.Reference.read(hopper, device=device).light.radiance
    assert np.abs(actual - expected).mean() < 0.02 * expected.mean()


@requires_cuda
@pytest.mark.parametrize("engine", ["mesh", "ot3", "lite2relight"])
def test_24_megapixel_photo_agrees_with_cpu_on_cuda(engine, astronaut, hdri):
    import_weights([MINIATURE], torch.device("cuda"))
    photo, light = Image.open(astronaut).resize((4900, 4900)), l2r.Light.from_hdri(hdri)
    portraits = [l2r.lift(photo, engine, device=device) for device in ("cuda", "cpu")]
    window = portraits[0].window
    for camera in (
        l2r.Camera(),
        l2r.Camera(yaw=20, window=window, size=(512, 512)),
        l2r.Camera(window=window, size=(24, 24)),
    ):
        actual, expected = (portrait.render(light, camera).rgba for portrait in portraits)
        assert np.abs(actual - expected).mean() < MAX_MEAN_ERROR


@pytest.mark.parametrize("size", [(4, 4), (1, 1), (7, 900), (700, 3), (47, 38), (46, 37), (12, 1500)])
def test_resize_map_shrinks_by_any_ratio(device, size):
    values = torch.rand(2, 1500, 1201, generator=torch.Generator().manual_seed(0)).cumsum(1).sin()
    expected = functional.interpolate(values[None], size, mode="bilinear", antialias=True)[0]
    with use_device(device):
        actual = resize_map(values.to(device), size).cpu()
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    assert torch.equal(resize_map(values, size), expected)


def test_border_sampling_and_uneven_pooling_agree_with_cpu(device):
    generator = torch.Generator().manual_seed(0)
    values, coordinates = torch.rand(3, 23, 31, generator=generator), torch.randn(500, 2, generator=generator)
    with use_device(device):
        on_device = values.to(device)
        actual = sample_map(on_device, coordinates.to(device)).cpu(), pool_average(on_device, (5, 7)).cpu()
    torch.testing.assert_close(
        actual, (sample_map(values, coordinates), functional.adaptive_avg_pool2d(values, (5, 7)))
    )


@pytest.fixture(scope="module")
def subjects(tmp_path_factory, portrait):
    return open_stage(write_stage(tmp_path_factory.mktemp("stage"), portrait, ("ann", "bob")))


@pytest.mark.parametrize("model_name", ["delighter", "ot3", "reconstruction", "lite2relight"])
def test_training_step_gives_finite_gradients(device, model_name, subjects, tmp_path):
    lights, model = RandomLights(height=32), load_trained_weights(MINIATURE, torch.device("cpu")).model
    if model_name == "delighter":
        task, examples = DelighterTask(Delighter()), DelighterExamples(subjects, lights, 0.5)
    elif model_name == "ot3":
        task, examples = OT3Task(OT3(SMALL_CONFIG)), OT3Examples(subjects, lights, SMALL_CONFIG.size)
    elif model_name == "reconstruction":
        task, examples = (
            ReconstructionTask(create_untrained_model(model.config)),
            ViewPairExamples(find_crops(subjects), lights, model.config),
        )
    else:
        task = RelighterTask(
            model.configure_training(), load_perceptual_distance(write_vgg(tmp_path / "vgg.safetensors"))
        )
        examples = LightPairExamples(find_crops(subjects), lights, model.config, MapOrientation())
    batch = default_collate([examples[0], examples[1]])
    with use_device(device):
        terms, _ = task.to(device).losses({name: values.to(device) for name, values in batch.items()})
        sum(terms.values()).backward()
        gradients = [parameter.grad.cpu() for parameter in task.parameters() if parameter.grad is not None]
    assert any(gradient.any() for gradient in gradients) and all(gradient.isfinite().all() for gradient in gradients)


def test_perceptual_score_agrees_with_cpu(device, portrait, hdri, tmp_path):
    images = [portrait.render(light).rgba for light in (l2r.Light.from_hdri(hdri), l2r.Light.uniform())]
    network = load_perceptual_distance(write_vgg(tmp_path / "vgg.safetensors"))
    expected = compute_score(*images, False, network).perceptual
    with use_device(device):
        assert compute_score(*images, False, network.to(device)).perceptual == pytest.approx(expected, rel=0.01)
