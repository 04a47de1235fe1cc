"""The networks against the outputs of the authors' program, on full-size synthetic weights."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from lite2relight_models import DEVICES, GOLDEN_DIRECTORY

from l2r.engines.lite2relight.release_manifest import REFERENCE_DIRECTORY
from l2r.engines.lite2relight.synthetic_weights import generate_synthetic_weights, load_reference_inputs
from l2r_models.lite2relight import Lite2Relight
from l2r_models.lite2relight.cameras import generate_rays
from l2r_models.lite2relight.occlusion import compute_occlusion_mask, mix_planes
from l2r_models.lite2relight.preprocessing import prepare_network_inputs
from l2r_models.lite2relight.results import RelitSubject
from l2r_models.lite2relight.volume import compute_interval_weights

MANIFEST = json.loads((GOLDEN_DIRECTORY / "manifest.json").read_text())["arrays"]
INPUTS = load_reference_inputs()
PHOTO = INPUTS["portrait"], INPUTS["matte"], INPUTS["camera"]
VIEW_GROUPS = "relit_fixed", "novel_a", "novel_b"
VIEW_CAMERAS = None, *INPUTS["novel_cameras"]
# For a golden array: the module to hook, and the index of its output, or of its input i as -1 - i.
HOOKS = {
    **{f"encoder/stage0_block{n}": (f"encoder.swin_model.layers.0.blocks.{n}", 0) for n in (0, 1)},
    **{f"encoder/stage{n}_in": ("encoder.swin_model", n) for n in range(4)},
    **{f"encoder/query_{level}": (f"encoder.cross_att_{level}", -1) for level in ("coarse", "mid", "fine")},
    **{f"encoder/memory_{level}": (f"encoder.cross_att_{level}", -2) for level in ("coarse", "mid", "fine")},
    **{f"backbone/b{n}_features": (f"backbone.b{n}", 0) for n in (4, 8, 16, 64, 128, 256)},
    **{f"afa/unit{n}": (f"afa.body.{n}", 0) for n in (0, 2, 5, 8)},
    "encoder/final": ("encoder.swin_model", 4),
    "encoder/base": ("encoder.mapper_base_channel", 0),
    "backbone/b8_conv0": ("backbone.b8.conv0", 0),
    "backbone/b8_planes": ("backbone.b8", 1),
    "recon_w/sr_block0_features": ("superresolution.block0", 0),
    "recon_w/sr_block0_rgb": ("superresolution.block0", 1),
    "afa/stem": ("afa.input_layer", 0),
    "afa/head": ("afa.output_layer", 0),
    "afa/gamma": ("afa.cross_att_gamma", 0),
    "afa/beta": ("afa.cross_att_beta", 0),
    "afa/F_s": ("afa", 0),
    "relight/delta_w": ("relighter", 0),
}


def load_golden_array(name, request):
    """Return a golden array. The groups that are too large for the repository need the `shared` fixture."""
    group, key = name.split("/")
    for directory in (GOLDEN_DIRECTORY, REFERENCE_DIRECTORY):
        if (directory / f"{group}.npz").exists():
            return np.load(directory / f"{group}.npz")[key]
    return np.load(request.getfixturevalue("shared") / "lite2relight" / "golden" / f"{group}.npz")[key]


def subsample_like_golden(name, tensor):
    tensor = tensor.mT if name in ("afa/gamma", "afa/beta") else tensor
    strides = tuple(slice(None, None, step) for step in MANIFEST[name]["step"])
    return tensor.reshape(MANIFEST[name]["shape"])[strides].cpu().numpy().copy()


def compute_rms(difference):
    return float((difference**2).mean() ** 0.5)


class ArrayRecorder:
    """Collects the first value of every array in the manifest, subsampled as the golden one is."""

    def __init__(self, model):
        self.arrays = {}
        for name, (module_name, index) in HOOKS.items():
            model.get_submodule(module_name).register_forward_hook(partial(self._record_activation, name, index))

    def record_tensors(self, group, **tensors):
        for key, tensor in tensors.items():
            if (name := f"{group}/{key}") in MANIFEST and name not in self.arrays:
                self.arrays[name] = subsample_like_golden(name, tensor)

    def record_view(self, group, view):
        self.record_tensors(group, raw=view.features[:3], **vars(view))

    def _record_activation(self, name, index, _, inputs, output):
        outputs = [output] if torch.is_tensor(output) else output
        group, key = name.split("/")
        self.record_tensors(group, **{key: inputs[-1 - index] if index < 0 else outputs[index]})


def record_product_pipelines(model, recorder):
    subject = model.lift(*PHOTO)
    relit = model.relight(subject, INPUTS["env"])
    recorder.record_tensors("relit_fixed", mixed_planes=relit.planes)
    for group, camera in zip(VIEW_GROUPS, VIEW_CAMERAS, strict=True):
        recorder.record_view(group, model.render(relit, camera))
    return subject


def record_authors_pipelines(model, recorder):
    """Run the product's pipelines, then assemble the authors' free-density and editing ones from our modules.

    It yields after each stage, so that a caller computes only as much as it compares. Names follow the golden arrays:
    w is a latent, g and s the low blocks' features and planes, and f aligned features. The suffixes are s for source,
    t for target lighting and e for edited.
    """
    subject = record_product_pipelines(model, recorder)
    yield
    camera, record_tensors = INPUTS["camera"], recorder.record_tensors

    def synthesise_planes(features, low_planes, latent):
        return model.backbone.run_high_blocks(features, low_planes, latent)[0]

    def render_free_view(planes, latent):
        return model.render(RelitSubject(subject, planes, model.superresolution.compute_kernels(latent), 1))

    def record_mixed_planes(group, aligned_planes, latent_planes):
        depth = model.volume_renderer.trace_geometry(model.build_field(aligned_planes), camera).depth
        mask = compute_occlusion_mask(depth, camera, 256)
        mixed_planes = mix_planes(mask, aligned_planes, latent_planes)
        record_tensors(group, planes_f=aligned_planes, mask_depth=depth, mask=mask, mixed_planes=mixed_planes)
        return mixed_planes

    full_image, half_image = prepare_network_inputs(*PHOTO[:2])
    w_s = subject.latent
    w_t = w_s + model.relighter(w_s[None], INPUTS["env"][None])[0]
    w_e = w_t + INPUTS["edit_direction"]
    (g_s, s_s), (g_t, s_t), (g_e, s_e) = map(model.backbone.run_low_blocks, (w_s, w_t, w_e))
    planes_s, planes_t = synthesise_planes(g_s, s_s, w_s), synthesise_planes(g_t, s_t, w_t)
    f_t = g_t + subject.correction
    record_tensors("preprocess", x256=half_image, x512=full_image)
    record_tensors("encoder", w_s=w_s)
    record_tensors("backbone", G_s=g_s, S_s=s_s)
    record_tensors("recon_w", planes=planes_s)
    record_tensors("recon_f", planes=subject.planes)
    record_tensors("relight", G_t=g_t, S_t=s_t, F_t=f_t, planes_w=planes_t)
    record_ray_samples(model, recorder, planes_s)
    yield

    recorder.record_view("recon_f", model.render_reconstruction(subject))
    recorder.record_view("recon_w", render_free_view(planes_s, w_s))
    record_mixed_planes("recon_f", subject.planes, planes_s)
    record_mixed_planes("relit_fixed", synthesise_planes(f_t, s_t, w_t), planes_t)

    free_planes = record_mixed_planes("relit_free", synthesise_planes(f_t, s_t, w_s), planes_t)
    recorder.record_view("relit_free", render_free_view(free_planes, w_t))

    f_e = model.afa(full_image, render_free_view(planes_t, w_t).image, g_t) + g_e - g_t
    record_tensors("edit", F_e=f_e)
    edited_planes = record_mixed_planes("edit", synthesise_planes(f_e, s_e, w_t), synthesise_planes(g_e, s_e, w_e))
    recorder.record_view("edit", render_free_view(edited_planes, w_e))
    yield


def record_ray_samples(model, recorder, planes):
    field, (origin, directions) = model.build_field(planes), generate_rays(INPUTS["camera"], 128)
    distances = model.volume_renderer.trace_geometry(field, INPUTS["camera"]).distances
    point_batches = (origin + directions[:, None] * distances[..., None]).split(1024)
    densities = torch.cat(
        [field.decode_density(field.compute_hidden_features(points.view(-1, 3).T)) for points in point_batches]
    ).view(-1, 96)
    sorted_distances, order = distances.sort()
    recorder.record_tensors(
        "rays",
        direction=directions,
        t_coarse=distances[:, :48],
        t_fine=distances[:, 48:],
        sigma_coarse=densities[:, :48],
        sigma_fine=densities[:, 48:],
        weights_coarse=compute_interval_weights(distances[:, :48], densities[:, :48])[0],
        weights_merged=compute_interval_weights(sorted_distances, densities.gather(1, order))[0],
    )


@pytest.fixture(scope="module")
def parts():
    return generate_synthetic_weights()


@pytest.fixture(scope="module")
def compute_exact_array(parts):
    """A function that returns our value, with exact=True, of a golden array."""
    model = Lite2Relight.from_tensors(parts, exact=True)
    recorder = ArrayRecorder(model)
    stages = record_authors_pipelines(model, recorder)

    def compute_array(name):
        while name not in recorder.arrays:
            next(stages)
        return recorder.arrays[name]

    return compute_array


@pytest.fixture(scope="module", params=DEVICES)
def optimised_model(request, parts):
    return Lite2Relight.from_tensors(parts, request.param)


@pytest.fixture(scope="module")
def relit(optimised_model):
    return optimised_model.relight(optimised_model.lift(*PHOTO), INPUTS["env"])


@pytest.mark.parametrize("name", MANIFEST)
def test_exact_model_matches_authors(request, compute_exact_array, name):
    expected = load_golden_array(name, request)
    assert compute_rms(compute_exact_array(name) - expected) <= MANIFEST[name]["rms_tolerance"]


def test_optimised_model_is_within_authors_sampling_noise(optimised_model, relit, compute_exact_array):
    for _ in range(1 if relit.planes.is_cpu else 3):  # on CUDA: eager, captured and replayed
        for group, view in zip(VIEW_GROUPS, optimised_model.render_views(relit, VIEW_CAMERAS), strict=True):
            name = f"{group}/image"
            assert compute_rms(subsample_like_golden(name, view.image) - compute_exact_array(name)) < 0.005


def test_render_is_continuous_at_source_view_and_repeatable(optimised_model, relit):
    def build_yawed_camera(degrees):
        cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        rotation = torch.tensor([[cosine, 0, sine, 0], [0, 1, 0, 0], [-sine, 0, cosine, 0], [0, 0, 0, 1]]).float()
        return torch.cat([(rotation @ INPUTS["camera"][:16].view(4, 4)).flatten(), INPUTS["camera"][16:]])

    cameras = [None, *map(build_yawed_camera, (0, 1, 2, 2))]
    source, yaw_0, yaw_1, yaw_2, repeated = (view.image for view in optimised_model.render_views(relit, cameras))
    assert compute_rms(source - yaw_0) < 0.003
    assert compute_rms(source - yaw_1) < 1.1 * compute_rms(yaw_1 - yaw_2)
    assert compute_rms(yaw_2 - repeated) < 1e-3
