"""The one record of predictions, and its form as `predictions.csv`."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from ordinal_jax import notes
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.evaluation.bootstrap import Bootstrap
from ordinal_jax.notes import Note
from ordinal_jax.uncertainty.stages import Answer

UNFAMILIAR = "unlike the training data: its grade may mean nothing"


class Cut(NamedTuple):
    """The grade `name` or above: whether each row is that, whether it is called that, and its probability."""

    name: str
    reached: np.ndarray
    called: np.ndarray
    risk: np.ndarray


@dataclass(frozen=True)
class Predictions:
    """A model's `answer`, in NumPy arrays, for some `rows` of a dataset."""

    dataset: Dataset
    rows: np.ndarray
    answer: Answer

    @cached_property
    def labels(self) -> np.ndarray:
        return self.dataset.labels[self.rows]

    @cached_property
    def weights(self) -> np.ndarray:
        return self.dataset.row_weights(self.rows)

    @property
    def patients(self) -> int:
        return len(set(self.dataset.groups[self.rows].tolist()))

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(self.dataset.groups[self.rows], self.weights)

    def where(self, mask: np.ndarray) -> "Predictions":
        return Predictions(
            self.dataset, self.rows[mask], jax.tree.map(lambda array: array[mask], self.answer)
        )

    def cuts(self) -> list[Cut]:
        answer = self.answer
        return [
            Cut(name, self.labels >= c, answer.prediction >= c, answer.probabilities[:, c:].sum(1))
            for c, name in enumerate(self.dataset.classes[1:], 1)
        ]

    def warnings(self) -> np.ndarray:
        """For each row, what makes its prediction doubtful, or ""."""
        remarks, unreadable = self.dataset.remarks, self.dataset.unreadable
        found = np.full(len(self.rows), "", object) if remarks is None else remarks[self.rows].astype(object)
        if self.answer.unfamiliar is not None:
            for i in np.flatnonzero(self.answer.unfamiliar):
                if unreadable is None or not unreadable[self.rows[i]]:
                    found[i] = f"{found[i]}; {UNFAMILIAR}" if found[i] else UNFAMILIAR
        return found

    def warning_notes(self) -> list[Note]:
        """A note that counts the rows with a warning, if there are any."""
        warnings = self.warnings()
        if not len(doubtful := np.flatnonzero(warnings != "")):
            return []
        examples = (f"{self.dataset.ids[self.rows[i]]}: {warnings[i]}" for i in doubtful[:1])
        template, count = "{count:,} of {rows:,} rows have a warning.", len(doubtful)
        return [notes.warning("doubtful_rows", template, count=count, rows=len(warnings), examples=examples)]

    def frame(self) -> pd.DataFrame:
        dataset, rows, answer = self.dataset, self.rows, self.answer
        names = np.array([*dataset.classes, ""])  # UNLABELLED reads the last
        grades = np.arange(len(dataset.classes), dtype=answer.probabilities.dtype)
        columns = {
            "id": dataset.ids[rows],
            "group": dataset.groups[rows],
            "task": "" if dataset.tasks is None else np.array(dataset.task_names)[dataset.tasks[rows]],
            "label": names[self.labels],
            "prediction": names[answer.prediction],
            **{f"p_{name}": answer.probabilities[:, c] for c, name in enumerate(dataset.classes)},
            "lower": "" if answer.lower is None else names[answer.lower],
            "upper": "" if answer.upper is None else names[answer.upper],
            "expected_class": answer.probabilities @ grades,
            **answer.columns,
        }
        frame = pd.DataFrame(columns)
        if dataset.unreadable is not None:
            for name in frame.columns.drop(["id", "group", "task", "label"]):
                blank = np.nan if pd.api.types.is_float_dtype(frame[name]) else ""
                frame.loc[dataset.unreadable[rows], name] = blank
        if answer.refer is not None:  # a row without a grade needs a person too
            frame["refer"] = answer.refer | (frame["prediction"] == "")
        if dataset.weights is not None:
            frame["sample_weight"] = self.weights
        return frame.assign(warning=self.warnings())
