"""Tests whether two models that were scored on the same rows differ."""

import numpy as np
import scipy.stats


def wilcoxon_p(one: np.ndarray, other: np.ndarray) -> float:
    """The two-sided p-value of the signed-rank test on paired values; 1 if they are all equal."""
    differences = (one - other)[one != other]
    return float(scipy.stats.wilcoxon(differences).pvalue) if len(differences) else 1.0
