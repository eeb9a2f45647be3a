"""Maximises the likelihood by Newton's method, in float64, and finds the parameters that have no maximum.

Where features separate the grades, the likelihood rises for ever along some directions, and its curvature
there vanishes. The parameters that those directions leave alone still converge, and keep their meaning.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse import csc_array, csr_array, diags_array
from scipy.sparse.linalg import splu

from mtor_jax.polr.collinearity import moments
from mtor_jax.polr.likelihood import Derivatives, Likelihood, Matrix, dense
from mtor_jax.polr.links import LINKS
from mtor_jax.polr.sparse import as_sparse
from mtor_jax.rows import blocks

_MAX_STEPS = 200
_TOLERANCE = 1e-8  # the squared length of a step, in standard errors
_FLAT = 1e-6  # a row's mean curvature, along a direction of unit variance, that counts as none
_ROUNDING = 1e-13
_FEW_COLUMNS = 8


class Model(NamedTuple):
    """Its parameters are `β`, then `γ` for each shown cut, then those cuts, and with `clusters` then `σ`.

    Attributes:
        features, freed: the columns of `β` and of `γ`. None may be collinear, unless under a ridge.
        labels: every one from 0 to the greatest must occur.
        shown: the labels below the cuts that are wanted; by default all. The others are fitted too, in
            linear time, but nothing is kept of them. There must be none such beside `freed` columns.
        clusters: numbers from 0, of which every one occurs.
    """

    features: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    link: str = "logit"
    freed: np.ndarray | None = None
    shown: np.ndarray | None = None
    clusters: np.ndarray | None = None


class _Curvature:
    """The Hessian, with the cuts that are not shown eliminated: `front` is its Schur complement."""

    def __init__(self, at: Derivatives, penalty: np.ndarray) -> None:
        first, mixed, rest = at.hessian()
        shown = len(penalty) - len(first)
        top = dense(rest[:shown])
        rows = np.block([[first, mixed], [mixed[:, :shown].T, top]])
        front, coupling = np.split(rows, [len(penalty)], axis=1)
        self._solve = splu(csc_array(rest[shown:, shown:])).solve if coupling.size else lambda empty: empty
        self._follow = self._solve(coupling.T)
        self.front = front + penalty - coupling @ self._follow
        self._least = _ROUNDING * at.of.weights.sum()

    def whole(self, moves: np.ndarray) -> np.ndarray:
        """Moves of the front, with those by which the other cuts follow them."""
        return np.concatenate([moves, -self._follow @ moves])

    def stepper(self, basis: np.ndarray | None) -> Callable[[np.ndarray], np.ndarray]:
        """From a gradient to Newton's step within the span of `basis`, if any.

        It leads downhill where the curvature is negative too.
        """
        inner = self.front if basis is None else basis.T @ self.front @ basis
        try:
            root = scipy.linalg.cho_factor(inner + self._least * np.eye(len(inner)))
        except np.linalg.LinAlgError:
            curvatures, directions = np.linalg.eigh(inner)
            floor = self._least + _ROUNDING * np.abs(curvatures).max()
            root = scipy.linalg.cho_factor(directions * (np.abs(curvatures) + floor) @ directions.T)

        def step(gradient: np.ndarray) -> np.ndarray:
            front, rest = np.split(gradient, [len(self.front)])
            pull = front - rest @ self._follow
            moves = scipy.linalg.cho_solve(root, pull if basis is None else pull @ basis)
            moves = moves if basis is None else basis @ moves
            return self.whole(moves) + np.r_[np.zeros(len(front)), self._solve(rest)]

        return step


class _Place(NamedTuple):
    point: np.ndarray
    at: Derivatives
    loss: float
    gradient: np.ndarray


class _Search(NamedTuple):
    """The likelihood of whitened features. `back` maps the front of its points to the model's parameters.

    Sparse features are only scaled. The `metric` then measures a move as if they were white.
    """

    likelihood: Likelihood
    back: np.ndarray
    penalty: np.ndarray
    start: np.ndarray
    metric: np.ndarray | None

    def place(self, point: np.ndarray) -> _Place | None:
        if (at := self.likelihood.at(point)) is None:
            return None
        pull = np.r_[self.penalty @ point[: len(self.back)], np.zeros(len(point) - len(self.back))]
        found = _Place(point, at, at.loss + point @ pull / 2, at.gradient + pull)
        return found if np.isfinite(found.loss) and np.isfinite(at.parts).all() else None

    def descend(
        self, here: _Place, basis: np.ndarray | None = None, curvature: _Curvature | None = None
    ) -> tuple[_Place, _Curvature, np.ndarray]:
        """The last place, the curvature, and the step that would come next.

        A given `curvature` serves for as long as the steps shrink fast, which spares most of the work.
        """
        borrowed, last, newton = curvature is not None, np.inf, curvature and curvature.stepper(basis)
        for _ in range(_MAX_STEPS):
            if not (borrowed and newton and here.gradient @ newton(here.gradient) < last / 5):
                curvature = _Curvature(here.at, self.penalty)
                newton = curvature.stepper(basis)
            step = newton(here.gradient)
            if (last := here.gradient @ step) < (1e-6 if borrowed else _TOLERANCE):
                break
            # The nodes of a quadrature move with the point, so its loss is not quite its gradient's.
            slack = _ROUNDING * here.loss + (0.1 if here.at.posterior and last < 0.1 else 0)
            for share in 0.5 ** np.arange(50):
                if (there := self.place(here.point - share * step)) and there.loss <= here.loss + slack:
                    here = there
                    break
            else:
                break
        assert curvature is not None
        return here, curvature, step


@dataclass(frozen=True)
class Maximum:
    """
    Attributes:
        finite: for each parameter, whether the likelihood has a maximum in it.
        inverse: of the observed information; it holds for the finite parameters.
        intercepts: for each cluster, the mode of its intercept given its rows, and the standard error.
    """

    parameters: np.ndarray
    finite: np.ndarray
    inverse: np.ndarray
    log_likelihood: float
    converged: bool
    intercepts: np.ndarray
    _search: _Search
    _place: _Place
    _curvature: _Curvature
    _levers: np.ndarray

    def influence(self, contrasts: np.ndarray) -> np.ndarray:
        """`(rows, contrasts)`: how far each row moves each of these sums of parameters."""
        return self._place.at.row_slopes(self._curvature.whole(self._levers @ contrasts.T))

    def likelihood_ratio(self, contrasts: np.ndarray) -> float:
        """The χ² of the hypothesis that these sums of parameters are 0, or NaN if that model has no fit."""
        search, point, held = self._search, self._place.point, contrasts @ self._search.back
        size, levers = len(search.back), self._levers @ contrasts.T
        near = point - self._curvature.whole(levers @ np.linalg.solve(held @ levers, held @ point[:size]))
        if self._place.at.posterior and not held[:, -1].any() and abs(near[size - 1]) < 0.05:
            near[size - 1] = 0.05  # at 0 there is no slope, even if it is no maximum any more
        start = search.place(near)
        if start is None or start.loss > self._place.loss + 1:
            plain = np.r_[search.start[:size] * ~held.any(0), search.start[size:]]
            start = min(
                filter(None, (start, search.place(plain))), key=lambda place: place.loss, default=None
            )
        if start is None:
            return np.nan
        end, _, step = search.descend(start, scipy.linalg.null_space(held), self._curvature)
        return max(0.0, 2 * (end.loss - self._place.loss)) if end.gradient @ step < 1e-4 else np.nan


def maximise(model: Model, ridge: np.ndarray | None = None) -> Maximum:
    """`ridge` has a number for each of the features and then of the freed columns, and adds `r β² / 2`."""
    search, total = _prepare(model, ridge), model.weights.sum()
    size, start = len(search.back), search.place(search.start)
    assert start is not None
    end, curvature, step = search.descend(start)
    likelihood, count = search.likelihood, model.features.shape[1]
    still_moving = np.abs(np.r_[likelihood.features @ step[:count], step[count:]]).max() > 0.1
    curvatures, directions = scipy.linalg.eigh(curvature.front, search.metric)
    flat = (still_moving & (curvatures < _FLAT * total)) | (curvatures < 0)
    roots = directions / np.sqrt(np.maximum(curvatures, _ROUNDING * total))
    intercepts = np.empty((0, 2))
    if posterior := end.at.posterior:
        spread = end.point[size - 1]
        search.back[-1, -1] = np.copysign(1, spread)  # the likelihood is even in σ
        intercepts = np.c_[spread * posterior.modes, abs(spread) * posterior.widths]
    spreads, converged = search.back @ roots, bool(end.gradient @ step < _TOLERANCE)
    inverse, levers = spreads[:, ~flat] @ spreads[:, ~flat].T, roots[:, ~flat] @ spreads[:, ~flat].T
    finite = converged & (np.sum(spreads[:, flat] ** 2, axis=1) < np.diag(inverse))
    parameters = search.back @ end.point[:size]
    return Maximum(
        parameters, finite, inverse, -end.loss, converged, intercepts, search, end, curvature, levers
    )


def _prepare(model: Model, ridge: np.ndarray | None) -> _Search:
    labels, weights, top = model.labels, model.weights, int(model.labels.max())
    freed = np.empty((len(labels), 0)) if model.freed is None else model.freed
    shown = np.arange(top) if model.shown is None else model.shown
    count, width, cuts = model.features.shape[1], freed.shape[1], len(shown)
    ridges = np.split(np.zeros(count + width) if ridge is None else ridge, [count])
    features: Matrix
    if sparse := as_sparse(model.features):
        means, squares = moments(sparse.matrix, weights)
        covariance = (squares + np.diag(ridges[0])) / weights.sum()
        factors = np.diag(covariance) ** -0.5
        features, whiten, centre = sparse.matrix @ diags_array(factors), np.diag(factors), sparse.origin
    else:
        features, whiten, centre = _whitened(model.features, weights, ridges[0])
    freed, whiten_freed, centre_freed = _whitened(freed, weights, ridges[1])

    first, clustered = cuts * width, model.clusters is not None
    places = np.empty(top, int)  # of the cuts, among the parameters after β
    places[shown] = first + np.arange(cuts)
    places[np.setdiff1d(np.arange(top), shown)] = first + clustered + np.arange(cuts, top)

    def end(cut: np.ndarray) -> Matrix:
        real, cut = (cut >= 0) & (cut < top), cut.clip(0, top - 1)
        columns = np.c_[cut[:, None] * width + np.arange(width), places[cut]]
        values = np.c_[-freed, np.ones(len(cut))] * real[:, None]
        starts = np.arange(len(cut) + 1) * (width + 1)
        matrix = csr_array((values.ravel(), columns.ravel(), starts), (len(cut), first + top + clustered))
        return matrix.toarray() if matrix.shape[1] <= _FEW_COLUMNS else matrix

    beyond = np.where(labels == 0, -np.inf, 0), np.where(labels == top, np.inf, 0)
    ends = end(labels - 1), end(labels)
    likelihood = Likelihood(model.link, features, ends, beyond, weights, model.clusters, first + cuts)
    rest = np.r_[np.zeros(first), np.full(top + clustered, 0.5)]
    rest[places] = LINKS[model.link].quantile(np.bincount(labels, weights).cumsum()[:-1] / weights.sum())

    slopes = scipy.linalg.block_diag(whiten, np.kron(np.eye(cuts), whiten_freed))
    back = np.eye(count + first + cuts + clustered)
    back[: len(slopes), : len(slopes)] = slopes
    centres = np.c_[np.tile(centre, (cuts, 1)), np.kron(np.eye(cuts), centre_freed)]
    back[len(slopes) : len(slopes) + cuts, : len(slopes)] = centres @ slopes
    pulls = np.r_[ridges[0], np.tile(ridges[1], cuts), np.zeros(cuts + clustered)]
    pulled, metric = back[pulls > 0], None
    if sparse:
        metric, centring = np.eye(len(back)), np.eye(len(back))
        metric[:count, :count] = covariance * np.outer(factors, factors)
        centring[len(slopes) : len(slopes) + cuts, :count] = -means * factors
        metric = centring.T @ metric @ centring
    penalty = pulled.T @ (pulls[pulls > 0, None] * pulled)
    return _Search(likelihood, back, penalty, np.r_[np.zeros(count), rest], metric)


def _whitened(features: np.ndarray, weights: np.ndarray, ridge: np.ndarray) -> tuple[np.ndarray, ...]:
    """Uncorrelated features of unit variance, the matrix that made them, and the centre taken off first."""
    (centre, squares), white = moments(features, weights), np.empty(features.shape)
    whiten = np.linalg.inv(np.linalg.cholesky((squares + np.diag(ridge)) / weights.sum())).T
    for block in blocks(len(features)):
        white[block] = (features[block] - centre) @ whiten
    return white, whiten, centre
