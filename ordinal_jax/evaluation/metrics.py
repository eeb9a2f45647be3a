"""Figures of merit for predicted grades, each with its confidence interval.

scikit-learn has most of them, and the tests compare with it. It would take minutes over the resamples of a
large test set, so here they are written as functions of sums.
"""

from typing import Any

import numpy as np

from ordinal_jax.evaluation.bootstrap import Bootstrap, Estimate, ratio


def grade_metrics(
    bootstrap: Bootstrap, labels: np.ndarray, prediction: np.ndarray, size: int
) -> dict[str, Estimate]:
    """Accuracy, the MAE, quadratic weighted kappa, and the MAE averaged over the grades that occur."""
    distance = np.abs(prediction - labels)
    return {
        "accuracy": bootstrap.share(distance == 0),
        "mae": Estimate.of(bootstrap.mean(distance)),
        "qwk": Estimate.of(weighted_kappa(bootstrap, labels, prediction, size)),
        "amae": Estimate.of(mean_over_grades(bootstrap, labels, prediction, size)),
    }


def mean_over_grades(
    bootstrap: Bootstrap, labels: np.ndarray, prediction: np.ndarray, size: int
) -> np.ndarray:
    """The mean of each grade's MAE: on the rows themselves, and then in each resample."""
    errors = bootstrap.sum_by(labels, size, np.abs(prediction - labels))
    return np.nanmean(ratio(errors, bootstrap.sum_by(labels, size)), axis=1)


def weighted_kappa(
    bootstrap: Bootstrap, labels: np.ndarray, prediction: np.ndarray, size: int, among: Any = True
) -> np.ndarray:
    """Cohen's, with quadratic weights: on the rows themselves, and then in each resample."""
    grades = np.arange(size)
    actual, predicted = bootstrap.sum_by(labels, size, among), bootstrap.sum_by(prediction, size, among)
    by_chance = ratio((actual @ (grades[:, None] - grades) ** 2 * predicted).sum(1), actual.sum(1))
    return 1 - ratio(bootstrap.sum((prediction - labels) ** 2 * among), by_chance)


def class_metrics(bootstrap: Bootstrap, actual: np.ndarray, predicted: np.ndarray) -> dict[str, Estimate]:
    """For one grade, from whether each row has it and whether it was given it."""
    hits = actual & predicted
    overlap = bootstrap.share(hits, actual | predicted)  # F1 is a rising function of this share
    return {
        "precision": bootstrap.share(hits, predicted),
        "recall": bootstrap.share(hits, actual),
        "f1": Estimate(*(2 * share / (1 + share) for share in overlap)),
    }


def detection_metrics(bootstrap: Bootstrap, reached: np.ndarray, called: np.ndarray) -> dict[str, Estimate]:
    """For one cut, from whether each row's true grade reaches it and whether its predicted grade does."""
    return {
        "sensitivity": bootstrap.share(called, reached),
        "specificity": bootstrap.share(~called, ~reached),
        "ppv": bootstrap.share(reached, called),
        "npv": bootstrap.share(~reached, ~called),
    }
