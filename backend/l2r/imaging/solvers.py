"""Sparse linear solvers for fields on a pixel grid."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..core.types import Array

_DIAGONAL_REGULARISATION = 1e-9  # keeps the system positive definite where no data term reaches


def solve_positive_definite(matrix: sparse.sparray, right_hand_side: Array) -> Array:
    """Solve a sparse, symmetric, positive-definite system by LU factorisation in float64."""
    options = {"SymmetricMode": True}
    factorisation = splu(sparse.csc_array(matrix), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    return factorisation.solve(right_hand_side.astype(np.float64))


def solve_screened_poisson(
    target: Array, data_weight: Array, horizontal_weights: Array | None = None, vertical_weights: Array | None = None
) -> Array:
    """Return the float32 field that minimises `data_weight * (field - target)^2` plus its squared gradient.

    `target` and `data_weight` are [height, width]; an infinite weight is a Dirichlet constraint. `horizontal_weights`
    [height, width - 1] and `vertical_weights` [height - 1, width] weight the differences between adjacent pixels, and
    are 1 unless both are given.
    """
    height, width = data_weight.shape
    adjacency = _build_grid_adjacency(height, width, horizontal_weights, vertical_weights)
    is_free = np.isfinite(data_weight).ravel()
    field, free_weight = target.astype(np.float64).ravel(), data_weight.ravel()[is_free]
    if is_free.any():
        free_rows = adjacency[is_free]
        diagonal = free_rows.sum(1) + free_weight + _DIAGONAL_REGULARISATION
        matrix = sparse.diags_array(diagonal) - free_rows[:, is_free]
        field[is_free] = solve_positive_definite(matrix, free_weight * field[is_free] + free_rows @ (field * ~is_free))
    return field.reshape(height, width).astype(np.float32)


def _build_grid_adjacency(
    height: int, width: int, horizontal_weights: Array | None, vertical_weights: Array | None
) -> sparse.csr_array:
    """Return the symmetric adjacency matrix [pixels, pixels] of the 4-connected grid."""
    indices = np.arange(height * width).reshape(height, width)
    edge_starts = np.concatenate([indices[:, :-1].ravel(), indices[:-1].ravel()])
    edge_ends = np.concatenate([indices[:, 1:].ravel(), indices[1:].ravel()])
    if horizontal_weights is None or vertical_weights is None:
        edge_weights = np.ones(len(edge_starts))
    else:
        edge_weights = np.concatenate([horizontal_weights.ravel(), vertical_weights.ravel()])
    upper_triangle = sparse.csr_array(
        (edge_weights.astype(np.float64), (edge_starts, edge_ends)), shape=(indices.size, indices.size)
    )
    return upper_triangle + upper_triangle.T
