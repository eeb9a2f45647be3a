"""Reads a manifest's grades, from one column or from one for each reader. It knows nothing of pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordinal_jax.data.classes import comparable, encode_labels, quoted
from ordinal_jax.data.dataset import UNLABELLED, Dataset
from ordinal_jax.data.readers import Readers
from ordinal_jax.data.tables.reading import is_table
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError
from ordinal_jax.notes import Note, info, warning

_ENOUGH_ROWS = 20
_SHIFTED = 0.75
"""A reader's mean distance from the others, in grades, that suggests a scale counted from another number."""
_REVERSED = -0.3
"""A reader's correlation with the others that suggests a scale counted from the other end."""


class Grades(NamedTuple):
    """Each row's label which, with several `readers`, is their lower median."""

    labels: np.ndarray
    classes: tuple[str, ...]
    readers: Readers | None = None
    notes: tuple[Note, ...] = ()


def require_manifest(data: Any, label: Sequence[str]) -> None:
    """Refuses `label` for data that has no columns. A path that does not exist is left to its reader."""
    if not label or isinstance(data, pd.DataFrame):
        return
    if not isinstance(data, Path) or data.is_dir() or (data.exists() and not is_table(data)):
        raise InputError("`label` names a manifest's columns, and this data has none. Give one, or drop it.")


def label_columns(table: Table, label: Sequence[str]) -> list[str]:
    """The columns that the option `label` names, or by default the one named label."""
    if not label:
        return [table.require("label", "a manifest without `label`")]
    columns = [table.require(name, "`label`") for name in _rejoined(table, label)]
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise InputError(f"`label` names the column {repeated[0]!r} twice. Name each reader once.")
    return columns


def training_grades(table: Table, label: Sequence[str], classes: Sequence[str]) -> Grades:
    """With no `classes`, they are the columns' own order, or the numbers that any reader gave."""
    columns = label_columns(table, label)
    classes = classes or _own_order(table, columns)
    if len(columns) == 1:
        return Grades(*_encoded(table, columns[0], classes))
    if not classes:
        cells = pd.concat([table.text(name) for name in columns])
        classes = encode_labels(cells, (), f"{table.path}, in the columns {quoted(columns)},")[1]
    return _of_readers(table, columns, classes)


def new_grades(
    table: Table,
    label: Sequence[str],
    trained: Sequence[str],
    classes: tuple[str, ...],
    required: bool,
    in_cases: bool = False,
) -> Grades:
    """From the columns of `label`, or else those that the model was `trained` on, or else the usual one.

    Unless grades are `required`, a cell that holds no grade is a gap, and there need be no column. Rows
    that are `in_cases` may have gaps in any event, since another row may hold their case's grade.
    """
    found = [table.find(name) is not None for name in _rejoined(table, trained)]
    if not label and any(found) and (required or all(found)):
        label = trained
    if not label and not (required and (trained or in_cases)):
        return Grades(listed_labels(table, classes, required), classes)
    columns = label_columns(table, label)
    if not required:
        grades = np.column_stack([known_labels(table.text(name).tolist(), classes) for name in columns])
        return Grades(Readers(grades).middle_grades()[0], classes)
    if len(columns) == 1:
        read, cause = Grades(*_encoded(table, columns[0], classes)), "is no label."
    else:
        read, cause = _of_readers(table, columns, classes), "is no label, and no other reader gave one."
    if (read.labels == UNLABELLED).any() and not in_cases:
        raise table.refusal(columns[0], read.labels == UNLABELLED, f"{cause} Fill it in, or remove the row.")
    return read


def listed_labels(table: Table, classes: Sequence[str], required: bool) -> np.ndarray:
    """The column `label` among a model's classes."""
    if not required:
        found = table.find("label")
        return known_labels(table.text(found).tolist() if found else [""] * len(table.frame), classes)
    column = table.require("label", "an evaluation")
    labels, _ = encode_labels(table.text(column), classes, f"{table.path}, column {column!r},")
    if (labels == UNLABELLED).any():
        raise table.refusal(column, labels == UNLABELLED, "is no label. Fill it in, or remove the row.")
    return labels


def known_labels(values: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """Each value's place among the classes; any other value is `UNLABELLED`."""
    places = {comparable(name): place for place, name in enumerate(classes)}
    return np.array([places.get(comparable(value), UNLABELLED) for value in values], int)


def with_classes(dataset: Dataset, classes: Sequence[str]) -> Dataset:
    """For a model that `protocol=2-2` trained without the middle grade, whose rows lose their label."""
    if tuple(classes) == dataset.classes:
        return dataset
    labels = np.append(known_labels(dataset.classes, classes), UNLABELLED)[dataset.labels]
    lost = int((labels != dataset.labels)[labels == UNLABELLED].sum())
    text = "{count:,} rows have a grade that the model lacks, and count as unlabelled."
    dataset = dataset.noting(info("unknown_grade", text, count=lost)) if lost else dataset
    return replace(dataset, labels=labels, classes=tuple(classes), readers=None)


def _rejoined(table: Table, label: Sequence[str]) -> Sequence[str]:
    """A list is parted at its commas, and so is the name of one column that has some."""
    parts = [name.casefold() for name in label]
    whole = [name for name in table.frame if [part.strip() for part in name.casefold().split(",")] == parts]
    return whole if len(label) > 1 and len(whole) == 1 else label


def _own_order(table: Table, columns: Sequence[str]) -> tuple[str, ...]:
    """The longest order that a column's type gives, which must hold those of the others."""
    orders = [table.orders.get(name, ()) for name in columns]
    longest = max(orders, key=len)
    if any(tuple(grade for grade in longest if grade in order) != tuple(order) for order in orders):
        raise InputError(
            f"{table.path}: the columns {quoted(columns)} order their categories differently. "
            "List the grades from lowest to highest, with `classes`."
        )
    return longest


def _encoded(table: Table, column: str, classes: Sequence[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    return encode_labels(table.text(column), classes, f"{table.path}, column {column!r},")


def _of_readers(table: Table, columns: Sequence[str], classes: Sequence[str]) -> Grades:
    grades, named = zip(*(_encoded(table, name, classes) for name in columns), strict=True)
    readers = Readers(np.column_stack(grades), tuple(columns))
    lower, upper = readers.middle_grades()
    count = readers.given.sum(1)
    note = info(
        "readers_median",
        "A row's label is the median of its readers' grades. Of {graded:,} graded rows, {several:,} have two "
        "readers or more.",
        graded=np.sum(count > 0),
        several=np.sum(count > 1),
    )
    if ties := np.sum(lower != upper):
        note = note.followed_by(
            "In {ties:,} the two middle grades differ, and the lower one counts.", ties=ties
        )
    return Grades(lower, named[0], readers, (note, *_doubts(readers)))


def _doubts(readers: Readers) -> Iterator[Note]:
    """One odd reader moves the others' mean too, so only the oddest is named."""
    given, grades = readers.given, np.maximum(readers.grades, 0)
    count, total = given.sum(1), grades.sum(1)
    shifts, correlations, rows = {}, {}, {}
    for column, name in enumerate(readers.names):
        if not given[:, column].any():
            yield warning("idle_reader", "The reader {reader!r} graded no row.", reader=name)
        if (shared := given[:, column] & (count > 1)).sum() >= _ENOUGH_ROWS:
            own = grades[shared, column]
            others = (total[shared] - own) / (count[shared] - 1)
            shifts[name], rows[name] = np.mean(own - others), len(own)
            correlations[name] = np.corrcoef(own, others)[0, 1] if np.ptp(own) and np.ptp(others) else 0
    if not shifts:
        return
    contrary, furthest = (
        min(correlations, key=correlations.__getitem__),
        max(shifts, key=lambda n: abs(shifts[n])),
    )
    if correlations[contrary] < min(_REVERSED, -3 / np.sqrt(rows[contrary])):  # further than chance goes
        raise InputError(
            f"The grades of {contrary!r} fall as those of the other readers rise. Make all columns count "
            "from the same end of the scale, or leave that one out of `label`."
        )
    if abs(shift := shifts[furthest]) >= _SHIFTED:
        yield warning(
            "shifted_reader",
            "{reader!r} grades {shift:.1f} grades {direction} than the other readers, on average. Check that "
            "all columns use one scale, and that a gap is an empty cell and no code such as 0 or 9.",
            reader=furthest,
            shift=abs(shift),
            direction="higher" if shift > 0 else "lower",
        )
