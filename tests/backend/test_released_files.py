"""The stage data, runs, weights and scores that earlier commits wrote; see tests/fixtures/README.md."""

import json
import lzma
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from light_stage import write_vgg
from safetensors import safe_open
from safetensors.torch import load_file
from temporary_home import create_linked_home
from torch.nn import functional
from training_logs import read_tensorboard_events

import l2r
from l2r.cli.main import main
from l2r.engines.lite2relight import store
from l2r.engines.lite2relight.trained_weights import load_trained_weights, read_description
from l2r.stage.dataset import open_stage
from l2r_models.delighter.channels import CHANNEL_COUNT
from l2r_models.delighter.factory import create_delighter
from l2r_models.lite2relight.tensor_names import PARTS

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASE = FIXTURES / "2c28016"
CPU = torch.device("cpu")


@pytest.fixture
def home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("L2R_HOME", str(create_linked_home(tmp_path / "home")))
    return tmp_path / "home"


@pytest.fixture
def format_1_delighter(tmp_path):
    path = tmp_path / "format_1" / "delighter.safetensors"
    path.parent.mkdir()
    path.write_bytes(lzma.decompress((FIXTURES / "19813e7" / "delighter.safetensors.xz").read_bytes()))
    return path


def run_command(*arguments):
    assert main([str(argument) for argument in arguments]) == 0


def train_model(model, output_directory, step_count, *options):
    arguments = "-o", output_directory, "--steps", step_count, "--batch", 1, "--device", "cpu"
    run_command("train", model, RELEASE / "stage", *arguments, *options)


def read_parts(directory):
    return {part: load_file(directory / f"{part}.safetensors") for part in PARTS}


def get_logged_steps(run_directory):
    return [event.step for event in read_tensorboard_events(run_directory).Scalars("loss")]


def test_stage_data_reads_every_array():
    (subject,) = open_stage(RELEASE / "stage")
    view = subject.view(0)
    assert subject.name == "astronaut" and subject.lamps.shape == (8, 3)
    assert subject.lamps[0] == pytest.approx([0.4841229, 0, 0.875])
    assert view.camera == l2r.Camera(0, 0, 1.0517518917578168, l2r.Window(-0.15, 0.15, -0.175, 0.125), (64, 64))
    stored = load_file(RELEASE / "stage" / "astronaut" / "view_00.safetensors")
    for name in ("olat", "matte", "albedo", "normals", "depth"):
        assert np.array_equal(getattr(view, name), stored[name].numpy())


def test_run_loads_every_tensor():
    description = read_description(RELEASE / "run")
    assert (description.subjects, description.config.latent_width) == (("astronaut",), 4)
    loaded = load_trained_weights(RELEASE / "run", CPU).model.to_tensors()
    torch.testing.assert_close(loaded, read_parts(RELEASE / "run"), rtol=0, atol=0)


def test_run_resumes_from_its_checkpoint(tmp_path):
    run_directory, stored = shutil.copytree(RELEASE / "run", tmp_path / "run"), read_parts(RELEASE / "run")
    options = "--weights", RELEASE / "initial_weights", "--without", "perceptual"
    (run_directory / "relight.safetensors").unlink()
    train_model("lite2relight", run_directory, 2, *options)
    torch.testing.assert_close(read_parts(run_directory), stored, rtol=0, atol=0)

    train_model("lite2relight", run_directory, 4, *options)
    assert get_logged_steps(run_directory) == [2, 3]
    resumed = load_trained_weights(run_directory, CPU).model.to_tensors()
    changed_parts = {
        part for part in PARTS for name in stored[part] if not stored[part][name].equal(resumed[part][name])
    }
    assert changed_parts == {"relight"}


@pytest.mark.parametrize(("release", "knows_orientation"), [("b68b273", False), ("2c28016", True)])
def test_imported_weights_load_and_render(release, knows_orientation, home_directory, astronaut):
    shutil.copytree(FIXTURES / release / "lite2relight", home_directory / "lite2relight")
    record = store.require_record()
    assert (record.passed, record.precisions, record.knows_orientation) == (False, (), knows_orientation)
    assert record.findings[0] == "Reconstruction: 6.9 dB (17 needed)."
    assert record.config == read_description(RELEASE / "run").config
    torch.testing.assert_close(store.load_weights(CPU).model.to_tensors(), read_parts(RELEASE / "run"), rtol=0, atol=0)
    frame = l2r.lift(astronaut, engine="lite2relight", device="cpu").render(l2r.Light.uniform())
    assert frame.engine == "lite2relight" and np.isfinite(frame.rgba).all() and frame.alpha.max() > 0.99


def test_scores_keep_their_format_and_keys(hdri, tmp_path):
    """L2R never reads scores.json, but users' scripts do."""
    options = "--engine", "mesh", "--hdri", hdri, "--pairs", 1, "--vgg", write_vgg(tmp_path / "vgg.safetensors")
    run_command("evaluate", RELEASE / "stage", *options, "--device", "cpu", "-o", tmp_path)
    stored, written = (json.loads((path / "scores.json").read_text()) for path in (RELEASE / "scores", tmp_path))
    assert written["format"] == stored["format"] and written.keys() >= stored.keys()
    for table in ("means", "scores"):
        for stored_row, row in zip(stored[table], written[table], strict=True):
            assert row.keys() >= stored_row.keys()
            assert (row["view"], row["method"]) == (stored_row["view"], stored_row["method"])


def test_format_1_delighter_gives_its_original_outputs(format_1_delighter):
    tensors = load_file(format_1_delighter)
    network = create_delighter(tensors)
    network.load_state_dict(tensors)
    with np.load(FIXTURES / "19813e7" / "delighter_outputs.npz") as expected, torch.no_grad():
        inputs = torch.from_numpy(expected["inputs"]).float()
        correction = network(functional.pad(inputs, (0, 0, 0, 0, 0, CHANNEL_COUNT - inputs.shape[1]), value=1))
        for name in ("log_albedo", "normals", "depth"):
            assert np.abs(getattr(correction, name).numpy() - expected[name]).max() < 1e-5


def test_training_continues_from_format_1_delighter(format_1_delighter, tmp_path):
    run_directory = tmp_path / "run"
    for step_count in (1, 2):
        train_model("delighter", run_directory, step_count, "--weights", format_1_delighter.parent)
    assert get_logged_steps(run_directory) == [0, 1]
    initial, final = load_file(format_1_delighter), load_file(run_directory / "delighter.safetensors")
    torch.testing.assert_close(final, initial, rtol=0, atol=0.01)
    assert not torch.equal(final["head.weight"], initial["head.weight"])
    with safe_open(run_directory / "delighter.safetensors", "pt") as file:
        assert json.loads(file.metadata()["l2r"])["format"] == 1
