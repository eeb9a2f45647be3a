"""Maximises the likelihood by Newton's method, in float64, and finds the parameters that have no maximum.

Where features separate the grades, the likelihood rises for ever along some directions, and its curvature
there vanishes. The parameters that those directions leave alone still converge, and keep their meaning.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import scipy.linalg
import scipy.special

from mtor_jax.polr.likelihood import Derivatives, derivatives

_BLOCK_ROWS = 512
_MAX_STEPS = 200
_TOLERANCE = 1e-8  # the squared length of a step, in standard errors
_FLAT = 1e-6  # a row's mean curvature, along a direction of unit variance, that counts as none
_ROUNDING = 1e-13


class Maximum(NamedTuple):
    """The parameters are the coefficients, and then the cuts.

    Attributes:
        finite: for each parameter, whether the likelihood has a maximum in it.
        inverse: of the observed information; it holds for the finite parameters.
        slopes: as in `Derivatives`.
    """

    parameters: np.ndarray
    finite: np.ndarray
    inverse: np.ndarray
    slopes: np.ndarray
    log_likelihood: float


def maximise(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray, ridge: np.ndarray | None = None
) -> Maximum:
    """Every label from 0 to the greatest must occur, and no features be collinear unless under the `ridge`.

    `ridge` adds `Σ ridge_j β_j² / 2` to the loss.
    """
    count, total = features.shape[1], weights.sum()
    ridge = np.zeros(count) if ridge is None else ridge
    centre = weights @ features / total
    white = features - centre
    root = np.linalg.cholesky((white.T @ (weights[:, None] * white) + np.diag(ridge)) / total)
    whiten = np.linalg.inv(root).T
    white = white @ whiten
    cuts = scipy.special.logit(np.bincount(labels, weights).cumsum()[:-1] / total)
    back = scipy.linalg.block_diag(whiten, np.eye(len(cuts)))  # to the features as they were given
    back[count:, :count] = centre @ whiten
    penalty = back[:count].T @ (ridge[:, None] * back[:count])

    with jax.enable_x64():
        evaluate = _evaluator(white, labels, weights, penalty)
        point, at, step = _descend(evaluate, np.r_[np.zeros(count), cuts], _ROUNDING * total)

    curvatures, directions = np.linalg.eigh(at.hessian)
    still_moving = max(np.abs(white @ step[:count]).max(), np.abs(step[count:]).max()) > 0.1
    flat = still_moving & (curvatures < _FLAT * total)
    spreads = back @ directions / np.sqrt(np.maximum(curvatures, _ROUNDING * total))
    inverse = spreads[:, ~flat] @ spreads[:, ~flat].T
    finite = np.sum(spreads[:, flat] ** 2, axis=1) < np.diag(inverse)
    return Maximum(back @ point, finite & (at.gradient @ step < _TOLERANCE), inverse, at.slopes, -at.loss)


def _descend(
    evaluate: Callable[[np.ndarray], Derivatives], point: np.ndarray, least_curvature: float
) -> tuple[np.ndarray, Derivatives, np.ndarray]:
    """The last point, the derivatives there, and the step that would come next."""
    at = evaluate(point)
    for _ in range(_MAX_STEPS):
        curvatures, directions = np.linalg.eigh(at.hessian)
        step = directions @ (at.gradient @ directions / np.maximum(curvatures, least_curvature))
        if at.gradient @ step < _TOLERANCE:
            break
        for share in 0.5 ** np.arange(50):  # cuts out of order give NaN, which is refused too
            if (there := evaluate(point - share * step)).loss <= at.loss * (1 + _ROUNDING):
                point, at = point - share * step, there
                break
        else:
            break
    return point, at, step


def _evaluator(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray, penalty: np.ndarray
) -> Callable[[np.ndarray], Derivatives]:
    """Rows go in blocks of one size, and widths are rounded up, so that tasks and folds compile just once."""
    (rows, count), top = features.shape, int(labels.max())
    width, cut_width = _round_up(count, 16), _round_up(top, 4)
    used = np.r_[:count, width : width + top]

    def block(array: np.ndarray, start: int, *shape: int) -> jax.Array:
        return jax.device_put(_padded(array[start : start + _BLOCK_ROWS], _BLOCK_ROWS, *shape))

    blocks = [
        (block(features, start, width), block(labels, start), block(weights, start))
        for start in range(0, rows, _BLOCK_ROWS)
    ]

    def evaluate(point: np.ndarray) -> Derivatives:
        coef, cuts = _padded(point[:count], width), _padded(point[count:], cut_width)
        loss, gradient, hessian, slopes = point @ penalty @ point / 2, penalty @ point, penalty, []
        for arrays in blocks:
            part = Derivatives(*map(np.asarray, derivatives(coef, cuts, top, *arrays)))
            loss, gradient = loss + part.loss, gradient + part.gradient[used]
            hessian = hessian + part.hessian[used][:, used]
            slopes.append(part.slopes[:, : 1 + top])
        return Derivatives(float(loss), gradient, hessian, np.concatenate(slopes)[:rows])

    return evaluate


def _round_up(count: int, least: int) -> int:
    return max(least, 1 << (count - 1).bit_length())


def _padded(array: np.ndarray, *shape: int) -> np.ndarray:
    padded = np.zeros(shape, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded
