"""SVOREC's quadratic programme, by Mehrotra's primal-dual interior-point method.

    minimise ½‖w‖² + Σ_j c_j ξ_j   subject to   σ_j (s_i - θ_k) ≥ 1 - ξ_j,   ξ_j ≥ 0,   θ_k ≤ θ_{k+1}

A term `j` pairs a row `i` with the threshold below its class (σ = 1) or above it (σ = -1). The scores
are `s = Kβ`, where `β_i` sums `σ_j α_j` over the row's terms. A Newton step reduces to one Cholesky
factorisation, of rows × rows for a kernel and of features × features without one, and the number of steps
hardly depends on the cost, which is what makes a search over costs affordable.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

_TOLERANCE = 1e-6
_MAX_STEPS = 80

Smoother = Callable[[np.ndarray], np.ndarray]


class LinearKernel(NamedTuple):
    """`K = X Xᵀ`, never formed."""

    features: np.ndarray

    def times(self, beta: np.ndarray) -> np.ndarray:
        return self.features @ (self.features.T @ beta)

    def smoother(self, stiffness: np.ndarray) -> Smoother:
        """Multiplies by `K (I + diag(stiffness) K)⁻¹`."""
        x, scaled = self.features, self.features * np.sqrt(stiffness)[:, None]
        factor = cho_factor(np.eye(x.shape[1]) + scaled.T @ scaled, check_finite=False)
        return lambda columns: x @ cho_solve(factor, x.T @ columns, check_finite=False)


class GramKernel(NamedTuple):
    gram: np.ndarray

    def times(self, beta: np.ndarray) -> np.ndarray:
        return self.gram @ beta

    def smoother(self, stiffness: np.ndarray) -> Smoother:
        matrix = self.gram.copy()
        matrix[np.diag_indices_from(matrix)] += 1 / stiffness
        factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
        return lambda columns: self.gram @ cho_solve(factor, columns / stiffness[:, None], check_finite=False)


class HingeSolution(NamedTuple):
    beta: np.ndarray
    thresholds: np.ndarray
    objective: float
    converged: bool


class _Terms(NamedTuple):
    """`signed_cuts` is `(terms, thresholds)`, with σ at each term's own. The order is `gaps @ θ ≥ 0`."""

    rows: np.ndarray
    signs: np.ndarray
    signed_cuts: np.ndarray
    costs: np.ndarray
    gaps: np.ndarray

    def by_row(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows, self.signs * values)

    def split(self, stacked: np.ndarray) -> list[np.ndarray]:
        return np.split(stacked, [len(self.rows), 2 * len(self.rows)])


class _Iterate(NamedTuple):
    """`duals` stacks α, `c - α` and the order's multipliers; `slacks` stacks what each multiplies."""

    duals: np.ndarray
    slacks: np.ndarray
    thresholds: np.ndarray


def solve_hinge(kernel: LinearKernel | GramKernel, labels: np.ndarray, costs: np.ndarray) -> HingeSolution:
    """Solves for labels that use every class `0..C-1`, `C ≥ 2`, and a positive cost for each row."""
    terms = _make_terms(labels, costs)
    count, thresholds = len(terms.rows), np.arange(labels.max(), dtype=float)
    duals = np.concatenate([terms.costs / 2, terms.costs / 2, np.full(len(terms.gaps), costs.mean())])
    point = _Iterate(duals, np.ones(len(duals)), thresholds)
    for _ in range(_MAX_STEPS):
        alpha, _, order = terms.split(point.duals)
        beta = terms.by_row(alpha)
        scores = kernel.times(beta)
        margins = terms.signs * scores[terms.rows] - terms.signed_cuts @ point.thresholds
        objective = beta @ scores / 2 + terms.costs @ np.maximum(1 - margins, 0)
        imbalance = terms.signed_cuts.T @ alpha - terms.gaps.T @ order
        gap = abs(objective - (alpha.sum() - beta @ scores / 2)) / objective
        solution = HingeSolution(beta, point.thresholds, objective, gap < 100 * _TOLERANCE)
        if max(gap, np.abs(imbalance).max() / alpha.sum()) < _TOLERANCE:
            break
        shortfall = margins + point.slacks[count : 2 * count] - 1 - point.slacks[:count]
        try:
            point = _mehrotra_step(point, _newton_system(kernel, terms, point, shortfall, imbalance))
        except np.linalg.LinAlgError:  # float64 has run out, and `solution` says how close that is
            break
    return solution


def _make_terms(labels: np.ndarray, costs: np.ndarray) -> _Terms:
    above, below, identity = (
        np.flatnonzero(labels > 0),
        np.flatnonzero(labels < labels.max()),
        np.eye(labels.max()),
    )
    rows, signs = np.concatenate([above, below]), np.repeat([1.0, -1.0], [len(above), len(below)])
    cuts = identity[labels[rows] - (signs > 0)]
    return _Terms(rows, signs, signs[:, None] * cuts, costs[rows], np.diff(identity, axis=0))


def _newton_system(
    kernel: LinearKernel | GramKernel,
    terms: _Terms,
    point: _Iterate,
    shortfall: np.ndarray,
    imbalance: np.ndarray,
) -> Callable[[np.ndarray], _Iterate]:
    """Factorises once. The result maps a wanted change in `duals * slacks` to the step that makes it."""
    cuts, gaps = terms.signed_cuts, terms.gaps
    margin_ratio, hinge_ratio, order_ratio = terms.split(point.slacks / point.duals)
    stiffness = 1 / (margin_ratio + hinge_ratio)
    smooth = kernel.smoother(np.bincount(terms.rows, stiffness))
    coupling = np.stack([terms.by_row(stiffness * column) for column in cuts.T], axis=1)
    smoothed = smooth(coupling)
    schur = (cuts.T * stiffness) @ cuts - coupling.T @ smoothed + (gaps.T / order_ratio) @ gaps

    def direction(wanted: np.ndarray) -> _Iterate:
        on_margin, on_hinge, on_order = terms.split(wanted / point.duals)
        pull = stiffness * (on_margin - on_hinge - shortfall)
        scores = smooth(terms.by_row(pull)[:, None])[:, 0]
        right = coupling.T @ scores - cuts.T @ pull - imbalance + gaps.T @ (on_order / order_ratio)
        thresholds = np.linalg.solve(schur, right)
        scores = scores + smoothed @ thresholds
        alpha = pull - stiffness * (terms.signs * scores[terms.rows] - cuts @ thresholds)
        duals = np.concatenate([alpha, -alpha, (on_order - gaps @ thresholds) / order_ratio])
        return _Iterate(duals, (wanted - point.slacks * duals) / point.duals, thresholds)

    return direction


def _mehrotra_step(point: _Iterate, direction: Callable[[np.ndarray], _Iterate]) -> _Iterate:
    products = point.duals * point.slacks
    predictor = direction(-products)
    reached = _advance(point, predictor, 1.0)
    target = products.mean() * (reached.duals @ reached.slacks / products.sum()) ** 3
    return _advance(point, direction(target - products - predictor.duals * predictor.slacks), 0.99)


def _advance(point: _Iterate, step: _Iterate, share: float) -> _Iterate:
    """Takes the whole step, or `share` of the way to where a dual or a slack would reach zero."""
    fastest = max(np.max(-step.duals / point.duals), np.max(-step.slacks / point.slacks))
    length = share / max(fastest, share)
    return _Iterate(*(now + length * change for now, change in zip(point, step, strict=True)))
