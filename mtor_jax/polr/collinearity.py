"""Finds the features that others determine."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from mtor_jax.polr import sparse
from mtor_jax.rows import blocks

_DETERMINED = 1e-9  # the share of a feature's variance that is its own; float32 columns leave about 1e-13


class Collinearity(NamedTuple):
    """For each feature:

    Attributes:
        kept: whether it adds anything to the features before it.
        partners: the features with which it is exactly collinear. None of them has an effect of its own.
        inflation: the factor by which the other kept features inflate its coefficient's variance.
    """

    kept: np.ndarray
    partners: list[set[int]]
    inflation: np.ndarray


def moments(features: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted means, and the weighted sums of the products of the deviations from them."""
    centre, squares = weights @ features / weights.sum(), np.zeros((features.shape[1],) * 2)
    if not isinstance(features, np.ndarray):
        return centre, sparse.squares(features, weights) - weights.sum() * np.outer(centre, centre)
    for block in blocks(len(features)):
        scaled = (features[block] - centre) * np.sqrt(weights[block, None])
        squares += scaled.T @ scaled
    return centre, squares


def find_collinearity(features: np.ndarray, weights: np.ndarray) -> Collinearity:
    """A Cholesky factorisation of the correlations that passes over each feature with nothing of its own."""
    count = features.shape[1]
    varies = np.ptp(features, axis=0) > 0
    squares = moments(found.matrix if (found := sparse.as_sparse(features)) else features, weights)[1]
    norms = np.sqrt(np.where(varies, np.diag(squares), np.inf))
    correlation, root = squares / np.outer(norms, norms), np.zeros((count, count))
    kept, partners = np.zeros(count, bool), [set[int]() for _ in range(count)]
    for feature in np.flatnonzero(varies):
        rest = correlation[feature:, feature] - root[feature:] @ root[feature]
        if rest[0] > _DETERMINED:
            kept[feature], root[feature:, feature] = True, rest / np.sqrt(rest[0])
            continue
        shares = scipy.linalg.solve_triangular(root[kept][:, kept].T, root[feature, kept])
        together = {int(feature), *np.flatnonzero(kept)[np.abs(shares) > 1e-4].tolist()}
        for member in together:
            partners[member] |= together - {member}
    inflation = np.ones(count)
    inflation[kept] = np.sum(np.linalg.inv(root[kept][:, kept]) ** 2, axis=0)
    return Collinearity(kept, partners, inflation)
