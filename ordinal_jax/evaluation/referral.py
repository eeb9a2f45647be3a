"""How right the model is on the cases that it keeps, as more of the least certain go to a person."""

import numpy as np
import pandas as pd

from ordinal_jax.data.columns.disclosure import LEAST_PATIENTS
from ordinal_jax.evaluation.bootstrap import Estimate
from ordinal_jax.evaluation.metrics import weighted_kappa
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.uncertainty.referral import doubt

_SHARES = np.arange(17) / 20


def referral_curve(predictions: Predictions) -> pd.DataFrame:
    """`referral_curve.csv`, in steps of 5% up to 80%. Equally uncertain rows go together.

    The report draws it, so a step that would refer fewer than five more patients, or keep fewer, is left out.
    """
    answer, labels, weights = predictions.answer, predictions.labels, predictions.weights
    doubts, bootstrap = (
        doubt(answer.probabilities, answer.prediction, answer.unfamiliar),
        predictions.bootstrap,
    )
    before, lines = np.ones(len(labels), bool), list[dict[str, float]]()
    for limit in np.quantile(doubts, 1 - _SHARES, weights=weights, method="inverted_cdf"):
        kept = doubts <= limit
        if lines and min(bootstrap.count(before & ~kept), bootstrap.count(kept)) < LEAST_PATIENTS:
            continue
        kappa = weighted_kappa(bootstrap, labels, answer.prediction, answer.probabilities.shape[1], kept)
        line = {"referred": np.average(~kept, weights=weights), "n": kept.sum()}
        for name, found in (
            ("accuracy", bootstrap.share(answer.prediction == labels, kept)),
            ("qwk", Estimate.of(kappa)),
        ):
            line |= {name: found.value, f"{name}_ci_lower": found.low, f"{name}_ci_upper": found.high}
        before = kept
        lines.append(line)
    return pd.DataFrame(lines)
