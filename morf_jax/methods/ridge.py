"""Ridge regression in closed form, with the scores that each patient gets from a fit without them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

PENALTIES = np.logspace(-1, 1.5, 11)
"""For features whose squares sum to about 1 in a row. With more, a left-out row's own absence would show."""


class Ridge(NamedTuple):
    """`scores` are each row's, from the other groups' rows, and `error` is their mean squared error."""

    width: int
    penalty: float
    error: float
    scores: np.ndarray


def cross_validated(
    features: np.ndarray, widths: Sequence[int], targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> list[Ridge]:
    """For the first so many features, in each of `widths`, the fit with the best of `PENALTIES`.

    With `A` the inverse of the penalised Gram matrix, a group `g` that is left out has the residuals
    `A[g, g]⁻¹ (A y)[g]`. So one decomposition serves every penalty and every group. All weights are above 0.
    """
    roots, order = np.sqrt(weights, dtype=np.float32)[:, None], np.argsort(groups, kind="stable")
    members = np.split(order, np.unique(groups[order], return_index=True)[1][1:])
    by_size = [np.stack([one for one in members if len(one) == size]) for size in set(map(len, members))]
    found = []
    for width in widths:
        values, vectors = np.linalg.eigh(_gram(features[:, :width], roots))
        turned, fits = vectors.T @ (roots * targets).astype(np.float32), []
        for penalty in PENALTIES.tolist():
            scaled = vectors / (values + penalty)
            residuals = scaled @ turned
            for rows in by_size:
                residuals[rows] = np.linalg.solve(scaled[rows] @ vectors[rows].mT, residuals[rows])
            error = float(np.mean(residuals**2) / weights.mean())
            fits.append(Ridge(width, penalty, error, (targets - residuals / roots).astype(np.float32)))
        found.append(min(fits, key=lambda fit: fit.error))
    return found


def coefficients(
    ridge: Ridge, features: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel, `(features, targets)`, and the bias of that regression on these rows."""
    roots, used = np.sqrt(weights)[:, None], features[:, : ridge.width]
    dual = roots * np.linalg.solve(_gram(used, roots) + ridge.penalty * np.eye(len(used)), roots * targets)
    return np.pad(used.T @ dual / ridge.width, ((0, features.shape[1] - ridge.width), (0, 0))), dual.sum(0)


def _gram(features: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """The 1 is the bias. Without it, the other rows of centred data would add up to the one left out."""
    return (features @ features.T / features.shape[1] + 1) * roots * roots.T
