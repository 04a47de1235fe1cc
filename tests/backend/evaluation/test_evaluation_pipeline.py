import json
from unittest.mock import Mock

import pytest
from command_line import run_cli
from light_stage import MINIATURE, write_stage, write_vgg
from PIL import Image

import l2r
from l2r.engines.lite2relight.trained_weights import read_description


@pytest.fixture(scope="module")
def vgg_path(tmp_path_factory):
    return write_vgg(tmp_path_factory.mktemp("vgg") / "vgg.safetensors")


@pytest.fixture
def evaluate_means(tmp_path, vgg_path):
    """A function that runs `l2r evaluate`, and returns the mean scores by view and method."""

    def run_evaluation(data_directory, *options):
        assert run_cli("evaluate", data_directory, "-o", tmp_path / "out", "--vgg", vgg_path, *options) == 0
        scores = json.loads((tmp_path / "out" / "scores.json").read_text())
        return {(mean["view"], mean["method"]): mean for mean in scores["means"]}

    return run_evaluation


def test_evaluation_scores_an_engine_above_the_unchanged_photo(evaluate_means, portrait, hdri, tmp_path):
    data_directory = write_stage(tmp_path / "data", portrait, size=128)
    means = evaluate_means(data_directory, "--hdri", hdri, "--engine", "mesh", "--pairs", 2)
    for view in ("source view", "new view"):
        assert means[view, "mesh"]["psnr"] > means[view, "unchanged photo"]["psnr"] + 4.5
        assert means[view, "mesh"]["cases"] == 2
    assert Image.open(tmp_path / "out" / "sheet.png").size == (3 * 160, 4 * 174)


def test_evaluation_scores_the_relighter_above_the_reconstruction_on_held_out_subjects(
    evaluate_means, portrait, hdri, tmp_path, capsys
):
    training_subject = read_description(MINIATURE).subjects[0]
    data_directory = write_stage(tmp_path / "data", portrait, ("ann", training_subject))
    means = evaluate_means(data_directory, "--hdri", hdri, "--networks", MINIATURE, "--pairs", 4)
    relit, reconstruction = means["source view", str(MINIATURE)], means["source view", "reconstruction"]
    assert relit["psnr_no_gain"] > reconstruction["psnr_no_gain"] + 4.5 and relit["cases"] == 4
    assert f"trained on: {training_subject}" in capsys.readouterr().out


def test_evaluation_reads_a_case_directory_resumes_and_skips_a_faceless_photo(
    evaluate_means, portrait, astronaut, hdri, tmp_path, capsys, monkeypatch, vgg_path
):
    portrait.render(l2r.Light.from_hdri(hdri, 40, 0.5)).save(tmp_path / "expected.png")
    Image.new("RGB", portrait.size).save(tmp_path / "black.png")
    target = {"truth": "expected.png", "hdri": hdri.name, "rotation_z_degrees": 40, "strength": 0.5}
    photos = {"person": str(astronaut), "nobody": "black.png"}
    cases = [{"id": name, "source": {"photo": photo}, "target": target} for name, photo in photos.items()]
    (tmp_path / "cases.json").write_text(json.dumps({"hdri_folder": str(hdri.parent), "cases": cases}))
    # The first run stops at the second photo.
    monkeypatch.setattr("l2r.evaluation.trials.lift", Mock(side_effect=[portrait, MemoryError]))
    options = "--engine", "mesh", "--device", "cpu"
    assert run_cli("evaluate", tmp_path, "-o", tmp_path / "out", "--vgg", vgg_path, *options) == 1
    monkeypatch.setattr("l2r.evaluation.trials.lift", lift := Mock(wraps=l2r.lift))
    means = evaluate_means(tmp_path, *options)
    assert lift.call_count == 1
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["scores.json", "sheet.png"]
    assert means["source view", "mesh"]["psnr_no_gain"] > 60
    assert means["source view", "unchanged photo"]["psnr_no_gain"] < 15
    assert "no face was found: nobody" in capsys.readouterr().out
