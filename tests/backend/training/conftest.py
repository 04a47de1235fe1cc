import pytest
import torch
from light_stage import MINIATURE, write_stage, write_vgg

from l2r.engines.lite2relight.light_map import MapOrientation
from l2r.engines.lite2relight.trained_weights import ModelDescription, load_trained_weights, save_trained_weights


@pytest.fixture(scope="session")
def training_data(tmp_path_factory, portrait):
    """A stage directory with one subject for training and one that is reserved for evaluation."""
    return write_stage(tmp_path_factory.mktemp("stage"), portrait, ("ann", "Asian_M_2_Casual"))


@pytest.fixture(scope="session")
def vgg_path(tmp_path_factory):
    return write_vgg(tmp_path_factory.mktemp("vgg") / "vgg.safetensors")


@pytest.fixture(scope="session")
def initial_weights(tmp_path_factory):
    """The directory of the miniature model with a relighter whose output is zero."""
    directory, model = tmp_path_factory.mktemp("initial"), load_trained_weights(MINIATURE, torch.device("cpu")).model
    for row in model.relighter.rows:
        row.fc2.weight.zero_()
        row.fc2.bias.zero_()
    save_trained_weights(directory, model, ModelDescription(model.config, MapOrientation(), (), ()))
    return directory


@pytest.fixture
def build_train_command(training_data, vgg_path, initial_weights):
    """A function that returns the arguments of a short `l2r train lite2relight`; later options override."""

    def build_arguments(output_directory, *options):
        inputs = training_data, "--weights", initial_weights, "--vgg", vgg_path
        defaults = "--device", "cpu", "--batch", 2, "--steps", 4, "--save-every", 2
        return list(map(str, ("train", "lite2relight", *inputs, "-o", output_directory, *defaults, *options)))

    return build_arguments
