"""The whole Lite2Relight pipeline on the miniature, a small trained model."""

import json
import shutil
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch
from lite2relight_models import CPU, DEVICES, MINIATURE_DIRECTORY, inject_float16_nan, lift_with_model
from portrait_measurements import WHITE_LIGHT, composite_over_grey, find_top_face
from release_zip import generate_release_files, write_zip
from temporary_home import temporary_home  # noqa: F401

import l2r
from l2r.cli.main import main
from l2r.engines.lite2relight import store
from l2r.engines.lite2relight.importer import import_weights, recheck_weights
from l2r.engines.lite2relight.light_map import MapOrientation
from l2r.engines.lite2relight.trained_weights import load_trained_weights, read_description, save_trained_weights
from l2r_models.lite2relight import Lite2Relight


@pytest.fixture
def model():
    return load_trained_weights(MINIATURE_DIRECTORY, CPU).model


@pytest.fixture(scope="module")
def cropped_portrait(astronaut):
    return lift_with_model(astronaut, load_trained_weights(MINIATURE_DIRECTORY, CPU).model).cropped()


def reorient_relighter(model, mirrored, column_shift):
    """Permute the relighter's weights so that it reads maps mirrored, with the front `column_shift` to the right."""
    for mlp in model.relighter.rows:
        map_weights = mlp.fc1.weight[:, model.config.latent_width :].view(-1, 3, 10, 20)
        map_weights.copy_((map_weights.flip(3) if mirrored else map_weights).roll(column_shift, 3))
    return model


@pytest.mark.parametrize("yaw", [0, 20])
def test_network_image_is_brighter_towards_light(cropped_portrait, make_sun_map, yaw):
    lights = (l2r.Light.from_array(make_sun_map((x, -0.4, 0.2))) for x in (-1, 1))
    lit_from_left, lit_from_right = (
        cropped_portrait.render(light, l2r.Camera.orbit(yaw)).rgba[26:44, :, :3].mean((0, 2)) for light in lights
    )
    left_cheek, right_cheek = slice(18, 26), slice(38, 46)
    assert lit_from_left[left_cheek].sum() > 2.1 * lit_from_right[left_cheek].sum()
    assert lit_from_right[right_cheek].sum() > 2.1 * lit_from_left[right_cheek].sum()


def test_network_face_rotates_with_camera(cropped_portrait):
    def measure_yaw_degrees(camera_yaw):
        frame = cropped_portrait.render(WHITE_LIGHT, l2r.Camera.orbit(camera_yaw))
        landmarks = find_top_face(composite_over_grey(frame)).landmarks
        x, _, z = landmarks[263] - landmarks[33]  # between the outer corners of the eyes
        return -np.degrees(np.arctan2(z, x))

    assert np.diff([measure_yaw_degrees(yaw) for yaw in (-20, 0, 20)]) == pytest.approx([20, 20], abs=5)


def test_moves_features_affects_only_changed_latents(model, cropped_portrait):
    config, subject = replace(model.config, moves_features=False), cropped_portrait.subject
    ablated_model = Lite2Relight.from_tensors(model.to_tensors(), exact=True, config=config)
    for offset, expected_equal in ((0, True), (0.3, False)):
        planes = model.apply_latent(subject, subject.latent + offset).planes
        ablated_planes = ablated_model.apply_latent(subject, subject.latent + offset).planes
        assert torch.allclose(planes, ablated_planes, atol=1e-4) == expected_equal


@pytest.mark.parametrize(("mirrored", "column_shift"), [(False, 0), (True, 5), (True, -3)])
def test_import_recovers_map_orientation(model, tmp_path, mirrored, column_shift):
    parts, config = reorient_relighter(model, mirrored, column_shift).to_tensors(), model.config
    files = generate_release_files(parts, config, ray_start=config.ray_start, ray_end=config.ray_end)
    record = import_weights([write_zip(tmp_path / "pretrained.zip", files)], CPU, config=config)
    assert record.orientation == MapOrientation(mirrored, 18 * column_shift), record.findings


def test_import_of_training_run_uses_its_orientation(model, cropped_portrait, tmp_path, astronaut, hdri):
    orientation = MapOrientation(mirrored=True, turn_degrees=72)
    description = msgspec.structs.replace(read_description(MINIATURE_DIRECTORY), orientation=orientation)
    save_trained_weights(tmp_path / "run", reorient_relighter(model, True, 4), description)
    assert main(["weights", "import", str(tmp_path / "run"), "--device", "cpu"]) == 0
    shutil.rmtree(tmp_path / "run")
    assert store.read_record().orientation == recheck_weights(CPU).orientation == orientation
    light = l2r.Light.from_hdri(hdri)
    frame = l2r.lift(astronaut, "lite2relight", device="cpu").cropped().render(light)
    assert np.abs(frame.rgba - cropped_portrait.render(light).rgba).mean() < 0.003


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"format": 2}, "newer L2R"),
        ({"light_encoding": 2}, "newer L2R"),
        ({"format": "1"}, r"model\.json is damaged"),
        ({"config": 1}, r"model\.json is damaged"),
        ({"config": {"samples": "48"}}, r"model\.json is damaged"),
        ({"config": {"unknown_key": 1}}, r"model\.json is damaged"),
    ],
)
def test_import_rejects_unusable_description(tmp_path, overrides, message):
    fields = json.loads((MINIATURE_DIRECTORY / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(fields | overrides))
    with pytest.raises(l2r.Error, match=message):
        import_weights([tmp_path], CPU)


@pytest.mark.parametrize("device", DEVICES)
def test_import_survives_nan_in_float16(monkeypatch, device):
    monkeypatch.setattr("l2r_models.lite2relight.model.select_fast_dtype", lambda device: torch.float16)
    inject_float16_nan(monkeypatch)
    record = import_weights([MINIATURE_DIRECTORY], torch.device(device))
    assert record.precisions == ()
    assert "it overflowed, so float32 is used" in record.findings[1]
    assert store.read_record() == record
    assert store.load_weights(torch.device(device)).model.precision == torch.float32


def test_weights_with_nan_in_float32_are_imported_but_fail_self_check(model, tmp_path, astronaut):
    model.mean_latent.fill_(3e38)
    save_trained_weights(tmp_path / "run", model, read_description(MINIATURE_DIRECTORY))
    record = import_weights([tmp_path / "run"], CPU)
    assert not record.passed
    assert (store.get_store_directory() / record.directory_name).is_dir()
    with pytest.raises(l2r.Error, match="even in float32"):
        l2r.lift(astronaut, "lite2relight", device="cpu").render(l2r.Light.uniform())
