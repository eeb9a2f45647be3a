"""How a table was read: the record that a model stores of its columns."""

from dataclasses import dataclass, field, replace
from typing import Self, TypedDict

import numpy as np

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.sources import Source

TAIL = 0.05
"""The share of a column's training values on either side of its usual ones."""


class Rule(TypedDict, total=False):
    """What is done to one column's cells first. Each part looks at the cell as the file has it."""

    missing: list[str]
    recode: dict[str, str]
    censored: bool


@dataclass(frozen=True)
class Column:
    """A feature column: categories, whose codes index `levels`, or else numbers less `offset`."""

    name: str
    levels: tuple[str, ...] | None = None
    offset: float = 0.0


@dataclass(frozen=True)
class TaskColumn:
    """A column that makes tasks, by its `edges` or else by its `levels`. The tasks' names use `title`."""

    name: str
    title: str
    edges: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Seen:
    """What the training rows held in one column: its `levels`, or its least and greatest number.

    Attributes:
        missing: the share of gaps.
        nonzero: of the numbers other than 0, the least, and the two that cut off a `TAIL` each.
    """

    levels: tuple[str, ...] | None = None
    range: tuple[float, float] | None = None
    missing: float | None = None
    nonzero: tuple[float, float, float] | None = None


@dataclass(frozen=True, kw_only=True)
class TableSource(Source):
    """`take` gives "columns", `(rows, columns)` float32 with NaN where missing, and "task", `(rows,)`.

    Attributes:
        label, id, group, sample_weight: the columns in these roles.
        seen: for each feature column that had a value in the training rows.
        task_rows: the training rows of each task.
        header: the training table's columns in their order, but for the label and a DataFrame's index.
    """

    label: str
    id: str | None
    group: str | None
    sample_weight: str | None
    label_bins: tuple[float, ...]
    task: tuple[TaskColumn, ...]
    rules: dict[str, Rule]
    columns: tuple[Column, ...] = ()
    seen: dict[str, Seen] = field(default_factory=dict)
    task_rows: tuple[int, ...] = ()
    header: tuple[str, ...] = ()

    def trained_on(self, dataset: Dataset, rows: np.ndarray) -> Self:
        inputs = dataset.take(rows)
        seen = {
            column.name: _seen(column, known, 1 - len(known) / len(values))
            for column, values in zip(self.columns, inputs["columns"].T, strict=True)
            if len(known := values[~np.isnan(values)].astype(float))
        }
        task_rows = np.bincount(inputs["task"], minlength=len(dataset.task_names)).tolist()
        return replace(self, seen=seen, task_rows=tuple(task_rows))


def _seen(column: Column, known: np.ndarray, missing: float) -> Seen:
    if column.levels is not None:
        return Seen(levels=tuple(column.levels[int(code)] for code in np.unique(known)), missing=missing)
    numbers = np.sort(known + column.offset)
    seen = Seen(range=(float(numbers[0]), float(numbers[-1])), missing=missing)
    if not len(others := numbers[numbers != 0]):
        return seen
    tail = int(TAIL * len(others))
    return replace(seen, nonzero=(float(others[0]), float(others[tail]), float(others[-1 - tail])))
