from safetensors.torch import load_file
from torch.utils.data import default_collate

from l2r.cli.main import main
from l2r.stage.dataset import open_stage
from l2r.stage.lights import RandomLights
from l2r.training.delighter.examples import DelighterExamples
from l2r.training.delighter.task import DelighterTask
from l2r_models.delighter.network import Delighter


def test_delighter_training_lowers_loss(training_data, tmp_path, monkeypatch):
    monkeypatch.setattr("l2r.training.delighter.examples.POOL_SIZE", 2)
    monkeypatch.setattr("l2r.training.delighter.examples.CROPS_PER_PHOTO", 1000)
    assert main(["train", "delighter", str(training_data), "-o", str(tmp_path), "--steps", "30", "--batch", "1"]) == 0
    examples, task = DelighterExamples(open_stage(training_data), RandomLights(height=32)), DelighterTask(Delighter())
    batch = default_collate([examples[index] for index in range(4)])
    initial_loss = sum(task.losses(batch)[0].values())
    task.network.load_state_dict(load_file(tmp_path / "delighter.safetensors"))
    final_loss = sum(task.losses(batch)[0].values())
    assert final_loss < 0.9 * initial_loss
