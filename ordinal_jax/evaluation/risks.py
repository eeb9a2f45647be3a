"""How good the probability of reaching a cut is: its discrimination, calibration and net benefit.

The AUC and the two regressions are no sums over rows. In a resample they are taken to first order, from each
row's influence on them, as DeLong's variance and the sandwich variance are.
"""

import numpy as np
import pandas as pd
import scipy.optimize
import scipy.special

from ordinal_jax.evaluation.bootstrap import LEVEL, Bootstrap, Estimate, ratio

_FLOOR = 1e-7
FEWEST_CASES = 5
"""With fewer rows on either side of a cut, the resamples would understate the doubt by far."""


def risk_metrics(bootstrap: Bootstrap, reached: np.ndarray, risk: np.ndarray) -> dict[str, Estimate]:
    """The intercept is that of calibration in the large: it is fitted with the slope held at 1."""
    auc = slope = intercept = Estimate()
    logit, weighed = scipy.special.logit(risk.astype(float).clip(_FLOOR, 1 - _FLOOR)), bootstrap.weights > 0
    above, below = logit[reached & weighed], logit[~reached & weighed]
    if len(above) and len(below):
        ones = np.ones((len(risk), 1))
        auc, intercept = _auc(bootstrap, reached, risk), _last_coefficient(bootstrap, reached, ones, logit)
        if above.min() < below.max() and below.min() < above.max():  # or no finite slope fits best
            design = np.column_stack([ones, logit - np.average(logit, weights=bootstrap.weights)])
            slope = _last_coefficient(bootstrap, reached, design, 0)
    found = {
        "auc": auc,
        "calibration_slope": slope,
        "calibration_intercept": intercept,
        "observed_over_expected": Estimate.of(ratio(bootstrap.sum(reached), bootstrap.sum(risk))),
    }
    if min(len(above), len(below)) < FEWEST_CASES:
        return {name: Estimate(estimate.value) for name, estimate in found.items()}
    return found


def decision_curve(
    bootstrap: Bootstrap, reached: np.ndarray, risk: np.ndarray, thresholds: np.ndarray
) -> pd.DataFrame:
    """Vickers and Elkin's net benefit of acting where the risk reaches a threshold, and of acting on all."""
    passed, size = np.searchsorted(thresholds, risk, side="right"), len(thresholds) + 1
    true, false = (
        bootstrap.sum_by(passed, size, side)[:, ::-1].cumsum(1)[:, ::-1] for side in (reached, ~reached)
    )
    total, odds = true[:, :1] + false[:, :1], thresholds / (1 - thresholds)
    benefit = (true[:, 1:] - odds * false[:, 1:]) / total
    ends = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
    low, high = np.quantile(benefit[1:], ends, axis=0) if len(benefit) > 1 else (np.nan, np.nan)
    return pd.DataFrame(
        {
            "threshold": thresholds,
            "net_benefit": benefit[0],
            "ci_lower": low,
            "ci_upper": high,
            "treat_all": (true[0, 0] - odds * false[0, 0]) / total[0],
        }
    )


def _auc(bootstrap: Bootstrap, reached: np.ndarray, risk: np.ndarray) -> Estimate:
    ranks = np.unique(risk, return_inverse=True)[1]

    def share_below(side: np.ndarray) -> np.ndarray:
        tied = np.bincount(ranks, bootstrap.weights * side)
        return ((tied.cumsum() - tied / 2) / tied.sum())[ranks]

    cases = bootstrap.mean(share_below(~reached), reached)
    controls = bootstrap.mean(1 - share_below(reached), ~reached)
    return Estimate.of((cases + (controls - controls[0])).clip(0, 1))


def _last_coefficient(
    bootstrap: Bootstrap, reached: np.ndarray, design: np.ndarray, offset: np.ndarray | float
) -> Estimate:
    """Of a weighted logistic regression."""
    shares = bootstrap.weights / bootstrap.weights.sum()

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        scores = design @ coefficients + offset
        gradient = (shares * (scipy.special.expit(scores) - reached)) @ design
        return shares @ (np.logaddexp(0, scores) - reached * scores), gradient

    def hessian(coefficients: np.ndarray) -> np.ndarray:
        fitted = scipy.special.expit(design @ coefficients + offset)
        return design.T * (shares * fitted * (1 - fitted)) @ design

    start = np.zeros(design.shape[1])
    best = scipy.optimize.minimize(loss, start, jac=True, hess=hessian, method="trust-exact", tol=1e-9).x
    residuals = reached - scipy.special.expit(design @ best + offset)
    shifts = bootstrap.sum(design @ np.linalg.pinv(hessian(best))[-1] * residuals) / bootstrap.weights.sum()
    return Estimate.of(best[-1] + shifts - shifts[0])
