"""What some rows are like: a paper's first table. A model stores this of its training rows.

It describes the sample, so nothing here is weighted.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ordinal_jax.data.columns.levels import ABSENT
from ordinal_jax.data.columns.source import Column
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import table_part, table_source
from ordinal_jax.data.subgroups import MISSING

_UNSEEN = "(not in the training data)"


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


def summarise(dataset: Dataset, rows: np.ndarray, subgroups: bool = True) -> Summary:
    """The grades, the tasks, a table's features and, if asked, the other columns of `by`."""
    found = [Characteristic("grade", "grade", _counts(dataset.labels[rows], dataset.classes))]
    if dataset.tasks is not None and len(dataset.task_names) > 1:
        found.append(Characteristic("task", "task", _counts(dataset.tasks[rows], dataset.task_names)))
    features = {}
    if source := table_source(dataset.source):
        pairs = zip(source.columns, table_part(dataset).take(rows)["columns"].T, strict=True)
        features = {column.name: _feature(column, values) for column, values in pairs}
    for name, levels in dataset.subgroups.items():
        if subgroups and name not in features:
            found.append(Characteristic("column", name, _counts(levels.codes[rows], levels.categories)))
    return Summary(len(rows), len(set(dataset.groups[rows].tolist())), (*found, *features.values()))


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
        counts = {part: one.counts.get(level, 0) for part, one in parts.items()}
        shares = {part: count / summaries[part].rows for part, count in counts.items()}
        yield level, {part: (counts[part], p, np.sqrt(p * (1 - p))) for part, p in shares.items()}


def _feature(column: Column, values: np.ndarray) -> Characteristic:
    if column.levels is not None:
        return Characteristic(
            "column", column.name, _counts(np.nan_to_num(values, nan=ABSENT), column.levels)
        )
    known = values[~np.isnan(values)].astype(float)
    counts = {MISSING: len(values) - len(known)} if len(known) < len(values) else {}
    mean = float(known.mean() + column.offset) if len(known) else None
    return Characteristic(
        "column", column.name, counts, mean, float(known.std(ddof=1)) if len(known) > 1 else None
    )


def _counts(codes: np.ndarray, levels: Sequence[str]) -> dict[str, int]:
    counts = np.bincount(codes[codes >= 0].astype(int), minlength=len(levels)).tolist()
    others = {MISSING: int((codes == ABSENT).sum()), _UNSEEN: int((codes < ABSENT).sum())}
    return dict(zip(levels, counts, strict=True)) | {level: count for level, count in others.items() if count}
