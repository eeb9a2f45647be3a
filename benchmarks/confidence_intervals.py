"""How often the 95% confidence intervals hold the truth, and how long they take beside scikit-learn.

    python benchmarks/confidence_intervals.py [STUDIES]

A study draws patients with four grades from a proportional-odds model, and scores a fixed model that is a
little too sure. The truth is that model's figure on 400,000 patients. Where patients repeat, each has 1 to 7
rows, which share most of their score and of their noise. Weights are log-normal, and higher for the sicker.
"""

import sys
import time

import numpy as np
import pandas as pd
import scipy.special
from sklearn.metrics import accuracy_score, cohen_kappa_score, roc_auc_score
from threadpoolctl import threadpool_limits

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.evaluation import metrics, risks, scores
from ordinal_jax.evaluation.bootstrap import RESAMPLES
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.uncertainty.stages import Answer

THRESHOLDS = np.array([-1.0, 0.8, 2.4])
DESIGNS = [
    (40, False, False),
    (200, False, False),
    (40, True, False),
    (200, True, False),
    (200, True, True),
    (3000, True, True),
]
"""The patients of a study, whether they repeat, and whether they are weighted."""
OTHERS = (
    "mae",
    "qwk",
    "sensitivity",
    "auc",
    "calibration_slope",
    "calibration_intercept",
    "observed_over_expected",
)


def study(random: np.random.Generator, patients: int, repeated: bool, weighted: bool) -> Predictions:
    groups = np.repeat(np.arange(patients), random.integers(1, 8, patients) if repeated else 1)
    sickness = random.normal(size=patients)
    score = 2 * sickness[groups] + 0.3 * random.normal(size=len(groups))
    noise = np.where(
        random.random(len(groups)) < 0.9,
        random.logistic(size=patients)[groups],
        random.logistic(size=len(groups)),
    )
    probabilities = np.diff(scipy.special.expit(1.2 * ([-np.inf, *THRESHOLDS, np.inf] - score[:, None])))
    prediction, rows = np.digitize(score, THRESHOLDS), np.arange(len(groups))
    dataset = Dataset(
        ids=rows,
        groups=groups,
        labels=np.digitize(score + noise, THRESHOLDS),
        classes=("0", "1", "2", "3"),
        weights=np.exp(0.2 * sickness + 0.5 * random.normal(size=patients))[groups] if weighted else None,
        take=None,
        source=None,
        digest="",
    )
    return Predictions(dataset, rows, Answer(probabilities, prediction, None, None, prediction, None))


def estimates(scored: Predictions) -> dict:
    """The overall figures, those of the middle cut, and the accuracy as if every row were a patient."""
    bootstrap, cut, hits = scored.bootstrap, scored.cuts()[1], scored.labels == scored.answer.prediction
    half = 1.96 * np.sqrt(hits.var() / len(hits))
    centre = np.average(hits, weights=scored.weights)
    return (
        metrics.grade_metrics(bootstrap, scored.labels, scored.answer.prediction, 4)
        | metrics.detection_metrics(bootstrap, cut.reached, cut.called)
        | risks.risk_metrics(bootstrap, cut.reached, cut.risk)
        | {"accuracy, rows as independent": (centre, centre - half, centre + half)}
    )


def coverage(studies: int) -> pd.DataFrame:
    table = {}
    for seed, (patients, repeated, weighted) in enumerate(DESIGNS):
        random = np.random.default_rng(seed)
        truth = estimates(study(random, 400_000, repeated, weighted))
        found = [estimates(study(random, patients, repeated, weighted)) for _ in range(studies)]
        held = {}
        for name in ("accuracy", "accuracy, rows as independent", *OTHERS):
            _, low, high = np.transpose([one[name] for one in found if not np.isnan(one[name][1])])
            held[name] = 100 * np.mean((low <= truth[name][0]) & (truth[name][0] <= high))
        table[f"{patients}{', repeated' * repeated}{', weighted' * weighted}"] = held
    return pd.DataFrame(table)


def speed() -> str:
    scored = study(np.random.default_rng(0), 100_000, False, True)
    start = time.process_time()
    scores.score_part("test", scored, False)
    scores.decision_curves(scored)
    ours, start = time.process_time() - start, time.process_time()
    for _ in range(10):
        accuracy_score(scored.labels, scored.answer.prediction, sample_weight=scored.weights)
        cohen_kappa_score(
            scored.labels, scored.answer.prediction, weights="quadratic", sample_weight=scored.weights
        )
        for cut in scored.cuts():
            roc_auc_score(cut.reached, cut.risk, sample_weight=scored.weights)
    peer = (time.process_time() - start) * RESAMPLES / 10
    return (
        f"100,000 rows, CPU seconds: {ours:.1f} for every figure and decision curve. scikit-learn's "
        f"accuracy, kappa and AUCs alone would take {peer:.0f} over {RESAMPLES:,} resamples, going by 10."
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        print(speed())
        print(coverage(int(sys.argv[1]) if sys.argv[1:] else 2000).round(1).to_string())
