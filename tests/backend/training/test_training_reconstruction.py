import numpy as np
import torch
from training_logs import read_tensorboard_events

from l2r.cli.main import main
from l2r.engines.lite2relight.trained_weights import load_trained_weights
from l2r_models.lite2relight.config import MINIATURE


def test_reconstruction_training_lowers_loss(training_data, tmp_path):
    options = "-o", str(tmp_path), "--steps", "16", "--batch", "1"
    assert main(["train", "reconstruction", str(training_data), *options]) == 0
    losses = [event.value for event in read_tensorboard_events(tmp_path).Scalars("loss")]
    assert np.mean(losses[-4:]) < 0.8 * np.mean(losses[:4])
    assert load_trained_weights(tmp_path, torch.device("cpu")).model.config == MINIATURE
