"""Train a generator, an encoder and AFA jointly: from one view of a person, render that view and another."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from l2r_models.lite2relight import Config, Lite2Relight
from l2r_models.lite2relight.afa import EqualisedConv
from l2r_models.lite2relight.preprocessing import prepare_network_inputs
from l2r_models.lite2relight.stylegan import StyledConv
from l2r_models.resampling import pool_average

from ..stage.lights import RandomLights
from .crops import Crop
from .trainer import Batch, Examples, Task

_MIRROR_PROBABILITY = 0.5
_EXPOSURE_LOG_MEAN_STD = 0.1, 0.25
_DENSITY_INITIAL_GAIN = 12  # an opaque surface needs a density of several tens
_AFFINE_INITIAL_GAIN, _NOISE_INITIAL_GAIN = 0.1, 0.1
_EQUALISED_RATE_MULTIPLIER = 40  # StyleGAN's weights are stored with unit variance, so they need larger steps
_THUMBNAIL_SIZE = 8
_AFA_INTERVAL = 4  # AFA, the most expensive part, runs on one in this many examples
_THUMBNAIL_WEIGHT, _GRADIENT_WEIGHT, _RAW_IMAGE_WEIGHT, _MATTE_WEIGHT = 5, 0.5, 0.5, 0.5


@dataclass
class ViewPairExamples(Examples):
    """Two views of one subject under one light."""

    crops: list[list[Crop]]
    lights: RandomLights
    config: Config

    def draw(self, rng: np.random.Generator) -> Batch:
        """Draw the encoder's input from the first view, and images, mattes, ray distances and cameras of both."""
        subject_crops = self.crops[rng.integers(len(self.crops))]
        is_mirrored = rng.random() < _MIRROR_PROBABILITY
        indices = np.resize(rng.permutation(len(subject_crops)), 2)
        pair = [subject_crops[index].with_mirroring(is_mirrored) for index in indices]
        light, gain = self.lights.draw(rng), np.float32(np.exp(rng.normal(*_EXPOSURE_LOG_MEAN_STD)))
        renders = [crop.render_image(light, self.config.image_size, float(gain)) for crop in pair]
        (source_image, encoder_input), (novel_image, _) = (prepare_network_inputs(*render) for render in renders)
        return {
            "encoder_input": encoder_input[0],
            "images": torch.cat([source_image, novel_image]),
            "mattes": torch.stack([matte / 255 for _, matte in renders]),
            "distances": torch.stack([crop.compute_ray_distances(self.config.render_size) for crop in pair]),
            "cameras": torch.stack([crop.camera for crop in pair]),
        }


def create_untrained_model(config: Config) -> Lite2Relight:
    """Return a model with random weights, except that AFA and the relighter start as the identity."""
    model = Lite2Relight(config)
    with torch.no_grad():
        model.decoder.second.weight[0] *= _DENSITY_INITIAL_GAIN
        model.decoder.second.weight[0] -= model.decoder.second.weight[0].mean()
        for attention, constant in ((model.afa.cross_att_gamma, 1), (model.afa.cross_att_beta, 0)):
            identity = torch.eye(attention.linear1.in_features)  # relu(x) - relu(-x) cancels the residual x
            attention.linear1.weight.copy_(torch.cat([identity, -identity]))
            attention.linear2.weight.copy_(-attention.linear1.weight.T)
            attention.linear1.bias.zero_()
            attention.linear2.bias.fill_(constant)
        for name, parameter in model.named_parameters():
            if re.search(r"relighter.*fc2|swin.*norm[12]", name):
                parameter.zero_()
            elif name.endswith("affine.weight"):
                parameter.mul_(_AFFINE_INITIAL_GAIN)
        for layer in model.backbone.modules():
            if isinstance(layer, StyledConv) and layer.noise_const is not None and layer.noise_strength is not None:
                # As a parameter, the noise learns the detail of the mean face.
                layer.noise_const = nn.Parameter(_NOISE_INITIAL_GAIN * layer.noise_const)
                layer.noise_strength.fill_(1)
    return model


class ReconstructionTask(Task):
    """Trains everything but the relighter on ViewPairExamples."""

    learning_rate = 4e-4

    def __init__(self, model: Lite2Relight) -> None:
        super().__init__()
        self.model = model.eval()  # AFA's batches are too small for batch statistics
        model.relighter.requires_grad_(False)
        # Every row of a latent must decode to a thumbnail, or the latent collapses to the few directions used early on.
        self.thumbnail = nn.Linear(model.config.latent_width, 3 * _THUMBNAIL_SIZE**2)
        nn.init.zeros_(self.thumbnail.weight)

    def build_parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        """Give the layers with an equalised learning rate a group with a larger rate."""
        model = self.model
        afa_layers = [layer for layer in model.afa.modules() if isinstance(layer, EqualisedConv)]
        modules = model.backbone, model.decoder, model.superresolution, *afa_layers
        equalised = dict.fromkeys(parameter for module in modules for parameter in module.parameters())
        others = [
            parameter for parameter in self.parameters() if parameter.requires_grad and parameter not in equalised
        ]
        return [
            {"params": list(equalised), "lr": learning_rate * _EQUALISED_RATE_MULTIPLIER},
            {"params": others, "lr": learning_rate},
        ]

    def losses(self, batch: Batch) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Return the loss terms, and rows of targets and renders for the source view and the novel view."""
        model, targets = self.model, batch["images"]
        with model.restrict_autocast():
            latents = model.encode_images(batch["encoder_input"])
            renders = [
                self._render_views(latent, cameras, None if index % _AFA_INTERVAL else targets[index, :1])
                for index, (latent, cameras) in enumerate(zip(latents, batch["cameras"], strict=True))
            ]
        images, raw_images, weights, distances = (torch.stack(outputs) for outputs in zip(*renders, strict=True))
        opacity, target_distances = (
            weights.sum(-1).view_as(batch["distances"]),
            batch["distances"].flatten(2)[..., None],
        )
        error, raw_shape = images - targets, raw_images.shape[-2:]
        thumbnails = pool_average(batch["encoder_input"], _THUMBNAIL_SIZE).flatten(1)[:, None]
        raw_targets = pool_average(targets.flatten(0, -4), raw_shape).view_as(raw_images)
        terms = {
            "thumbnail": _THUMBNAIL_WEIGHT * (self.thumbnail(latents) - thumbnails).square().mean(),
            "image": error.abs().mean(),
            "edges": _GRADIENT_WEIGHT * (error.diff(dim=-1).abs().mean() + error.diff(dim=-2).abs().mean()),
            "depth": (weights * (distances - target_distances).abs() * (target_distances > 0)).sum(-1).mean(),
            "raw": _RAW_IMAGE_WEIGHT * functional.l1_loss(raw_images, raw_targets),
            "matte": _MATTE_WEIGHT * functional.l1_loss(opacity, pool_average(batch["mattes"], raw_shape)),
        }
        return terms, [targets[:, 0], images[:, 0], targets[:, 1], images[:, 1]]

    def _render_views(self, latent: Tensor, cameras: Tensor, source_image: Tensor | None) -> list[Tensor]:
        """Return images, raw images before super-resolution, and the weights and distances of the ray samples.

        AFA runs only if `source_image`, the target of the first camera, is given.
        """
        model = self.model
        features, partial_planes = model.backbone.run_low_blocks(latent)
        if source_image is not None:
            with torch.no_grad():
                reconstruction = self._render_views(latent, cameras[:1], None)[0]
            features = model.afa(source_image, reconstruction, features, model.precision)
        field = model.build_field(model.backbone.run_high_blocks(features, partial_planes, latent, model.precision)[0])
        renders = [model.volume_renderer.render_features(field, camera) for camera in cameras]
        feature_images = torch.stack([feature_image for feature_image, _ in renders])
        images = model.superresolution(feature_images, model.superresolution.compute_kernels(latent, model.precision))
        weights = torch.stack([geometry.weights for _, geometry in renders])
        distances = torch.stack([geometry.distances for _, geometry in renders])
        return [images, feature_images[:, :3], weights, distances]
