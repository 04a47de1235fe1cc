"""Train Lite2Relight's relighter (the paper's R) on one view under several lights, with the other networks frozen."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from l2r_models.lite2relight import Config, Lite2Relight
from l2r_models.lite2relight.preprocessing import prepare_network_inputs
from l2r_models.perceptual import PerceptualDistance

from ..engines.lite2relight.light_map import MapOrientation, encode_light
from ..stage.lights import RandomLights
from .crops import Crop
from .trainer import Batch, Examples, Task

_LATENT_WEIGHT, _IMAGE_WEIGHT, _PERCEPTUAL_WEIGHT = 0.5, 1.0, 0.3
_LIGHT_COUNT = 4  # per example. Only one pair is rendered, but the latent loss is cheap and uses all pairs
_MIRROR_PROBABILITY = 0.5


@dataclass
class LightPairExamples(Examples):
    """One view under several lights, of which the first is the source and the second the target."""

    crops: list[list[Crop]]
    lights: RandomLights
    config: Config
    orientation: MapOrientation

    def draw(self, rng: np.random.Generator) -> Batch:
        """Draw the camera, the source and target images, and the encoder input and light map of every light."""
        subject_crops = self.crops[rng.integers(len(self.crops))]
        crop = subject_crops[rng.integers(len(subject_crops))].with_mirroring(rng.random() < _MIRROR_PROBABILITY)
        lights = [self.lights.draw(rng) for _ in range(_LIGHT_COUNT)]
        images, encoder_inputs = zip(
            *(prepare_network_inputs(*crop.render_image(light, self.config.image_size)) for light in lights),
            strict=True,
        )
        light_maps = [encode_light(light, crop.head_axes, self.orientation, self.config.map_shape) for light in lights]
        return {
            "camera": crop.camera,
            "source": images[0][0],
            "target": images[1][0],
            "encoder_inputs": torch.cat(encoder_inputs),
            "light_maps": torch.from_numpy(np.stack(light_maps)),
        }


class RelighterTask(Task):
    """Trains the relighter on LightPairExamples; without `perceptual`, that term is omitted."""

    learning_rate = 1e-3

    def __init__(self, model: Lite2Relight, perceptual: PerceptualDistance | None) -> None:
        super().__init__()
        self.model, self.perceptual = model.eval().requires_grad_(False), perceptual
        model.relighter.requires_grad_(True)

    def losses(self, batch: Batch) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Return the loss terms, and rows of source, relit and target images."""
        model, targets = self.model, batch["target"]
        # All ordered pairs of lights. Pair 1 is (0, 1): the source and the target.
        source_indices, target_indices = torch.cartesian_prod(*[torch.arange(_LIGHT_COUNT)] * 2).T
        with model.restrict_autocast():
            latents = model.encode_images(batch["encoder_inputs"].flatten(0, 1))
            latents = latents.view(len(targets), _LIGHT_COUNT, -1, model.config.latent_width)
            source_latents, target_latents = latents[:, source_indices], latents[:, target_indices]
            offsets = model.relighter(
                source_latents.flatten(0, 1), batch["light_maps"][:, target_indices].flatten(0, 1)
            )
            relit_latents = source_latents + offsets.view(len(targets), -1, *offsets.shape[1:])
            subjects = map(model.align_features, batch["source"][:, None], latents[:, 0], batch["camera"])
            relit_subjects = map(model.apply_latent, subjects, relit_latents[:, 1])
            images = torch.stack([model.render(subject).image for subject in relit_subjects])
        terms = {
            "latent": _LATENT_WEIGHT * functional.mse_loss(relit_latents, target_latents),
            "image": _IMAGE_WEIGHT * functional.l1_loss(images, targets),
        }
        if self.perceptual:
            terms["perceptual"] = _PERCEPTUAL_WEIGHT * self.perceptual(images, targets).mean()
        return terms, [batch["source"], images, targets]
