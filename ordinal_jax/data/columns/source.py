"""How a table was read: the record that a model stores of its columns."""

from dataclasses import dataclass, field, replace
from typing import Self, TypedDict

import numpy as np

from ordinal_jax.data.columns.disclosure import LEAST_PATIENTS, as_patients, usual_range
from ordinal_jax.data.dataset import Dataset, Source
from ordinal_jax.data.patients import names_patients

TAIL = 0.05
"""The share of a column's training values on either side of its usual ones."""

_BEYOND_RANGE = 0.001


class Rule(TypedDict, total=False):
    """What is done to one column's cells first. Each part looks at the cell as the file has it."""

    missing: list[str]
    recode: dict[str, str]
    censored: bool


@dataclass(frozen=True)
class Column:
    """A feature column: categories, whose codes index `levels`, or else numbers less `offset`.

    Attributes:
        other: the code of all values outside `levels`, if rare ones were pooled.
        reference: the code that all folds of a cross-validation compare the others with.
        rare: the codes of fewer than five patients, if they were not pooled. No export names those.
    """

    name: str
    levels: tuple[str, ...] | None = None
    offset: float = 0.0
    other: int | None = None
    reference: int | None = None
    rare: tuple[int, ...] | None = None


@dataclass(frozen=True)
class TaskColumn:
    """A column that makes tasks, by its `edges` or else by its `levels`. The tasks' names use `title`."""

    name: str
    title: str
    edges: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Seen:
    """What the training rows held in one column: its `levels`, or the rounded `range` of most numbers.

    Attributes:
        missing: the share of gaps.
        nonzero: of the numbers other than 0, the start of such a range, and the two that cut off a `TAIL`.
        beyond: the share of the numbers that may lie past either end of the range.
    """

    levels: tuple[str, ...] | None = None
    range: tuple[float, float] | None = None
    missing: float | None = None
    nonzero: tuple[float, float, float] | None = None
    beyond: float | None = None


@dataclass(frozen=True, kw_only=True)
class TableSource(Source):
    """`take` gives "columns", `(rows, columns)` float32 with NaN where missing, and "task", `(rows,)`.

    Attributes:
        label, id, group, sample_weight: the columns in these roles.
        seen: for each feature column that had a value in the training rows.
        task_rows: the training rows of each task.
        other_task: the task of the rows that have none of the named ones, if rare tasks were pooled.
        rare_tasks: as a column's `rare`.
        exact_quantiles: whether medians and knots are neither rounded nor kept from the extremes.
        header: the training table's columns in their order, but for the label and a DataFrame's index.
        formula, counts: as the options of these names.
        cluster: the column of the formula's random intercept.
        clusters: those of its values that may be named, if any. `take` then also gives "cluster", `(rows,)`,
            which is the place among them, or else their number.
        continuous: whether `label_bins` only serve the predictions, and a fit may use the label's numbers.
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
    other_task: int | None = None
    rare_tasks: tuple[int, ...] | None = None
    exact_quantiles: bool | None = None
    header: tuple[str, ...] = ()
    formula: str | None = None
    counts: str | None = None
    cluster: str | None = None
    clusters: tuple[str, ...] | None = None
    continuous: bool | None = None

    @property
    def groups_are_patients(self) -> bool:
        """Without `group`, the ids make the groups. Beside images it has no label, and cannot tell."""
        return names_patients(self.group) if self.group else bool(self.label)

    def trained_on(self, dataset: Dataset, rows: np.ndarray) -> Self:
        inputs, patients = dataset.take(rows), as_patients(dataset.groups[rows], self)
        seen = {
            column.name: _seen(column, values.astype(float), patients)
            for column, values in zip(self.columns, inputs["columns"].T, strict=True)
            if not np.isnan(values).all()
        }
        task_rows = np.bincount(inputs["task"], minlength=len(dataset.task_names)).tolist()
        return replace(self, seen=seen, task_rows=tuple(task_rows))


def _seen(column: Column, values: np.ndarray, patients: np.ndarray) -> Seen:
    known = values[~np.isnan(values)]
    missing = 1 - len(known) / len(values)
    if column.levels is not None:
        return Seen(levels=tuple(column.levels[int(code)] for code in np.unique(known)), missing=missing)
    numbers = values + column.offset
    others = np.where(numbers == 0, np.nan, numbers)
    wide, usual = (usual_range(others, patients, tail) for tail in (_BEYOND_RANGE, TAIL))
    return Seen(
        range=usual_range(numbers, patients, _BEYOND_RANGE),
        missing=missing,
        nonzero=(_least(others, wide[0], patients), *usual) if wide and usual else None,
        beyond=max(_BEYOND_RANGE, round(LEAST_PATIENTS / len(known), 3)),
    )


def _least(numbers: np.ndarray, start: float, patients: np.ndarray) -> float:
    """Rounded to the digits of a skewed column's range, its small values would all be one."""
    logs = usual_range(np.log10(numbers.clip(1e-300)), patients, _BEYOND_RANGE) if start > 0 else None
    return min(start, float(f"{10 ** logs[0]:.2g}")) if logs else start
