"""Standard errors and Wald tests: the usual ones or the sandwich, and pooled over imputations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.special

from mtor_jax.polr.likelihood import membership
from mtor_jax.polr.sparse import MANY, as_sparse, squares


@dataclass(frozen=True)
class Estimates:
    """One model's parameters, in the places that `tasks.Layout` gives them.

    Attributes:
        fitted: where the search ended, with 0 for what is not in the model.
        known: whether that is an estimate.
        testable: whether it also has a standard error that can be trusted.
        inverse: of the observed information.
        influence, likelihood_ratio: as in `Maximum`.
        groups: each row's group as a number, for the sandwich; None for the usual standard errors.
        strata: each group's stratum as a number, in a survey that has them.
        logistic: for a regression at one cut, the features, and each row's chance of lying above the cut.
    """

    fitted: np.ndarray
    known: np.ndarray
    testable: np.ndarray
    inverse: np.ndarray
    log_likelihood: float
    influence: Callable[[np.ndarray], np.ndarray]
    groups: np.ndarray | None
    strata: np.ndarray | None
    likelihood_ratio: Callable[[np.ndarray], float] | None = None
    logistic: tuple[np.ndarray, np.ndarray] | None = None

    @cached_property
    def df(self) -> float:
        """Infinite without the sandwich, which turns t and F into the normal and χ² distributions."""
        return np.inf if self.groups is None else design_df(self.groups, self.strata)

    @cached_property
    def covariance(self) -> np.ndarray:
        return self.inverse if self.groups is None else _sandwich([(self, np.arange(len(self.fitted)))])

    def along(self, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These sums of parameters and their variances, each NaN if one of its parameters has none."""
        values, variances = contrasts @ self.fitted, np.sum(contrasts @ self.covariance * contrasts, axis=1)
        unknown, doubtful = ((contrasts != 0) @ ~flags for flags in (self.known, self.testable))
        return np.where(unknown, np.nan, values), np.where(doubtful, np.nan, variances)


class Figures(NamedTuple):
    """Estimates with their standard errors, degrees of freedom and fractions of missing information."""

    values: np.ndarray
    errors: np.ndarray
    df: Any
    missing: Any

    @property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the 95% confidence intervals."""
        half = self.errors * scipy.special.stdtrit(self.df, 0.975)
        return self.values - half, self.values + half

    @property
    def p_values(self) -> np.ndarray:
        return 2 * scipy.special.stdtr(self.df, -np.abs(self.values / self.errors))


class Test(NamedTuple):
    """A χ² and its degrees of freedom. Where nothing could be compared, they are NaN and 0."""

    statistic: float = np.nan
    df: int = 0
    p_value: float = np.nan


def design_df(groups: np.ndarray, strata: np.ndarray | None) -> int:
    own = np.unique(groups)
    return len(own) - (1 if strata is None else len(np.unique(strata[own])))


def pool(found: Sequence[tuple[np.ndarray, np.ndarray]], df: float) -> Figures:
    """Rubin's rules, for each imputation's values and variances, with Barnard and Rubin's (1999) freedom.

    >>> pool([(np.array([1.0]), np.array([1.0])), (np.array([3.0]), np.array([1.0]))], np.inf)[:2]
    (array([2.]), array([2.]))
    """
    (values, variances), count = np.swapaxes(found, 0, 1), len(found)
    if count == 1:
        return Figures(values[0], np.sqrt(variances[0]), df, np.nan)
    between = (1 + 1 / count) * values.var(0, ddof=1)
    total = variances.mean(0) + between
    share = (between / np.maximum(total, 1e-300)).clip(1e-9, 1 - 1e-9)
    observed = np.inf if np.isinf(df) else max(df, 1) * (df + 1) / (df + 3) * (1 - share)
    own = 1 / (share**2 / (count - 1) + 1 / observed)
    return Figures(values.mean(0), np.sqrt(total), own, share + (1 - share) * 2 / (own + 3))


def figures(models: Sequence[Estimates], contrasts: np.ndarray) -> Figures:
    """`models` has one for each imputation, or is empty where there are no estimates."""
    nothing = np.full(len(contrasts), np.nan)
    found = [model.along(contrasts) for model in models] or [(nothing, nothing)]
    return pool(found, models[0].df if models else np.inf)


def zero_test(models: Sequence[Estimates], contrasts: np.ndarray) -> tuple[str, Test]:
    """Whether these sums of parameters are all 0. The sandwich and imputations have no likelihood ratio."""
    involved = contrasts.any(0)
    if not (models and len(contrasts) and all(model.testable[involved].all() for model in models)):
        return "", Test()
    if len(models) == 1 and models[0].groups is None and models[0].likelihood_ratio:
        statistic, df = models[0].likelihood_ratio(contrasts), len(contrasts)
        return "likelihood ratio", Test(statistic, df, scipy.special.chdtrc(df, statistic))
    found = [(contrasts @ model.fitted, contrasts @ model.covariance @ contrasts.T) for model in models]
    return "Wald", _wald(found, models[0].df)


def equality_test(models: Sequence[Sequence[Estimates]], chosen: np.ndarray) -> Test:
    """Whether each `chosen` coefficient is the same in all the `models` in which it is testable.

    Each model comes once for each imputation. If they are logistic regressions at the cuts of one task, this
    is Brant's test (Biometrics 46, 1990). Otherwise they are of different rows, though a group may have rows
    in several.
    """
    each = [np.all([one.testable[chosen] for one in model], axis=0) for model in models]
    testable = np.array(each, bool).reshape(-1, len(chosen))
    testable &= testable.sum(0) > 1
    if not testable.any():
        return Test()
    _, first, feature = np.unique(np.nonzero(testable)[1], return_index=True, return_inverse=True)
    contrasts = np.delete(np.eye(len(feature)) - np.eye(len(feature))[first[feature]], first, axis=0)
    found, df = [], np.inf
    for imputed in zip(*models, strict=True):
        parts = [(model, chosen[own]) for model, own in zip(imputed, testable, strict=True) if own.any()]
        if imputed[0].groups is not None:
            groups = np.concatenate([np.asarray(model.groups) for model, _ in parts])
            covariance, df = _sandwich(parts), design_df(groups, imputed[0].strata)
        elif imputed[0].logistic:
            covariance = _brant(parts)
        else:
            covariance = scipy.linalg.block_diag(*(model.inverse[np.ix_(own, own)] for model, own in parts))
        values = np.concatenate([model.fitted[own] for model, own in parts])
        found.append((contrasts @ values, contrasts @ covariance @ contrasts.T))
    return _wald(found, df)


def _wald(found: Sequence[tuple[np.ndarray, np.ndarray]], df: float) -> Test:
    """A sandwich is itself estimated, so its statistic is referred to Hotelling's T².

    Imputations are pooled as by Li, Raghunathan and Rubin (1991).
    """
    values, covariance = np.array([one for one, _ in found]), np.mean([one for _, one in found], axis=0)
    (imputations, size), errors = values.shape, np.sqrt(np.diag(covariance))
    variances, directions = np.linalg.eigh(covariance / np.outer(errors, errors))
    if df < size or variances.min() < 1e-10:
        return Test()
    white = values / errors @ directions / np.sqrt(variances)
    statistic, rest = float(np.sum(white.mean(0) ** 2)), df - size + 1
    scale = 1 if np.isinf(df) else rest / df
    if imputations > 1:
        rise, t = max((1 + 1 / imputations) * white.var(0, ddof=1).mean(), 1e-6), size * (imputations - 1)
        own = (
            4 + (t - 4) * (1 + (1 - 2 / t) / rise) ** 2
            if t > 4
            else t * (1 + 1 / size) * (1 + 1 / rise) ** 2 / 2
        )
        statistic, rest = statistic / (1 + rise), min(rest, own)
    if rest > 1e8:
        return Test(statistic, size, scipy.special.chdtrc(size, statistic))
    return Test(statistic, size, scipy.special.fdtrc(size, rest, scale * statistic / size))


def _sandwich(parts: Sequence[tuple[Estimates, np.ndarray]]) -> np.ndarray:
    """The covariance of each model's chosen parameters, from how far each group moves them.

    Within a stratum of `G` groups, their moves are centred and the variance is multiplied by `G / (G - 1)`.
    A group that is alone in its stratum is held against the mean of all, which is 0.
    """
    strata, blocks = parts[0][0].strata, []
    apart = len(parts) > 1 and not parts[0][0].logistic  # Each task has few of the groups.
    size = max(np.asarray(model.groups).max() + 1 for model, _ in parts) if strata is None else len(strata)
    for model, own in parts:
        moves = membership(np.asarray(model.groups), size) @ model.influence(np.eye(len(model.fitted))[own])
        moves *= np.sqrt(1 + 1 / max(model.df, 1)) if strata is None else 1
        blocks.append(scipy.sparse.csr_array(moves) if apart else moves)
    sums = scipy.sparse.hstack(blocks) if apart else np.hstack(blocks)
    if strata is None:
        return scipy.sparse.csr_array(sums.T @ sums).toarray()
    sizes = np.bincount(strata)
    totals, factors = membership(strata) @ sums, sizes / np.maximum(sizes - 1, 1)
    centres = totals.T @ scipy.sparse.diags_array(factors / sizes * (sizes > 1)) @ totals
    return scipy.sparse.csr_array(
        sums.T @ scipy.sparse.diags_array(factors[strata]) @ sums - centres
    ).toarray()


def levers(features: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """In a logistic regression, how far a row's residual moves the parameters in the columns of `inverse`."""
    return features @ inverse[: features.shape[1]] - inverse[features.shape[1]]


def _brant(parts: Sequence[tuple[Estimates, np.ndarray]]) -> np.ndarray:
    """The answers at two cuts have the covariance `min(p, q) - p q`, where `p` and `q` are their chances."""
    each = [(*model.logistic, model.inverse[:, own]) for model, own in parts if model.logistic]
    features, count = each[0][0], each[0][0].shape[1]
    if len(parts[0][1]) >= MANY and (found := as_sparse(features)):
        rows = scipy.sparse.hstack([found.matrix, np.ones((len(features), 1))], "csr")
        own = [(p, np.vstack([a[:count], levers(found.origin[None], a)])) for _, p, a in each]
        return np.block([[a.T @ squares(rows, np.minimum(p, q) - p * q) @ b for q, b in own] for p, a in own])
    own = [(p[:, None], levers(features, a)) for _, p, a in each]
    return np.block([[a.T @ ((np.minimum(p, q) - p * q) * b) for q, b in own] for p, a in own])
