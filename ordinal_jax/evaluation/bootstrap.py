"""Confidence intervals from resamples of whole patients, in which each row keeps its weight.

Every figure is a function of weighted sums over rows. So the rows are summed once for each patient, and all
the resamples are one matrix product.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.special

RESAMPLES = 2000
LEVEL = 0.95
MOST_UNITS = 1000
"""More patients than this are dealt at random into this many bundles, and the bundles are resampled."""


class Estimate(NamedTuple):
    """A figure and the ends of its confidence interval. What is undefined is NaN."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    @classmethod
    def of(cls, values: np.ndarray) -> "Estimate":
        """By percentiles, from a figure on the rows themselves followed by its value in each resample.

        >>> Estimate.of(np.array([50, np.nan, *range(101)]))
        Estimate(value=50.0, low=2.5, high=97.5)
        """
        defined = values[1:][np.isfinite(values[1:])]
        if not np.isfinite(values[0]):
            return cls()
        ends = np.percentile(defined, [50 - 50 * LEVEL, 50 + 50 * LEVEL]) if len(defined) else [np.nan] * 2
        return cls(float(values[0]), *map(float, ends))


def as_figures(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    """As `metrics.json` holds them."""
    values = {name: None if np.isnan(found.value) else found.value for name, found in estimates.items()}
    ends = {name: None if np.isnan(low) else [low, high] for name, (_, low, high) in estimates.items()}
    return {**values, "ci": ends}


class Bootstrap:
    """Resamples of some rows. All its figures share them, so that a difference between two is paired.

    Its arrays hold a figure on the rows themselves, and then in each resample. A single patient says nothing
    about the spread, and has no resamples.
    """

    def __init__(self, groups: np.ndarray, weights: np.ndarray) -> None:
        self.weights = weights
        names, codes = np.unique(groups[weights > 0], return_inverse=True)
        self.patients = len(names)
        self._patient = np.zeros(len(groups), int)
        self._patient[weights > 0] = codes
        self._unit = self._patient
        if self.patients > MOST_UNITS:
            self._unit = np.random.default_rng(1).permutation(self.patients)[self._patient] % MOST_UNITS
        self._counts = _draw(min(self.patients, MOST_UNITS))
        self._total = self.sum(1)

    def count(self, among: np.ndarray) -> int:
        """The patients who have one of these rows, with any weight."""
        return int(np.count_nonzero(np.bincount(self._patient, self.weights * among)))

    def sum(self, values: Any) -> np.ndarray:
        return self.sum_by(0, 1, values)[:, 0]

    def sum_by(self, codes: Any, size: int, values: Any = 1) -> np.ndarray:
        """With a column for each of the codes from 0 to `size - 1`."""
        cells = self._counts.shape[1] * size
        sums = np.bincount(self._unit * size + codes, self.weights * values, cells)
        return self._counts @ sums.reshape(-1, size)

    def mean(self, values: np.ndarray, among: Any = True) -> np.ndarray:
        """Over the rows where `among` is true."""
        return ratio(self.sum(values * among), self._total if among is True else self.sum(among))

    def share(self, hits: np.ndarray, among: Any = True) -> Estimate:
        """Wilson's confidence interval, for as many independent rows as would vary like the resamples.

        Percentiles would be too narrow for few rows, and would claim certainty for 0 of 48.
        """
        values = self.mean(hits, among)
        share = float(np.clip(values[0], 0, 1))
        if np.isnan(share) or self.patients < 2:
            return Estimate(share)
        weights, units = self.weights * among, self._counts.shape[1]
        variance = np.nanvar(values[1:]) * units / (units - 1)
        normal = scipy.special.ndtri((1 + LEVEL) / 2)
        if variance > 1e-20:
            caution = (normal / scipy.special.stdtrit(units - 1, (1 + LEVEL) / 2)) ** 2
            size = min(caution * share * (1 - share) / variance, _effective_count(weights))
        else:
            size = _effective_count(np.bincount(self._patient, weights))
        pull = normal**2 / size
        half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
        low, high = (share + pull / 2 + np.array([-half, half])) / (1 + pull)
        return Estimate(share, float(np.clip(low, 0, share)), float(np.clip(high, share, 1)))


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where the denominator is 0."""
    return numerator / np.where(denominator == 0, np.nan, denominator)


def _effective_count(weights: np.ndarray) -> float:
    """Kish's: so many equal weights would give a mean of the same variance."""
    return weights.sum() ** 2 / (weights**2).sum()


@functools.lru_cache(1)
def _draw(units: int) -> np.ndarray:
    """How often each resample holds each unit, below a row of ones."""
    if units < 2:
        return np.ones((1, 1))
    drawn = np.random.default_rng(0).integers(units, size=(RESAMPLES, units))
    counts = np.bincount((drawn + units * np.arange(RESAMPLES)[:, None]).ravel(), minlength=drawn.size)
    return np.vstack([np.ones(units), counts.reshape(drawn.shape)])
