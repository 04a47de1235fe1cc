"""The specular BRDF, from cosines between the normal (n), the light (l), the view (v) and the half vector (h)."""

import math

import torch
from torch import Tensor

SKIN_REFLECTANCE = 0.028  # at normal incidence, for an index of refraction of 1.4
SKIN_ROUGHNESS = 0.48
MIN_VIEW_COSINE = 0.05  # callers clamp n_dot_v to this

_GRAZING_REFLECTANCE = 0.5  # the scale of the Fresnel term for a directional light
_AMBIENT_GRAZING_REFLECTANCE = 0.12  # the same, averaged over a rough lobe
_MASKING_OFFSET = 0.05  # bounds the BRDF at grazing angles


def evaluate_ggx(n_dot_h: Tensor, l_dot_h: Tensor, n_dot_l: Tensor, n_dot_v: Tensor, roughness: Tensor) -> Tensor:
    """Return the GGX BRDF per steradian, with Schlick's Fresnel and Hammon's approximation of Smith's masking."""
    alpha = roughness * roughness
    distribution = (alpha / (n_dot_h.square() * (alpha * alpha - 1) + 1)).square_() / math.pi
    complement = 1 - l_dot_h
    fresnel = complement.square().square_().mul_(complement).mul_(_GRAZING_REFLECTANCE).add_(SKIN_REFLECTANCE)
    masking_denominator = torch.lerp(2 * n_dot_l * n_dot_v, n_dot_l + n_dot_v, alpha).add_(_MASKING_OFFSET)
    return distribution.mul_(fresnel).div_(masking_denominator).mul_(0.5)


def compute_ambient_reflectance(n_dot_v: Tensor) -> Tensor:
    """Return the directional albedo of rough skin: the fraction of uniform light that it reflects specularly."""
    return (1 - n_dot_v).square_().square_().mul_(_AMBIENT_GRAZING_REFLECTANCE).add_(SKIN_REFLECTANCE)
