"""The paper's five losses, and auxiliary losses that use the stage's ground-truth lights and normals."""

import math
from dataclasses import dataclass
from types import MappingProxyType

import torch
from torch import Tensor
from torch.nn import functional

from ..resampling import pool_average
from .config import CODE_GAIN, FOREGROUND_LATENT_SIZE, LATENT_SIZE
from .model import OT3, SubjectEncoding

# The keys are the names of the terms in training logs.
PAPER_LOSS_WEIGHTS = MappingProxyType(
    {"reconstruction": 1, "relighting": 1, "augmented": 0.5, "feature cycle": 0.1, "consistency": 0.25}
)
AUXILIARY_LOSS_WEIGHTS = MappingProxyType(
    {
        "from an environment": 3,
        "to an environment": 0.5,
        "same code": 0.5,
        "background": 0.1,
        "shape": 1.5,
        "light removal": 2,
    }
)

# The images of one example: the source; the reference; the source person under the reference's light, rotated by -90, 0
# and 90 degrees; and the source person under a uniform white environment.
SOURCE, REFERENCE, TARGET_MINUS_90, TARGET, TARGET_PLUS_90, UNIFORM = range(6)
_ENCODED_IMAGES = [SOURCE, REFERENCE, TARGET_MINUS_90, TARGET_PLUS_90]

_LOBE_EPSILON = 1e-9
_MIN_NORMAL_LENGTH = 0.5  # after masking and pooling
_BACKGROUND_CHROMA_GAIN = 3  # from the light's log chroma to the background latent
_MEAN_COLOUR_EPSILON = 1e-3
_MEAN_COLOUR_WEIGHT = 0.2  # relative to the shading error


@dataclass(frozen=True)
class TrainingBatch:
    """Examples with six images apiece, indexed by `SOURCE` to `UNIFORM`."""

    images: Tensor  # [batch, 6, 3, size, size]
    masks: Tensor  # [batch, 6, 1, size, size]
    lobes: Tensor  # [batch, 6, LOBE_COUNT, 3]
    normals: Tensor  # [batch, 3, size, size], of the source; 0 where unknown
    noise: Tensor  # [batch, LATENT_SIZE], standard normal


def compute_losses(model: OT3, batch: TrainingBatch) -> tuple[dict[str, Tensor], list[Tensor]]:
    """Return the weighted loss terms, and preview images. For speed, some terms use only a part of the batch."""
    images, mask, batch_size = batch.images, batch.masks[:, SOURCE], len(batch.images)
    latents = model.encode_light(
        images[:, _ENCODED_IMAGES].flatten(0, 1), batch.masks[:, _ENCODED_IMAGES].flatten(0, 1)
    )
    codes = model.decode_codes(latents).unflatten(0, (batch_size, len(_ENCODED_IMAGES)))
    source_codes, reference_codes, minus_90_codes, plus_90_codes = codes.unbind(1)
    subject = model.encode_subject(images[:, SOURCE], mask, latents.view(batch_size, -1, LATENT_SIZE)[:, 0])

    def compute_l1_error(code: Tensor, image_index: int, subset: slice) -> Tensor:
        rendered = model.render_image(subject[subset], code[subset])
        return (mask[subset] * (rendered - images[subset, image_index])).abs().mean()

    first_eighth, first_half = slice(math.ceil(batch_size / 8)), slice(math.ceil(batch_size / 2))
    third_quarter = slice(batch_size // 2, max(batch_size * 3 // 4, batch_size // 2 + 1))
    last_quarter = slice(batch_size * 3 // 4, None)
    cycle_error = _compute_cycle_error(model, subject, mask, batch.noise, first_eighth)
    terms = {
        "reconstruction": compute_l1_error(source_codes[:, 1], SOURCE, first_eighth),
        "relighting": compute_l1_error(reference_codes[:, 1], TARGET, first_half),
        "feature cycle": cycle_error,
    }
    if model.config.without != "overcomplete":
        consistency_error = _compute_consistency_error(minus_90_codes, reference_codes, plus_90_codes)
        minus_90_error = compute_l1_error(reference_codes[:, 0], TARGET_MINUS_90, third_quarter)
        terms["augmented"] = minus_90_error + compute_l1_error(reference_codes[:, 2], TARGET_PLUS_90, last_quarter)
        terms["consistency"] = consistency_error
    auxiliary_terms, relit = _compute_auxiliary_losses(model, batch, subject, latents, reference_codes)
    weights = PAPER_LOSS_WEIGHTS | AUXILIARY_LOSS_WEIGHTS
    previews = [images[:, SOURCE], images[:, REFERENCE], relit * mask, images[:, TARGET] * mask]
    return {name: weights[name] * term for name, term in (terms | auxiliary_terms).items()}, previews


def _compute_cycle_error(model: OT3, subject: SubjectEncoding, mask: Tensor, noise: Tensor, subset: slice) -> Tensor:
    """Relight with the random latent `noise`; re-encoding should recover both it and the subject's features."""
    relit = model.render_image(subject[subset], model.decode_codes(noise[subset])[:, 1])
    recovered_latent = model.encode_light(relit, mask[subset])
    latent_error = recovered_latent[:, :FOREGROUND_LATENT_SIZE] - noise[subset, :FOREGROUND_LATENT_SIZE]
    feature_error = model.extract_features(relit, mask[subset]).float() - subject.features[subset]
    return feature_error.abs().mean() + latent_error.abs().mean()


def _compute_consistency_error(minus_90_codes: Tensor, reference_codes: Tensor, plus_90_codes: Tensor) -> Tensor:
    """Compare the codes [batch, 3, code_length] of three rotations of one light wherever they denote the same angle."""
    differences = [
        minus_90_codes[:, 1:] - reference_codes[:, :2],
        plus_90_codes[:, :2] - reference_codes[:, 1:],
        minus_90_codes[:, :1] - plus_90_codes[:, 2:],
    ]
    return torch.cat(differences, 1).abs().mean((0, 2)).sum()


def _compute_auxiliary_losses(
    model: OT3, batch: TrainingBatch, subject: SubjectEncoding, latents: Tensor, reference_codes: Tensor
) -> tuple[dict[str, Tensor], Tensor]:
    """Return the unweighted auxiliary terms, and the source relit with the ground-truth lobes."""
    images, mask, lobes = batch.images, batch.masks[:, SOURCE], batch.lobes[:, _ENCODED_IMAGES].flatten(0, 1)
    target_lobes = batch.lobes[:, TARGET_MINUS_90 : TARGET_PLUS_90 + 1]
    lobe_codes = model.lobes_to_code(target_lobes.flatten(0, 1)).unflatten(0, (-1, 3))
    relit = model.render_image(subject, lobe_codes[:, 1])
    rotation_indices = [1] if model.config.without == "overcomplete" else [0, 1, 2]
    normals = functional.pixel_shuffle(model.shape(subject.features), 2).float()
    target_normals = pool_average(batch.normals * mask, normals.shape[2])
    has_normal = target_normals.norm(dim=1, keepdim=True) > _MIN_NORMAL_LENGTH
    terms = {
        "from an environment": _compute_shading_error(relit, images[:, TARGET], mask),
        "to an environment": _compute_kl_divergence(lobes, model.predict_log_lobes(latents)),
        "same code": CODE_GAIN * (reference_codes - lobe_codes.detach())[:, rotation_indices].abs().mean(),
        "shape": ((normals - target_normals).abs() * has_normal).mean(),
    }
    if model.background:
        log_colour = lobes.sum(1).log()
        target_latent = _BACKGROUND_CHROMA_GAIN * (log_colour[:, ::2] - log_colour[:, 1:2])
        terms["background"] = (latents[:, FOREGROUND_LATENT_SIZE:] - target_latent).abs().mean()
    if subject.delighting_log_ratio is not None:
        delit = subject.apply_log_ratio(subject.delighting_log_ratio)
        terms["light removal"] = _compute_shading_error(delit, images[:, UNIFORM], mask)
    return terms, relit


def _compute_kl_divergence(target_lobes: Tensor, predicted_log_lobes: Tensor) -> Tensor:
    return (target_lobes * ((target_lobes + _LOBE_EPSILON).log() - predicted_log_lobes)).sum((1, 2)).mean()


def _compute_shading_error(predicted: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """Return the L1 error of values and gradients after matching the mean colours, plus that of the mean colours.

    The light's colour is ambiguous in a single photo, and its error would otherwise dominate that of the shading.
    """
    predicted_mean, target_mean = (
        ((image + 1) * mask).mean((2, 3), keepdim=True) + _MEAN_COLOUR_EPSILON for image in (predicted, target)
    )
    difference = functional.avg_pool2d(((predicted + 1) * (target_mean / predicted_mean) - 1 - target) * mask, 2)
    gradient_error = difference.diff(dim=2).abs().mean() + difference.diff(dim=3).abs().mean()
    return difference.abs().mean() + gradient_error + _MEAN_COLOUR_WEIGHT * (predicted_mean - target_mean).abs().mean()
