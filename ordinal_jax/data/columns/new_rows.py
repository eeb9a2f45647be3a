"""Reads new rows as a model's training table was read, and remarks on those unlike it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ordinal_jax.cache import digest
from ordinal_jax.data.classes import comparable, quoted
from ordinal_jax.data.columns import rows
from ordinal_jax.data.columns.building import make_take
from ordinal_jax.data.columns.concerns import summarise
from ordinal_jax.data.columns.drift import compare_columns
from ordinal_jax.data.columns.rules import apply_rules
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.data.columns.tasks import encode_tasks
from ordinal_jax.data.columns.value_labels import with_known_words
from ordinal_jax.data.columns.values import encode_columns
from ordinal_jax.data.dataset import UNLABELLED, Dataset
from ordinal_jax.data.sources import Schema
from ordinal_jax.data.tables.numbers import is_missing, parse_numbers
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError

_REMEDY = "The model reads numbers there. Correct it, or empty the cell."
_OPTIONAL = {
    "id": "rows are numbered",
    "group": "each id counts as a patient",
    "sample_weight": "all rows weigh the same",
}


def read_new_rows(
    table: Table, schema: Schema[TableSource], labelled: bool, reasons: np.ndarray | None = None
) -> Dataset:
    """If `labelled`, the rows that can be scored, less those with one of `reasons`; else every row."""
    source, classes = schema.source, schema.classes
    table = with_known_words(table, source, classes)
    table = apply_rules(_with_model_names(table, source, labelled, schema.by), source.rules)
    present = {role: name if (name := getattr(source, role)) in table.frame else None for role in _OPTIONAL}
    present["id"] = rows.id_column(table, source)
    if labelled:
        table, ids, labels, _, left_out = rows.usable_rows(table, source, classes, reasons)
    else:
        table, left_out = _with_empty_rows(table), rows.LeftOut({}, [])
        ids, labels = rows.read_ids(table, present["id"]), _labels_where_known(table, source, classes)
    matrix = encode_columns(table, source.columns, _REMEDY)
    tasks, remarks = _tasks(table, schema)
    concerns = compare_columns(remarks, table, matrix, source)
    return Dataset(
        ids=ids,
        groups=rows.read_groups(table, present["group"], ids, present["id"] is not None)[0],
        labels=labels,
        classes=classes,
        take=make_take(matrix, tasks),
        source=source,
        digest=digest(matrix),
        tasks=tasks,
        task_names=schema.task_names,
        weights=rows.read_weights(table, present["sample_weight"]) if labelled else None,
        patients=rows.read_patients(table, source),
        remarks=remarks,
        notes=(
            *table.notes,
            *_absence_notes(source, present, labelled),
            *left_out.notes,
            *summarise(concerns, "the column of warnings"),
        ),
        listings=left_out.listings,
        table=table,
    )


def _with_model_names(table: Table, source: TableSource, labelled: bool, by: tuple[str, ...]) -> Table:
    """The columns that the model knows, under its names for them, and those of `by`."""
    needed = [column.name for column in source.columns] + [column.name for column in source.task]
    needed += [source.label] * labelled
    if absent := [name for name in dict.fromkeys(needed) if table.find(name) is None]:
        if len(absent) == 1:
            table.require(absent[0], "the model")
        raise InputError(
            f"{table.path} lacks the columns {quoted(absent, 20)}, which the model needs. Add them, with "
            "empty cells where a value is not known"
            + (", or check `header_row`." if table.frame.index.name == "line" else ".")
        )
    names = [*needed, *filter(None, (getattr(source, role) for role in ("label", *_OPTIONAL)))]
    names += [table.key] if table.key else []
    names += [table.require(name, "`by`") for name in by]
    found = {name: table.frame[column] for name in names if (column := table.find(name))}
    return table.with_frame(pd.DataFrame(found, copy=False))


def _with_empty_rows(table: Table) -> Table:
    if not table.empty_lines:
        return table
    lines = table.frame.index.union(pd.Index(table.empty_lines, name=table.frame.index.name))
    return table.with_frame(table.frame.reindex(lines, fill_value=""))


def _absence_notes(source: TableSource, present: Mapping[str, str | None], labelled: bool) -> list[str]:
    return [
        ("There" if role == "id" else "Warning: there")
        + f" is no column {getattr(source, role)!r}, as there was in training, so {effect}."
        for role, effect in _OPTIONAL.items()
        if getattr(source, role) and not present[role] and (labelled or role == "id")
    ]


def _labels_where_known(table: Table, source: TableSource, classes: tuple[str, ...]) -> np.ndarray:
    """A prediction needs no label, so one like "pending" is no mistake here."""
    name = source.label
    if name not in table.frame:
        return np.full(len(table.frame), UNLABELLED)
    cells = table.frame[name]
    if source.label_bins:
        known = np.isfinite(parse_numbers(cells, table.decimal))
    else:
        keys = set(map(comparable, classes))
        known = cells.isin([cell for cell in cells.unique() if comparable(cell) in keys]).to_numpy()
    return rows.read_labels(table.with_frame(cells.where(known, "").to_frame()), source, classes)[0]


def _tasks(table: Table, schema: Schema[TableSource]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's task among the model's, and a first remark."""
    columns, known = schema.source.task, schema.task_names
    sizes = np.array(schema.source.task_rows)
    tasks = np.full(len(table.frame), sizes.argmax(), np.int32)
    remarks = np.full(len(table.frame), "", object)
    for column in columns:
        remarks[is_missing(table.frame[column.name])] = f"no {column.name}, so the largest task is assumed"
    whole = remarks == ""
    if whole.any():
        own, names = encode_tasks(table.with_frame(table.frame[whole]), columns)
        for task, name in enumerate(names):
            if name not in known:
                place = table.place(table.frame.index[whole][own == task][0])
                raise InputError(
                    f"{table.path}, {place}: {name!r} is an unknown "
                    f"task; the model has {quoted(known)}. Remove such rows, or train with them."
                )
        tasks[whole] = np.array([known.index(name) for name in names])[own]
    remarks[sizes[tasks] == 0] = "its task had no training rows"
    return tasks, remarks
