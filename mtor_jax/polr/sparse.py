"""Features that are mostly 0, as a column of many levels gives them. Their products take linear time."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

MANY = 64
"""With fewer features that are mostly 0, dense products are as fast."""


class Sparse(NamedTuple):
    """The features less their `origin`, which centres those that are not mostly 0 and keeps their digits."""

    matrix: csr_array
    origin: np.ndarray


def as_sparse(features: np.ndarray) -> Sparse | None:
    if features.shape[1] < MANY:
        return None
    filled = features != 0
    full = np.count_nonzero(filled, axis=0) > len(features) / 20
    if (~full).sum() < max(MANY, 4 * int(full.sum())):
        return None
    origin = np.zeros(len(full))
    origin[full] = features[:, full].mean(0)
    rows, columns = np.divmod(np.flatnonzero(filled | full), len(full))
    return Sparse(
        csr_array((features[rows, columns] - origin[columns], (rows, columns)), features.shape), origin
    )


def squares(matrix: csr_array, weights: np.ndarray) -> np.ndarray:
    """The weighted sums of the products of its columns."""
    return (matrix.T @ (diags_array(weights) @ matrix)).toarray()
