"""What some rows are like: a paper's first table. A model stores the public form, of its training rows.

It describes the sample, so nothing here is weighted.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ordinal_jax.data.columns.disclosure import LEAST_PATIENTS, as_patients, count_patients, rounded
from ordinal_jax.data.columns.levels import ABSENT
from ordinal_jax.data.columns.source import Column
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import table_part, table_source
from ordinal_jax.data.subgroups import MISSING

_UNSEEN = "(not in the training data)"
_NO_VALUE = MISSING, _UNSEEN
_DOMINANT = 0.9
"""Where fewer than five patients make up this share of a variance, it and the mean give their values away."""


@dataclass(frozen=True)
class Characteristic:
    """The rows in each of its levels or, for a measurement, their `mean` and `sd`. Both count `MISSING`.

    Attributes:
        role: "grade", "task" or "column".
    """

    role: str
    name: str
    counts: dict[str, int]
    mean: float | None = None
    sd: float | None = None


@dataclass(frozen=True)
class Summary:
    rows: int
    patients: int
    characteristics: tuple[Characteristic, ...]


def summarise(dataset: Dataset, rows: np.ndarray, public: bool = False, subgroups: bool = True) -> Summary:
    """The grades, the tasks, a table's features and, if asked, the other columns of `by`.

    A `public` summary has no level and no mean that fewer than five patients account for, and is rounded.
    """
    patients = as_patients(dataset.groups, dataset.source)[rows] if public else None
    found = [Characteristic("grade", "grade", _counts(dataset.labels[rows], dataset.classes, None))]
    if dataset.tasks is not None and len(dataset.task_names) > 1:
        found.append(
            Characteristic("task", "task", _counts(dataset.tasks[rows], dataset.task_names, patients))
        )
    features = {}
    if source := table_source(dataset.source):
        pairs = zip(source.columns, table_part(dataset).take(rows)["columns"].T, strict=True)
        features = {column.name: _feature(column, values, patients) for column, values in pairs}
    for name, levels in dataset.cohort.subgroups.items():
        if subgroups and name not in features:
            found.append(
                Characteristic("column", name, _counts(levels.codes[rows], levels.categories, patients))
            )
    too_few = patients is not None and len(np.unique(patients)) < LEAST_PATIENTS
    return Summary(
        len(rows), len(set(dataset.groups[rows].tolist())), () if too_few else (*found, *features.values())
    )


def cleaned(summary: Summary) -> Summary:
    """What is sure to be public in a summary whose rows are not at hand.

    All repeated visits may have fallen into one level, and any mean may rest on one patient's value.
    """
    least = LEAST_PATIENTS + summary.rows - summary.patients
    kept = (
        one
        if one.role == "grade"
        else Characteristic(
            one.role,
            one.name,
            {level: count for level, count in one.counts.items() if count >= least or level in _NO_VALUE},
        )
        for one in summary.characteristics
    )
    return replace(summary, characteristics=tuple(kept))


def characteristics_table(summaries: Mapping[str, Summary]) -> pd.DataFrame:
    """`characteristics.csv`: a line for each level or measurement in each part that has it.

    `standardised_difference` is from the first part, in units of the two parts' pooled standard deviation.
    """
    by_name: dict[tuple[str, str], dict[str, Characteristic]] = {}
    for part, summary in summaries.items():
        for one in summary.characteristics:
            by_name.setdefault((one.role, one.name), {})[part] = one
    lines = []
    for (role, name), parts in by_name.items():
        for level, found in _lines(parts, summaries):
            first = found.get(next(iter(summaries)), (0, np.nan, np.nan))
            for part, (count, mean, sd) in found.items():
                pooled = np.sqrt((sd**2 + first[2] ** 2) / 2)
                difference = (mean - first[1]) / pooled if pooled else 0.0 if mean == first[1] else np.nan
                figures = (np.nan, mean, sd) if level == "" else (mean, np.nan, np.nan)
                lines.append((role, name, level, part, count, *figures, difference))
    columns = ["role", "characteristic", "level", "part", "n", "share", "mean", "sd"]
    return pd.DataFrame(lines, columns=[*columns, "standardised_difference"])


def _lines(
    parts: Mapping[str, Characteristic], summaries: Mapping[str, Summary]
) -> Iterator[tuple[str, dict[str, tuple[int, float, float]]]]:
    """For a measurement, whose level is "", and for each level: each part's count, mean and deviation."""
    if measured := {
        part: (summaries[part].rows - one.counts.get(MISSING, 0), one.mean, one.sd or 0.0)
        for part, one in parts.items()
        if one.mean is not None
    }:
        yield "", measured
    for level in dict.fromkeys(level for one in parts.values() for level in one.counts):
        counts = {
            part: one.counts.get(level, 0)
            for part, one in parts.items()
            if level in (*one.counts, *_NO_VALUE)
        }
        shares = {part: count / summaries[part].rows for part, count in counts.items()}
        yield level, {part: (counts[part], p, np.sqrt(p * (1 - p))) for part, p in shares.items()}


def _feature(column: Column, values: np.ndarray, patients: np.ndarray | None) -> Characteristic:
    if column.levels is not None:
        codes = np.nan_to_num(values, nan=ABSENT).astype(int)
        return Characteristic("column", column.name, _counts(codes, column.levels, patients))
    known = ~np.isnan(values)
    numbers = values[known].astype(float) + column.offset
    bare = Characteristic("column", column.name, {} if known.all() else {MISSING: int((~known).sum())})
    if not known.any() or (patients is not None and _is_dominated(numbers, patients[known])):
        return bare
    mean, sd = float(numbers.mean()), float(numbers.std(ddof=1)) if len(numbers) > 1 else None
    if patients is not None and sd:
        mean, sd = rounded([mean, sd], sd, digits=3).tolist()
    return replace(bare, mean=mean, sd=sd)


def _is_dominated(numbers: np.ndarray, patients: np.ndarray) -> bool:
    squares = np.sort(np.bincount(pd.factorize(patients)[0], (numbers - numbers.mean()) ** 2))
    return len(squares) < LEAST_PATIENTS or squares[1 - LEAST_PATIENTS :].sum() > _DOMINANT * squares.sum()


def _counts(codes: np.ndarray, levels: Sequence[str], patients: np.ndarray | None) -> dict[str, int]:
    """With `patients`, only of the levels that enough of them have."""
    counts = dict(zip(levels, np.bincount(codes[codes >= 0], minlength=len(levels)).tolist(), strict=True))
    if patients is not None:
        common = count_patients(codes, patients, len(levels)) >= LEAST_PATIENTS
        counts = {
            level: counts[level]
            for level, kept in zip(levels, common, strict=True)
            if kept or level in _NO_VALUE
        }
    others = {MISSING: int((codes == ABSENT).sum()), _UNSEEN: int((codes < ABSENT).sum())}
    return counts | {level: count for level, count in others.items() if count}
