"""Figures of merit for graded predictions. Every one takes sample weights; an undefined one is None."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def confusion_matrix(
    labels: np.ndarray, prediction: np.ndarray, weights: np.ndarray, size: int
) -> np.ndarray:
    """The summed weights, with a row for each label and a column for each prediction."""
    return np.bincount(labels * size + prediction, weights, size * size).reshape(size, size)


def agreement_metrics(confusion: np.ndarray) -> dict[str, float | None]:
    """Quadratic weighted kappa, and the MAE averaged over the classes that occur."""
    grades = np.arange(len(confusion))
    distance = np.abs(grades[:, None] - grades)
    actual = confusion.sum(1)
    by_chance = np.outer(actual, confusion.sum(0)) / confusion.sum()
    disagreement = _ratio((confusion * distance**2).sum(), (by_chance * distance**2).sum())
    return {
        "qwk": None if disagreement is None else 1 - disagreement,
        "amae": float(np.mean((confusion * distance).sum(1)[actual > 0] / actual[actual > 0])),
    }


def class_metrics(confusion: np.ndarray, classes: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each class's precision, recall and F1."""
    counts = zip(classes, np.diag(confusion), confusion.sum(1), confusion.sum(0), strict=True)
    return {
        name: {
            "precision": _ratio(hits, predicted),
            "recall": _ratio(hits, actual),
            "f1": _ratio(2 * hits, actual + predicted),
        }
        for name, hits, actual, predicted in counts
    }


def roc_curve(positive: np.ndarray, score: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """False and true positive rates, `(2, points)`, as the cut-off falls; None if a side is empty."""
    order = np.argsort(-score)
    last_of_tie = np.append(np.diff(score[order]) != 0, True)
    counts = np.cumsum(np.stack([~positive, positive])[:, order] * weights[order], axis=1)[:, last_of_tie]
    return np.pad(counts / counts[:, -1:], ((0, 0), (1, 0))) if counts[:, -1].all() else None


def roc_auc(positive: np.ndarray, score: np.ndarray, weights: np.ndarray) -> float | None:
    curve = roc_curve(positive, score, weights)
    return None if curve is None else float(np.trapezoid(curve[1], curve[0]))


def _ratio(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None
