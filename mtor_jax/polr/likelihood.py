"""The one likelihood: `P(y ≤ k) = F(θ_k - x·β - z·γ_k - σ u)`, with a standard normal `u` for each cluster.

A row's loss depends on the parameters only through the two ends of its grade, which are linear in them. So
the chain rule leaves matrix products. Without clusters, the quadrature over `u` has one node, at 0.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.special
from scipy.sparse import csr_array, diags_array

from mtor_jax.polr.links import row_derivatives
from mtor_jax.polr.sparse import squares
from mtor_jax.rows import blocks

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(21)
NODE_WEIGHTS /= NODE_WEIGHTS.sum()


Matrix = Any
"""A sparse array or, where it is so small that this is faster, a dense one."""


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _scaled(factors: np.ndarray, matrix: Matrix) -> Matrix:
    return factors[:, None] * matrix if isinstance(matrix, np.ndarray) else diags_array(factors) @ matrix


def membership(codes: np.ndarray, size: int = 0) -> csr_array:
    """The matrix that sums rows by their codes."""
    shape = max(size, codes.max(initial=-1) + 1), len(codes)
    return csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), shape)


@dataclass
class Likelihood:
    """A point holds `β`, and then the rest.

    Attributes:
        ends: for each row's lower and upper end, the matrix that gives `θ_k - z·γ_k` from the rest.
        beyond: for the same, 0, or an infinity where the grade has no such end.
        spread: the place of `σ` in the rest, if there are `clusters`.
    """

    link: str
    features: Matrix
    ends: tuple[Matrix, Matrix]
    beyond: tuple[np.ndarray, np.ndarray]
    weights: np.ndarray
    clusters: np.ndarray | None
    spread: int
    _modes: Any = field(default=0.0, init=False)

    @cached_property
    def members(self) -> csr_array:
        assert self.clusters is not None
        return membership(self.clusters)

    @cached_property
    def outer(self) -> np.ndarray:
        """`(clusters, 1)`: the weight outside each integral. Those within are scaled to a mean of 1."""
        return (self.members @ self.weights / self.members.sum(1))[:, None]

    def at(self, point: np.ndarray) -> "Derivatives | None":
        """None where some row's cuts are out of order."""
        coef, rest = np.split(point, [self.features.shape[1]])
        scores = self.features @ coef
        lower, upper = (end @ rest + far - scores for end, far in zip(self.ends, self.beyond, strict=True))
        if not (lower < upper).all():
            return None
        if self.clusters is None:
            parts = row_derivatives(self.link, lower, upper)
            return Derivatives(self, float(parts[0] @ self.weights), parts[1:] * self.weights)
        modes, widths = self._adapt(lower, upper, rest[self.spread])
        nodes = modes[:, None] + widths[:, None] * NODES
        shifts = rest[self.spread] * nodes[self.clusters]
        parts = row_derivatives(self.link, lower[:, None] - shifts, upper[:, None] - shifts)
        parts *= self.weights[:, None]
        logs = np.log(widths[:, None] * NODE_WEIGHTS) + (NODES**2 - nodes**2) / 2
        logs -= self.members @ parts[0] / self.outer
        totals = scipy.special.logsumexp(logs, axis=1, keepdims=True)
        posterior = Posterior(modes, widths, nodes, np.exp(logs - totals), parts[1:], self.clusters)
        return Derivatives(self, -float(np.sum(self.outer * totals)), posterior.mean(0), posterior)

    def _adapt(self, lower: np.ndarray, upper: np.ndarray, spread: float) -> tuple[np.ndarray, np.ndarray]:
        """The mode and the width of each cluster's `u`, by Newton's method from the last ones."""
        count = self.members.shape[0]
        modes, steps, least, bends = self._modes, np.zeros(count), np.full(count, np.inf), np.ones(count)
        for _ in range(60):
            trial = modes - steps
            shifts = spread * trial[self.clusters]
            parts = row_derivatives(self.link, lower - shifts, upper - shifts) * self.weights
            loss, low, up, low_low, low_up, up_up = (self.members @ parts.T / self.outer).T
            better = (loss := loss + trial**2 / 2) <= least + 1e-9
            modes, least = np.where(better, trial, modes), np.where(better, loss, least)
            bends = np.where(better, np.maximum(1 + spread**2 * (low_low + 2 * low_up + up_up), 0.5), bends)
            steps = np.where(better, (trial - spread * (low + up)) / bends, steps / 2)
            if not np.abs(steps).max() > 1e-6:
                break
        self._modes = modes
        return modes, bends**-0.5


@dataclass
class Posterior:
    """Each cluster's `u` given its rows: `(clusters, nodes)` of them, and the rows' derivatives at each."""

    modes: np.ndarray
    widths: np.ndarray
    nodes: np.ndarray
    shares: np.ndarray
    parts: np.ndarray
    clusters: np.ndarray

    def mean(self, power: int) -> np.ndarray:
        """Of each row's derivatives times `u ** power`."""
        return np.einsum("drq,rq->dr", self.parts, (self.shares * self.nodes**power)[self.clusters])


@dataclass
class Derivatives:
    """Of the loss, at one point. `parts` are the rows' weighted slopes and bends, as in `row_derivatives`."""

    of: Likelihood
    loss: float
    parts: np.ndarray
    posterior: Posterior | None = None

    @cached_property
    def gradient(self) -> np.ndarray:
        (low, up), (below, above) = self.parts[:2], self.of.ends
        rest = below.T @ low + above.T @ up
        if self.posterior:
            rest[self.of.spread] = -self.posterior.mean(1)[:2].sum()
        return np.r_[-(low + up) @ self.of.features, rest]

    def row_slopes(self, directions: np.ndarray) -> np.ndarray:
        """Each row's share of the gradient along each of the `directions`, which are columns."""
        (low, up), (below, above) = self.parts[:2, :, None], self.of.ends
        coef, rest = np.split(directions, [self.of.features.shape[1]])
        slopes = low * (below @ rest) + up * (above @ rest) - (low + up) * (self.of.features @ coef)
        if self.posterior:
            slopes -= np.outer(self.posterior.mean(1)[:2].sum(0), rest[self.of.spread])
        return slopes

    def hessian(self) -> tuple[np.ndarray, np.ndarray, Matrix]:
        """Its blocks for `β`, for `β` and the rest, and for the rest, which may be sparse."""
        features, (below, above), (low_low, low_up, up_up) = self.of.features, self.of.ends, self.parts[2:]
        by_low = _scaled(low_low, below) + _scaled(low_up, above)
        by_up = _scaled(low_up, below) + _scaled(up_up, above)
        bends, first = (low_low + 2 * low_up + up_up)[:, None], np.zeros((features.shape[1],) * 2)
        if isinstance(features, np.ndarray):
            for block in blocks(len(features)):
                first += features[block].T @ (bends[block] * features[block])
        else:
            first = squares(features, bends[:, 0])
        mixed, rest = -dense((by_low + by_up).T @ features).T, below.T @ by_low + above.T @ by_up
        if not self.posterior:
            return first, mixed, rest
        whole = np.block([[first, mixed], [mixed.T, dense(rest)]]) + self._of_clusters(self.posterior)
        count = len(first)
        return whole[:count, :count], whole[:count, count:], whole[count:, count:]

    def _of_clusters(self, posterior: Posterior) -> np.ndarray:
        """The bends by `σ`, less the variance of each cluster's gradient over its nodes (Louis, 1982)."""
        of, (below, above) = self.of, self.of.ends
        low_low, low_up, up_up = posterior.mean(1)[2:]
        low, up, place = low_low + low_up, low_up + up_up, of.features.shape[1] + of.spread
        added = np.zeros((len(self.gradient),) * 2)
        added[place] = added[:, place] = np.r_[(low + up) @ of.features, -(below.T @ low + above.T @ up)]
        added[place, place] = posterior.mean(2)[2:].sum(1) @ [1, 2, 1]
        mean = 0.0
        for node, shares in enumerate(posterior.shares.T):
            by_low, by_up = posterior.parts[:2, :, node]
            both, rest = by_low + by_up, of.members @ (_scaled(by_low, below) + _scaled(by_up, above))
            sums = np.c_[-dense(of.members @ _scaled(both, of.features)), dense(rest)]
            sums[:, place] = -(of.members @ both) * posterior.nodes[:, node]
            added -= sums.T @ (shares[:, None] / of.outer * sums)
            mean += shares[:, None] * sums
        return added + np.transpose(mean) @ (mean / of.outer)
