"""Standard errors, confidence intervals and Wald tests, the usual ones or by the clustered sandwich."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.special


@dataclass(frozen=True)
class Estimates:
    """One model's coefficients, and then its cuts.

    Attributes:
        values: NaN where there is no estimate.
        testable: whether an estimate has a standard error that can be trusted.
        inverse, slopes, log_likelihood: as in `Maximum`.
        scores: each row's `x·β - θ_0`.
        groups: each row's group as a number, for the sandwich; None for the usual standard errors.
    """

    values: np.ndarray
    testable: np.ndarray
    inverse: np.ndarray
    slopes: np.ndarray
    log_likelihood: float
    scores: np.ndarray
    features: np.ndarray
    groups: np.ndarray | None

    @cached_property
    def num_groups(self) -> float:
        """Infinite without the sandwich, which turns t and F into the normal and χ² distributions."""
        return np.inf if self.groups is None else len(np.unique(self.groups))

    @cached_property
    def covariance(self) -> np.ndarray:
        if self.groups is None:
            return self.inverse
        rows = len(self.groups)
        members = scipy.sparse.csr_array(
            (np.ones(rows), (np.unique(self.groups, return_inverse=True)[1], np.arange(rows)))
        )
        sums = members @ self.influence(np.arange(len(self.values)))
        return sums.T @ sums

    @cached_property
    def errors(self) -> np.ndarray:
        return np.where(self.testable, np.sqrt(np.diag(self.covariance)), np.nan)

    def influence(self, chosen: np.ndarray) -> np.ndarray:
        """How far each row moves the `chosen` parameters, corrected by `G / (G - 1)` in the variance."""
        by_coef, by_cuts = np.split(self.inverse[:, chosen], [self.features.shape[1]])
        moves = self.slopes[:, :1] * (self.features @ by_coef) + self.slopes[:, 1:] @ by_cuts
        return moves * np.sqrt(1 + 1 / max(self.num_groups - 1, 1))


class Test(NamedTuple):
    """Wald's χ² and its degrees of freedom. Where nothing could be compared, they are NaN and 0."""

    statistic: float
    df: int
    p_value: float


def margin(errors: np.ndarray, num_groups: float) -> np.ndarray:
    """Half the width of a 95% confidence interval."""
    return errors * scipy.special.stdtrit(num_groups - 1, 0.975)


def p_values(values: np.ndarray, errors: np.ndarray, num_groups: float) -> np.ndarray:
    return 2 * scipy.special.stdtr(num_groups - 1, -np.abs(values / errors))


def equality_test(models: Sequence[Estimates], chosen: np.ndarray, *, same_rows: bool) -> Test:
    """Whether each `chosen` coefficient is the same in all the `models` in which it is testable.

    With `same_rows` the models are logistic regressions at the cuts of one task, and this is Brant's test
    (Biometrics 46, 1990). Otherwise they are of different rows, though a group may have rows in several.
    """
    testable = np.array([model.testable[chosen] for model in models], bool).reshape(-1, len(chosen))
    testable &= testable.sum(0) > 1
    parts = [(model, chosen[own]) for model, own in zip(models, testable, strict=True) if own.any()]
    if not parts:
        return Test(np.nan, 0, np.nan)
    values = np.concatenate([model.values[own] for model, own in parts])
    _, first, feature = np.unique(np.nonzero(testable)[1], return_index=True, return_inverse=True)
    contrasts = np.delete(np.eye(len(values)) - np.eye(len(values))[first[feature]], first, axis=0)
    if parts[0][0].groups is not None:
        covariance, num_groups = _sandwich(parts)
    elif same_rows:
        covariance, num_groups = _brant(parts), np.inf
    else:
        blocks = (model.inverse[np.ix_(own, own)] for model, own in parts)
        covariance, num_groups = scipy.linalg.block_diag(*blocks), np.inf
    return _wald(contrasts @ values, contrasts @ covariance @ contrasts.T, num_groups)


def _wald(differences: np.ndarray, covariance: np.ndarray, num_groups: float) -> Test:
    """A sandwich is itself estimated from the groups, so its statistic is referred to Hotelling's T²."""
    df, errors = len(differences), np.sqrt(np.diag(covariance))
    variances, directions = np.linalg.eigh(covariance / np.outer(errors, errors))
    if num_groups <= df or variances.min() < 1e-10:
        return Test(np.nan, 0, np.nan)
    statistic = float(np.sum((differences / errors @ directions) ** 2 / variances))
    if np.isinf(num_groups):
        return Test(statistic, df, scipy.special.chdtrc(df, statistic))
    ratio = statistic * (num_groups - df) / (df * (num_groups - 1))
    return Test(statistic, df, scipy.special.fdtrc(df, num_groups - df, ratio))


def _sandwich(parts: Sequence[tuple[Estimates, np.ndarray]]) -> tuple[np.ndarray, float]:
    moves = [column for model, own in parts for column in model.influence(own).T]
    groups = np.concatenate([np.tile(np.asarray(model.groups), len(own)) for model, own in parts])
    places = np.repeat(np.arange(len(moves)), list(map(len, moves)))
    sums = scipy.sparse.csc_array((np.concatenate(moves), (groups, places)))
    return (sums.T @ sums).toarray(), len(np.unique(groups))


def _brant(parts: Sequence[tuple[Estimates, np.ndarray]]) -> np.ndarray:
    """The answers at two cuts have the covariance `min(p, q) - p q`, where `p` and `q` are their chances."""
    chances = [scipy.special.expit(model.scores)[:, None] for model, _ in parts]
    levers = [model.features @ model.inverse[:-1, own] - model.inverse[-1, own] for model, own in parts]
    each = list(zip(chances, levers, strict=True))
    return np.block([[a.T @ ((np.minimum(p, q) - p * q) * b) for q, b in each] for p, a in each])
