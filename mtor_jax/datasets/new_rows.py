"""Reads new rows as a model's training table was read, and remarks on those unlike it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mtor_jax.datasets import rows
from mtor_jax.datasets.building import make_take
from mtor_jax.datasets.columns import encode_columns
from mtor_jax.datasets.rules import apply_rules
from mtor_jax.datasets.tasks import encode_tasks
from ordinal_jax.classes import comparable, quoted
from ordinal_jax.dataset import UNLABELLED, Dataset, digest
from ordinal_jax.errors import InputError
from ordinal_jax.storage import Model
from ordinal_jax.tables.numbers import is_missing, parse_numbers
from ordinal_jax.tables.table import Table

_REMEDY = "The model reads numbers there. Correct it, or empty the cell."
_OPTIONAL = {
    "id": "rows are numbered",
    "group": "each id counts as a patient",
    "sample_weight": "all rows weigh the same",
}


def read_new_rows(table: Table, model: Model, labelled: bool, reasons: np.ndarray | None = None) -> Dataset:
    """If `labelled`, the rows that can be scored, less those with one of `reasons`; else every row."""
    source, classes = model.spec["source"], tuple(model.spec["classes"])
    table = apply_rules(_with_model_names(table, source, labelled), source["rules"])
    present = {role: source[role] if source[role] in table.frame else None for role in _OPTIONAL}
    if labelled:
        table, ids, labels, _, left_out = rows.usable_rows(table, source, classes, reasons)
    else:
        table, left_out = _with_empty_rows(table), rows.LeftOut({}, [])
        ids, labels = rows.read_ids(table, present["id"]), _labels_where_known(table, source, classes)
    matrix = encode_columns(table, source["columns"], _REMEDY)
    tasks, remarks = _tasks(table, model)
    _remark_on_values(remarks, table, matrix, model)
    return Dataset(
        ids=ids,
        groups=rows.read_groups(table, present["group"], ids)[0],
        labels=labels,
        classes=classes,
        take=make_take(matrix, tasks),
        source=source,
        digest=digest(matrix),
        tasks=tasks,
        task_names=tuple(model.spec["task_names"]),
        weights=rows.read_weights(table, present["sample_weight"]) if labelled else None,
        remarks=remarks,
        notes=(*table.notes, *_absence_notes(source, present, labelled), *left_out.notes),
        listings=left_out.listings,
    )


def _with_model_names(table: Table, source: Mapping[str, Any], labelled: bool) -> Table:
    """The columns that the model knows, under its names for them."""
    needed = [column["name"] for column in (*source["columns"], *source["task"])] + [
        source["label"]
    ] * labelled
    if absent := [name for name in dict.fromkeys(needed) if table.find(name) is None]:
        if len(absent) == 1:
            table.require(absent[0], "the model")
        raise InputError(
            f"{table.path} lacks the columns {quoted(absent, 20)}, which the model needs. Add them, with "
            "empty cells where a value is not known, or check --header_row."
        )
    names = [*needed, *filter(None, (source[role] for role in ("label", *_OPTIONAL)))]
    found = {name: table.frame[column] for name in names if (column := table.find(name))}
    return table.with_frame(pd.DataFrame(found, copy=False))


def _with_empty_rows(table: Table) -> Table:
    if not table.empty_lines:
        return table
    lines = table.frame.index.union(pd.Index(table.empty_lines, name="line"))
    return table.with_frame(table.frame.reindex(lines, fill_value=""))


def _absence_notes(source: Mapping[str, Any], present: Mapping[str, str | None], labelled: bool) -> list[str]:
    return [
        f"There is no column {source[role]!r}, as there was in training, so {effect}."
        for role, effect in _OPTIONAL.items()
        if source[role] and not present[role] and (labelled or role == "id")
    ]


def _labels_where_known(table: Table, source: Mapping[str, Any], classes: tuple[str, ...]) -> np.ndarray:
    """A prediction needs no label, so one like "pending" is no mistake here."""
    name = source["label"]
    if name not in table.frame:
        return np.full(len(table.frame), UNLABELLED)
    cells = table.frame[name]
    if source["label_bins"]:
        known = np.isfinite(parse_numbers(cells, table.decimal))
    else:
        keys = set(map(comparable, classes))
        known = cells.isin([cell for cell in cells.unique() if comparable(cell) in keys]).to_numpy()
    return rows.read_labels(table.with_frame(cells.where(known, "").to_frame()), source, classes)[0]


def _tasks(table: Table, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Each row's task among the model's, and a first remark."""
    columns, known = model.spec["source"]["task"], model.spec["task_names"]
    sizes = np.array(model.spec["fit"]["preprocessing"]["task_rows"])
    tasks = np.full(len(table.frame), sizes.argmax(), np.int32)
    remarks = np.full(len(table.frame), "", object)
    for column in columns:
        remarks[is_missing(table.frame[column["name"]])] = (
            f"no {column['name']}, so the largest task is assumed"
        )
    whole = remarks == ""
    if whole.any():
        own, names = encode_tasks(table.with_frame(table.frame[whole]), columns)
        for task, name in enumerate(names):
            if name not in known:
                raise InputError(
                    f"{table.path}, line {table.frame.index[whole][own == task][0]}: {name!r} is an unknown "
                    f"task; the model has {quoted(known)}. Remove such rows, or train with them."
                )
        tasks[whole] = np.array([known.index(name) for name in names])[own]
    remarks[sizes[tasks] == 0] = "its task had no training rows"
    return tasks, remarks


def _remark_on_values(remarks: np.ndarray, table: Table, matrix: np.ndarray, model: Model) -> None:
    """A number is far out if it passes the training range by more than half of that range's width."""
    seen = model.spec["fit"]["preprocessing"]["seen"]
    for column, values in zip(model.spec["source"]["columns"], matrix.T, strict=True):
        name = column["name"]
        if not seen[name]:
            continue
        if "levels" in column:
            codes = np.flatnonzero(pd.Index(column["levels"]).isin(seen[name]))
            odd, remark = ~np.isin(values, codes) & ~np.isnan(values), "is an unseen category"
        else:
            low, high = seen[name]
            odd = np.abs(values.astype(float) + column["offset"] - (low + high) / 2) > high - low
            remark = f"is far outside the training range of {low:.7g} to {high:.7g}"
        texts = (f"{name} " + table.frame[name][odd] + f" {remark}").to_numpy(object)
        remarks[odd] = np.where(remarks[odd] == "", texts, remarks[odd] + "; " + texts)
    remarks[np.isnan(matrix).all(axis=1)] = "empty row: every feature is missing"
