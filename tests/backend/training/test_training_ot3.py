"""Training of OT3, and use of a run's weights."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from astronaut_lighting import lift_with_ot3
from light_stage import write_stage, write_vgg

import l2r
from l2r.cli.main import main
from l2r.io.hdr import write_exr
from l2r.light_estimation.ot3.weights import WEIGHTS_FILE_NAME, load_network
from l2r.stage.dataset import open_stage
from l2r.stage.lights import RandomLights
from l2r.training.ot3 import OT3Examples
from l2r_models.ot3.config import PAPER_CONFIG, SMALL_CONFIG
from l2r_models.ot3.losses import PAPER_LOSS_WEIGHTS, SOURCE, TrainingBatch, compute_losses
from l2r_models.ot3.model import OT3


def draw_batch(stage_directory, size, batch_size):
    examples = OT3Examples(open_stage(stage_directory), RandomLights(height=16), size)
    return TrainingBatch(**torch.utils.data.default_collate([examples[index] for index in range(batch_size)]))


def compute_total_loss(model, batch):
    terms, _ = compute_losses(model, batch)
    return sum(terms.values())


@pytest.fixture(scope="module")
def stage_directory(portrait, tmp_path_factory):
    return write_stage(tmp_path_factory.mktemp("stage"), portrait, ("ann", "bea"))


@pytest.fixture(scope="module")
def run_directory(stage_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("training") / "run"
    assert main(["train", "ot3", str(stage_directory), "-o", str(directory), "--steps", "25", "--batch", "2"]) == 0
    return directory


def test_paper_config_has_published_shapes_and_trains_all_networks(stage_directory):
    model, batch = OT3(PAPER_CONFIG), draw_batch(stage_directory, 32, 1)
    image, mask = batch.images[:, SOURCE], batch.masks[:, SOURCE]
    latent = model.encode_light(image, mask)
    subject, codes = model.encode_subject(image, mask, latent), model.decode_codes(latent)
    assert (latent.shape, codes.shape, subject.features.shape) == ((1, 8), (1, 3, 1024), (1, 128, 8, 8))
    assert model.render_image(subject, codes[:, 1]).shape == image.shape

    model.config = replace(PAPER_CONFIG, background_size=32)
    terms, _ = compute_losses(model, batch)
    sum(terms[name] for name in PAPER_LOSS_WEIGHTS).backward()
    for network in (model.foreground, model.background, model.decoder, model.heads, model.encoder, model.renderer):
        assert all(parameter.grad is not None for parameter in network.parameters())


@pytest.mark.parametrize("ablation", [None, "multiplication", "overcomplete", "background"])
def test_ablation_has_gradient_for_all_parameters(stage_directory, ablation):
    model = OT3(replace(SMALL_CONFIG, without=ablation))
    compute_total_loss(model, draw_batch(stage_directory, SMALL_CONFIG.size, 2)).backward()
    assert all(parameter.grad.isfinite().all() and parameter.grad.any() for parameter in model.parameters())


def test_short_run_reduces_loss(stage_directory, run_directory):
    batch = draw_batch(stage_directory, SMALL_CONFIG.size, 8)
    torch.manual_seed(0)
    initial_loss = compute_total_loss(OT3(SMALL_CONFIG), batch)
    final_loss = compute_total_loss(load_network(run_directory / WEIGHTS_FILE_NAME, torch.device("cpu")), batch)
    loss_ratio = (final_loss / initial_loss).item()
    assert loss_ratio < 0.85


def test_evaluate_command_scores_run_and_baselines(run_directory, portrait, make_sun_map, tmp_path):
    test_directory = write_stage(tmp_path / "unseen", portrait, ("cy", "di"), 128)
    hdri_path, output_directory = tmp_path / "sky.exr", tmp_path / "scores"
    write_exr(hdri_path, make_sun_map((1, -1, 0.5)), list("RGB"))
    options = ["--hdri", hdri_path, "--pairs", 1, "--vgg", write_vgg(tmp_path / "vgg"), "--networks", run_directory]
    arguments = ["evaluate", test_directory, "--references", *options, "-o", output_directory]
    assert main(list(map(str, arguments))) == 0
    means = json.loads((output_directory / "scores.json").read_text())["means"]
    assert {(row["view"], row["method"]) for row in means} == {
        (f"turned {degrees}", method)
        for degrees in (0, -90, 90)
        for method in ("unchanged photo", "colour transfer", str(run_directory))
    }


def test_engine_uses_run_from_environment_variable(run_directory, astronaut, monkeypatch):
    bundled_rgba = lift_with_ot3(astronaut).render(l2r.Light.uniform()).rgba
    monkeypatch.setenv("L2R_OT3_RUN", str(run_directory))
    run_rgba = l2r.lift(astronaut, "ot3", device="cpu").render(l2r.Light.uniform()).rgba
    assert np.abs(run_rgba - bundled_rgba).max() > 0.01


def test_engine_rejects_run_without_weights(astronaut, tmp_path, monkeypatch):
    monkeypatch.setenv("L2R_OT3_RUN", str(tmp_path))
    with pytest.raises(l2r.Error, match="missing or damaged"):
        l2r.lift(astronaut, "ot3")
