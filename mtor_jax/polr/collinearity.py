"""Finds the features that others determine."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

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


def find_collinearity(features: np.ndarray, weights: np.ndarray) -> Collinearity:
    """A Cholesky factorisation of the correlations that passes over each feature with nothing of its own."""
    count = features.shape[1]
    varies = np.ptp(features, axis=0) > 0
    centred = (features - np.average(features, 0, weights)) * np.sqrt(weights)[:, None]
    centred /= np.where(varies, np.linalg.norm(centred, axis=0), np.inf)
    correlation, root = centred.T @ centred, np.zeros((count, count))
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
