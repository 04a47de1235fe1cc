import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from skimage import data
from torch.utils.data import default_collate

from l2r.cli.main import main
from l2r.imaging.filters import blur_gaussian, resize_image
from l2r.perception.detection.selfie import predict_person_masks
from l2r.training.matting.labels import label_portrait
from l2r.training.matting.optimiser import Float32Muon
from l2r.training.matting.sources import MattingPhotos, find_photos, load_examples
from l2r.training.matting.task import MattingTask
from l2r_models.matting.network import MattingNetwork


@pytest.fixture
def cutout():
    """The sample portrait's 8-bit colours and an approximate alpha, at 256 pixels."""
    colour = resize_image(data.astronaut(), (256, 256))
    return colour, blur_gaussian(predict_person_masks(colour)[0] > 0.5, 0.7).clip(0, 1)


def build_arguments(directory, *options):
    inputs = directory / "portraits", "--backgrounds", directory / "backgrounds"
    return list(map(str, ("train", "matting", *inputs, "-o", directory / "run", "--device", "cpu", *options)))


def write_photos(directory, portrait_pixels):
    for name, pixels in (("portraits", portrait_pixels), ("backgrounds", data.coffee())):
        (directory / name).mkdir()
        Image.fromarray(pixels).save(directory / name / "photo.png", compress_level=0)


def test_matting_training_lowers_loss(cutout, tmp_path):
    write_photos(tmp_path, np.dstack([cutout[0], (255 * cutout[1]).astype(np.uint8)]))
    assert main(build_arguments(tmp_path, "--steps", 20, "--batch", 1)) == 0
    photos = MattingPhotos(find_photos([tmp_path / "portraits"]), find_photos([tmp_path / "backgrounds"]))
    examples, task = load_examples(photos, tmp_path / "run" / "cutouts"), MattingTask(MattingNetwork())
    assert len(examples.cutouts) == 3  # the portrait, the portrait with procedural hair, and procedural shapes
    batch = default_collate([examples[index] for index in range(100, 104)])
    initial_loss = sum(task.losses(batch)[0].values())
    task.network.load_state_dict(load_file(tmp_path / "run" / "matting.safetensors"))
    assert sum(task.losses(batch)[0].values()) < 0.9 * initial_loss


def test_portrait_on_plain_backdrop_is_labelled(cutout):
    colour, expected = cutout
    image = colour * expected[..., None] + np.array([20, 230, 60]) * (1 - expected[..., None])
    assert np.abs(label_portrait(image.astype(np.uint8)) - expected).mean() < 0.03


def test_portraits_without_plain_backdrop_are_rejected(tmp_path, capsys):
    write_photos(tmp_path, np.full((64, 64, 3), 128, np.uint8))
    assert main(build_arguments(tmp_path)) != 0
    assert "plain backdrop" in capsys.readouterr().err


def test_float32_muon_matches_pytorch():
    start, *gradients = torch.randn(4, 8, 24, generator=torch.Generator().manual_seed(0))
    actual, expected = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimisers = (
        Float32Muon([{"params": [actual], "lr": 0.01}]),
        torch.optim.Muon([expected], 0.01, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
    )
    for gradient in gradients:
        for parameter, optimiser in zip((actual, expected), optimisers, strict=True):
            parameter.grad = gradient.clone()
            optimiser.step()
    assert (actual - expected).norm() < 0.05 * (expected - start).norm()
