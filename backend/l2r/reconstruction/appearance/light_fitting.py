"""Inverse lighting: fitting the shading of skin as a non-negative sum of one-light-at-a-time images."""

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from ...core.types import Array
from ...imaging.tensor_maps import compute_dot, normalise_vectors
from ...rendering.brdf import MIN_VIEW_COSINE, SKIN_ROUGHNESS, evaluate_ggx

_MIN_SKIN_LUMINANCE = 0.08  # bounds the specular gain of dark skin
_NNLS_ITERATIONS_PER_LIGHT = 50
_REWEIGHTING_ITERATION_COUNT = 3
# In units of the skin's mean shading.
_BRIGHTNESS_OFFSET = 0.3  # a sample's weight is inversely proportional to its predicted shading plus this
_RELATIVE_RESIDUAL_SCALE, _ABSOLUTE_RESIDUAL_SCALE = 0.3, 0.1  # of the Cauchy loss


def compute_specular_gain(
    light_directions: Tensor, normals: Tensor, view_vectors: Tensor, skin_luminance: float
) -> Tensor:
    """Return the ratio [light_count, sample_count] of total to diffuse reflection, for skin of this albedo.

    `light_directions` is [light_count, 3]. `normals` and `view_vectors` are [3, sample_count], of any length.
    """
    lights = light_directions.T[..., None]
    normals, view_directions = normalise_vectors(normals[:, None]), normalise_vectors(view_vectors[:, None])
    half_vectors = normalise_vectors(view_directions + lights)
    n_dot_l = compute_dot(normals, lights).clamp(min=0)
    n_dot_v = compute_dot(normals, view_directions).clamp(min=MIN_VIEW_COSINE)
    n_dot_h, l_dot_h = compute_dot(normals, half_vectors), compute_dot(half_vectors, lights)
    brdf = evaluate_ggx(n_dot_h, l_dot_h, n_dot_l, n_dot_v, normals.new_tensor(SKIN_ROUGHNESS))[0]
    return 1 + brdf * torch.pi / max(skin_luminance, _MIN_SKIN_LUMINANCE)


def solve_light_weights(
    design_matrix: Array, target: Array, sample_weights: Array, prior: Array, ridge: Array
) -> tuple[Array, float]:
    """Solve weighted non-negative least squares, with a `ridge` penalty towards `prior` (both [light_count]).

    `design_matrix` is [sample_count, light_count]. Return the light weights, and their cost less a constant.
    """
    weighted_transpose = design_matrix.T * sample_weights / sample_weights.sum()
    normal_matrix = weighted_transpose @ design_matrix + np.diag(ridge)
    right_hand_side = weighted_transpose @ target + ridge * prior
    factor = np.linalg.cholesky(normal_matrix)
    max_iterations = _NNLS_ITERATIONS_PER_LIGHT * len(right_hand_side)
    weights = nnls(factor.T, np.linalg.solve(factor, right_hand_side), maxiter=max_iterations)[0]
    return weights, float(weights @ normal_matrix @ weights - 2 * weights @ right_hand_side)


def compute_robust_weights(
    design_matrix: Array, luminance: Array, confidence: Array, prior: Array, ridge: Array
) -> Array:
    """Return sample weights [sample_count] by iteratively reweighted least squares, starting from `confidence`.

    Bright samples get less weight, and outliers that no light explains get little.
    """
    sample_weights = confidence
    for _ in range(_REWEIGHTING_ITERATION_COUNT):
        predicted = design_matrix @ solve_light_weights(design_matrix, luminance, sample_weights, prior, ridge)[0]
        residual = (luminance - predicted) / (_RELATIVE_RESIDUAL_SCALE * predicted + _ABSOLUTE_RESIDUAL_SCALE)
        sample_weights = confidence / (predicted + _BRIGHTNESS_OFFSET) / (1 + residual**2)
    return sample_weights
