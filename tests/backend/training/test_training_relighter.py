import torch
from torch.utils.data import default_collate
from training_logs import read_flat_weights, read_tensorboard_events

from l2r.cli.main import main
from l2r.engines.lite2relight.light_map import MapOrientation
from l2r.engines.lite2relight.trained_weights import load_trained_weights, read_description
from l2r.stage.dataset import open_stage
from l2r.stage.lights import RandomLights
from l2r.training.crops import find_crops
from l2r.training.relighter import LightPairExamples, RelighterTask
from l2r.training.vgg import load_perceptual_distance
from l2r_models.lite2relight.tensor_names import PARTS

CPU = torch.device("cpu")


def test_relighter_training_lowers_loss_and_changes_only_the_relighter(
    build_train_command, training_data, vgg_path, initial_weights, tmp_path, capsys
):
    assert main(build_train_command(tmp_path, "--steps", 20, "--precision", "bf16-mixed")) == 0
    assert "reserved for scoring: Asian_M_2_Casual" in capsys.readouterr().out
    assert read_description(tmp_path).subjects == ("ann",)
    changed_parts = [
        part for part in PARTS if not read_flat_weights(tmp_path, part).equal(read_flat_weights(initial_weights, part))
    ]
    assert changed_parts == ["relight"]
    tags = read_tensorboard_events(tmp_path).Tags()
    assert {"loss/latent", "loss/image", "loss/perceptual"} <= set(tags["scalars"]) and tags["images"] == ["samples"]

    models = [load_trained_weights(directory, CPU).model for directory in (initial_weights, tmp_path)]
    crops, perceptual = find_crops(open_stage(training_data)), load_perceptual_distance(vgg_path)
    examples = LightPairExamples(crops, RandomLights(height=32), models[0].config, MapOrientation())
    validation_batch = default_collate([examples[1000 + index] for index in range(12)])
    with torch.no_grad():
        initial_loss, final_loss = (
            sum(RelighterTask(model, perceptual).losses(validation_batch)[0].values()) for model in models
        )
    assert final_loss < 0.85 * initial_loss


def test_perceptual_ablation_omits_the_term_and_needs_no_vgg(build_train_command, tmp_path):
    assert main(build_train_command(tmp_path, "--without", "perceptual", "--vgg", "missing", "--steps", 1)) == 0
    scalar_tags = read_tensorboard_events(tmp_path).Tags()["scalars"]
    assert "loss/image" in scalar_tags and "loss/perceptual" not in scalar_tags


def test_eq7_ablation_is_stored_in_the_config(build_train_command, tmp_path):
    assert main(build_train_command(tmp_path, "--without", "eq7", "--steps", 1)) == 0
    assert not load_trained_weights(tmp_path, CPU).model.config.moves_features
