"""Scores predictions: the content of `metrics.json`, and the decision curves."""

from typing import Any

import numpy as np
import pandas as pd

from ordinal_jax.evaluation import metrics, risks
from ordinal_jax.evaluation.agreement import reader_agreement
from ordinal_jax.evaluation.bootstrap import Estimate, as_figures
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.training.scores import row_scores
from ordinal_jax.uncertainty.decisions import likelier_extreme

Figures = dict[str, Any]
"""Figures by name, None where undefined, and under "ci" the confidence interval `[low, high]` of each."""


def score_part(part: str, predictions: Predictions, extremes_only: bool) -> dict[str, Figures]:
    """The entries of `metrics.json` for one part: `<part>` and, with three classes, `<part>_3_2`."""
    extremes = _score_extremes(predictions)
    referral = {} if predictions.answer.refer is None else {"referral": _referral(predictions)}
    if extremes_only and extremes:
        return {part: extremes | referral}
    figures = _score(predictions) | referral
    if not extremes_only and (readers := reader_agreement(predictions)):
        figures["readers"] = readers
    return {part: figures} | ({f"{part}_3_2": extremes} if extremes else {})


def overall(predictions: Predictions) -> Figures:
    """The figures that concern all grades at once."""
    answer, labels, bootstrap = predictions.answer, predictions.labels, predictions.bootstrap
    by_row = row_scores(labels, answer.prediction, answer.probabilities)
    estimates = metrics.grade_metrics(bootstrap, labels, answer.prediction, len(predictions.dataset.classes))
    estimates |= {name: Estimate.of(bootstrap.mean(by_row[name])) for name in ("rps", "log_loss")}
    counts = {"n": len(labels), "n_patients": predictions.patients}
    return counts | as_figures(estimates | _doubt(predictions))


def baseline(predictions: Predictions) -> Figures:
    """The score of always saying these rows' commonest grade, and the model's paired gain in accuracy."""
    labels, bootstrap, classes = predictions.labels, predictions.bootstrap, predictions.dataset.classes
    commonest = np.bincount(labels, predictions.weights).argmax()
    estimates = metrics.grade_metrics(bootstrap, labels, np.full_like(labels, commonest), len(classes))
    del estimates["qwk"]  # it is always 0
    gain = (predictions.answer.prediction == labels).astype(int) - (labels == commonest)
    estimates["accuracy_gain"] = Estimate.of(bootstrap.mean(gain))
    return {"grade": classes[commonest], **as_figures(estimates)}


def cuts(predictions: Predictions) -> dict[str, Figures]:
    """For each grade but the lowest, how well the rows at or above it are told from the others."""
    return {
        cut.name: {
            "n": int(cut.reached.sum()),
            **as_figures(
                metrics.detection_metrics(predictions.bootstrap, cut.reached, cut.called)
                | risks.risk_metrics(predictions.bootstrap, cut.reached, cut.risk)
            ),
        }
        for cut in predictions.cuts()
    }


def decision_curves(predictions: Predictions, steps: int = 100) -> pd.DataFrame:
    """For each cut, at the thresholds that divide 0 to 1 into `steps`."""
    thresholds = np.arange(1, steps) / steps
    curves = {
        cut.name: risks.decision_curve(predictions.bootstrap, cut.reached, cut.risk, thresholds)
        for cut in predictions.cuts()
    }
    return pd.concat(curves, names=["cut"]).reset_index("cut").reset_index(drop=True)


def _score(predictions: Predictions) -> Figures:
    figures, by_cut = overall(predictions), cuts(predictions)
    figures["ci"]["auc"] = {name: cut["ci"]["auc"] for name, cut in by_cut.items()}
    return figures | {
        "weighted": predictions.dataset.weights is not None,
        "auc": {name: cut["auc"] for name, cut in by_cut.items()},
        "baseline": baseline(predictions),
        "cuts": by_cut,
        "per_class": {name: _class(predictions, c) for c, name in enumerate(predictions.dataset.classes)},
        "per_task": _tasks(predictions),
    }


def _referral(predictions: Predictions) -> Figures:
    """The share that the cut-off refers, and the scores on each side of it that has rows."""
    refer = predictions.answer.refer
    sides = {"kept": ~refer, "referred": refer}
    return as_figures({"share": predictions.bootstrap.share(refer)}) | {
        side: overall(predictions.where(rows))
        for side, rows in sides.items()
        if predictions.weights[rows].any()
    }


def _class(predictions: Predictions, grade: int) -> Figures:
    actual, predicted = predictions.labels == grade, predictions.answer.prediction == grade
    estimates = metrics.class_metrics(predictions.bootstrap, actual, predicted)
    if predictions.weights[actual].any():
        estimates |= _doubt(predictions, actual)
    return {"n": int(actual.sum()), "n_predicted": int(predicted.sum()), **as_figures(estimates)}


def _tasks(predictions: Predictions) -> dict[str, Figures]:
    dataset = predictions.dataset
    if dataset.tasks is None:
        return {}
    tasks = dataset.tasks[predictions.rows]
    return {
        dataset.task_names[task]: overall(predictions.where(tasks == task))
        for task in np.unique(tasks[predictions.weights > 0])
    }


def _score_extremes(predictions: Predictions) -> Figures | None:
    """Train(3)-Test(2): the figures on the end grades' rows, choosing the likelier of the two.

    `strict_accuracy` keeps the method's own prediction instead, so that the middle grade counts as wrong.
    """
    if len(predictions.dataset.classes) != 3 or not predictions.weights[predictions.labels != 1].any():
        return None
    ends = predictions.where(predictions.labels != 1)
    chosen = ends.answer._replace(prediction=likelier_extreme(ends.answer.probabilities))
    figures = _score(ends := Predictions(ends.dataset, ends.rows, chosen))
    del figures["per_class"][ends.dataset.classes[1]]
    strict = as_figures({"strict_accuracy": ends.bootstrap.share(ends.answer.own == ends.labels)})
    return figures | strict | {"ci": figures["ci"] | strict["ci"]}


def _doubt(predictions: Predictions, among: Any = True) -> dict[str, Estimate]:
    answer, labels, bootstrap, estimates = predictions.answer, predictions.labels, predictions.bootstrap, {}
    if answer.lower is not None:
        estimates["coverage"] = bootstrap.share((answer.lower <= labels) & (labels <= answer.upper), among)
        estimates["width"] = Estimate.of(bootstrap.mean(answer.upper - answer.lower + 1, among))
    means = {name: Estimate.of(bootstrap.mean(column, among)) for name, column in answer.columns.items()}
    return estimates | means
