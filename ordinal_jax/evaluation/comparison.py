"""Compares models that were scored on the same rows."""

import numpy as np
import scipy.stats

RESAMPLES = 2000
LEVEL = 0.95
_COUNTS_AT_ONCE = 2**22


def bootstrap_means(
    values: np.ndarray, groups: np.ndarray, weights: np.ndarray, resamples: int = RESAMPLES, seed: int = 0
) -> np.ndarray:
    """The weighted mean of each column of `values` in resamples of whole groups: `(resamples, columns)`.

    All columns share each resample, so the difference of two is a paired bootstrap. Fewer than two groups
    of any weight say nothing about the spread, and give NaN.
    """
    kept = weights > 0
    names, codes = np.unique(groups[kept], return_inverse=True)
    if (size := len(names)) < 2:
        return np.full((resamples, values.shape[1]), np.nan)
    columns = [*values[kept].T, 1]
    sums = np.stack([np.bincount(codes, column * weights[kept]) for column in columns], axis=1)

    random, step, totals = np.random.default_rng(seed), max(1, _COUNTS_AT_ONCE // size), []
    for start in range(0, resamples, step):
        draws = random.integers(size, size=(min(step, resamples - start), size))
        totals.append(np.array([np.bincount(drawn, minlength=size) for drawn in draws], float) @ sums)
    total = np.concatenate(totals)
    return total[:, :-1] / total[:, -1:]


def percentile_interval(resampled: np.ndarray, level: float = LEVEL) -> tuple[float, float]:
    """
    >>> percentile_interval(np.arange(101), 0.5)
    (25.0, 75.0)
    """
    low, high = np.quantile(resampled, [(1 - level) / 2, (1 + level) / 2])
    return float(low), float(high)


def wilcoxon_p(one: np.ndarray, other: np.ndarray) -> float:
    """The two-sided p-value of the signed-rank test on paired values; 1 if they are all equal."""
    differences = (one - other)[one != other]
    return float(scipy.stats.wilcoxon(differences).pvalue) if len(differences) else 1.0
