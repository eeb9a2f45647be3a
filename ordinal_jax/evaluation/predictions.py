"""The one record of predictions, as `predictions.csv` and as the figures of `metrics.json`."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.evaluation import metrics
from ordinal_jax.training.scores import summary_metrics
from ordinal_jax.uncertainty.decisions import likelier_extreme
from ordinal_jax.uncertainty.stages import Answer

UNFAMILIAR = "unlike the training data: its grade may mean nothing"


@dataclass(frozen=True)
class Predictions:
    """A model's `answer`, in NumPy arrays, for some `rows` of a dataset."""

    dataset: Dataset
    rows: np.ndarray
    answer: Answer

    @property
    def labels(self) -> np.ndarray:
        return self.dataset.labels[self.rows]

    @property
    def weights(self) -> np.ndarray:
        return self.dataset.row_weights(self.rows)

    def where(self, mask: np.ndarray) -> "Predictions":
        return Predictions(
            self.dataset, self.rows[mask], jax.tree.map(lambda array: array[mask], self.answer)
        )

    def confusion(self) -> np.ndarray:
        return metrics.confusion_matrix(
            self.labels, self.answer.prediction, self.weights, len(self.dataset.classes)
        )

    def warnings(self) -> np.ndarray:
        """For each row, what makes its prediction doubtful, or ""."""
        remarks, unreadable = self.dataset.remarks, self.dataset.unreadable
        found = np.full(len(self.rows), "", object) if remarks is None else remarks[self.rows].astype(object)
        if self.answer.unfamiliar is not None:
            for i in np.flatnonzero(self.answer.unfamiliar):
                if unreadable is None or not unreadable[self.rows[i]]:
                    found[i] = f"{found[i]}; {UNFAMILIAR}" if found[i] else UNFAMILIAR
        return found

    def warning_notes(self) -> list[str]:
        """A sentence that counts the rows with a warning, if there are any."""
        warnings = self.warnings()
        if not len(doubtful := np.flatnonzero(warnings != "")):
            return []
        example = f"{self.dataset.ids[self.rows[doubtful[0]]]}: {warnings[doubtful[0]]}".rstrip(".")
        return [f"Warning: {len(doubtful):,} of {len(warnings):,} rows have a warning, such as {example}."]

    def frame(self) -> pd.DataFrame:
        dataset, rows, answer = self.dataset, self.rows, self.answer
        names = np.array([*dataset.classes, ""])  # UNLABELLED reads the last
        columns = {
            "id": dataset.ids[rows],
            "group": dataset.groups[rows],
            "task": "" if dataset.tasks is None else np.array(dataset.task_names)[dataset.tasks[rows]],
            "label": names[self.labels],
            "prediction": names[answer.prediction],
            **{f"p_{name}": answer.probabilities[:, c] for c, name in enumerate(dataset.classes)},
            "lower": "" if answer.lower is None else names[answer.lower],
            "upper": "" if answer.upper is None else names[answer.upper],
        }
        if answer.votes is not None:
            columns |= {"expected_class": answer.votes.mean(1), "tree_variance": answer.votes.var(1)}
        frame = pd.DataFrame(columns | {"warning": self.warnings()})
        if dataset.unreadable is not None:
            for name in frame.columns.drop(["id", "group", "task", "label", "warning"]):
                blank = np.nan if pd.api.types.is_float_dtype(frame[name]) else ""
                frame.loc[dataset.unreadable[rows], name] = blank
        return frame


def score_part(part: str, predictions: Predictions, extremes_only: bool) -> dict[str, Any]:
    """The entries of `metrics.json` for one part: `<part>` and, with three classes, `<part>_3_2`."""
    extremes = _score_extremes(predictions)
    if extremes_only and extremes:
        return {part: extremes}
    return {part: _score(predictions)} | ({f"{part}_3_2": extremes} if extremes else {})


def _score(predictions: Predictions) -> dict[str, Any]:
    """Every figure of one part of a split, weighted by the sample weights."""
    dataset, labels, weights = predictions.dataset, predictions.labels, predictions.weights
    figures = _overall(predictions)
    figures["auc"] = {
        name: metrics.roc_auc(labels >= c, predictions.answer.probabilities[:, c:].sum(1), weights)
        for c, name in enumerate(dataset.classes)
        if c > 0
    }
    figures["per_class"] = metrics.class_metrics(predictions.confusion(), dataset.classes)
    for c, of_class in enumerate(figures["per_class"].values()):
        of_class["n"] = int(np.sum(labels == c))
        if weights[labels == c].any():
            of_class |= _doubt(predictions.where(labels == c))
    figures["per_task"] = {}
    if dataset.tasks is not None:
        tasks = dataset.tasks[predictions.rows]
        for task in np.unique(tasks[weights > 0]):
            figures["per_task"][dataset.task_names[task]] = _overall(predictions.where(tasks == task))
    return figures


def _score_extremes(predictions: Predictions) -> dict[str, Any] | None:
    """Train(3)-Test(2): the figures on the end grades' rows, choosing the likelier of the two.

    `strict_accuracy` keeps the method's own prediction instead, so that the middle grade counts as wrong.
    """
    if len(predictions.dataset.classes) != 3 or not predictions.weights[predictions.labels != 1].any():
        return None
    ends = predictions.where(predictions.labels != 1)
    chosen = ends.answer._replace(prediction=likelier_extreme(ends.answer.probabilities))
    figures = _score(Predictions(ends.dataset, ends.rows, chosen))
    del figures["per_class"][ends.dataset.classes[1]]
    return figures | {
        "strict_accuracy": float(np.average(ends.answer.own == ends.labels, weights=ends.weights))
    }


def _overall(predictions: Predictions) -> dict[str, Any]:
    answer = predictions.answer
    return {
        "n": len(predictions.rows),
        **summary_metrics(predictions.labels, answer.prediction, answer.probabilities, predictions.weights),
        **metrics.agreement_metrics(predictions.confusion()),
        **_doubt(predictions),
    }


def _doubt(predictions: Predictions) -> dict[str, float]:
    answer, labels, values = predictions.answer, predictions.labels, {}
    if answer.lower is not None:
        values["coverage"] = (answer.lower <= labels) & (labels <= answer.upper)
        values["width"] = answer.upper - answer.lower + 1
    if answer.votes is not None:
        values["tree_variance"] = answer.votes.var(1)
    return {name: float(np.average(value, weights=predictions.weights)) for name, value in values.items()}
