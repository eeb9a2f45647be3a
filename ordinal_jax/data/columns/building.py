"""Builds a dataset from a table, and records in its `source` how, so that new rows are read alike."""

import collections
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordinal_jax.cache import digest
from ordinal_jax.data.classes import check_classes, comparable, encode_parts, quoted
from ordinal_jax.data.columns import rows
from ordinal_jax.data.columns.bins import bin_names, parse_edges
from ordinal_jax.data.columns.checks import check_features, check_grades
from ordinal_jax.data.columns.codebook import Codebook
from ordinal_jax.data.columns.concerns import Concern, summarise
from ordinal_jax.data.columns.options import TableOptions
from ordinal_jax.data.columns.roles import Roles, assign_roles
from ordinal_jax.data.columns.rules import apply_rules, describe_rule, parse_rules
from ordinal_jax.data.columns.source import Column, TableSource, TaskColumn
from ordinal_jax.data.columns.tasks import describe_task_column, encode_tasks
from ordinal_jax.data.columns.value_labels import label_values
from ordinal_jax.data.columns.values import describe_values, encode_columns, infer_column
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.tables.numbers import is_missing, parse_numbers
from ordinal_jax.data.tables.table import INDEX, ROW_NUMBER, Table
from ordinal_jax.errors import InputError


def build_dataset(table: Table, options: TableOptions, codebook: Codebook) -> Dataset:
    roles = assign_roles(table, options, codebook)
    rules = parse_rules(table, options, {*roles.features, *roles.task_edges}, codebook.rules)
    label, strict = roles.single["label"], options.reader_version > 1
    assert label is not None
    ordered = bool(options.classes or label in table.orders)
    coded, rules, concerns = label_values(table, rules, _worded(table, roles, options, codebook))
    worded = coded.orders.keys() - table.orders.keys()
    roles = roles._replace(categorical=roles.categorical | worded)
    table = replace(apply_rules(coded, rules), key=roles.single["id"])
    task_columns, task_concerns = read_tasks(table, roles, codebook)
    source = TableSource(
        label=label,
        id=None if table.key in (INDEX, ROW_NUMBER) else table.key,
        group=roles.single["group"],
        sample_weight=roles.single["sample_weight"],
        label_bins=options.label_bins,
        task=tuple(task_columns),
        rules=dict(sorted(rules.items())),
        header=tuple(name for name in table.frame if name not in (label, *table.index)),
    )
    named, reasons = _classes(options, table.orders.get(label, ())), codebook.left_out
    if options.complete_cases:
        usable = rows.usable_rows(table, source, named, reasons)[0]
        features = [column.name for column in _read_features(usable, roles, codebook, strict)[0]]
        reasons = rows.with_incomplete(table, usable, features, reasons)
    table, ids, labels, classes, left_out = rows.usable_rows(table, source, named, reasons)
    columns, feature_concerns = _read_features(table, roles, codebook, strict)
    source = replace(source, columns=tuple(columns))
    if options.label_bins or not ordered:
        cells = (coded if label in worded else table).frame[label].loc[table.frame.index]
        concerns += check_grades(label, parse_numbers(cells, table.decimal))
    concerns += task_concerns + feature_concerns
    matrix = encode_columns(table, source.columns)
    concerns += check_features(source.columns, matrix, labels, classes, source.group is not None)
    tasks, task_names = encode_tasks(table, source.task)
    groups, group_notes = rows.read_groups(table, source.group, ids, strict and table.key is not None)
    split = roles.single["split_column"]
    notes = (
        *codebook.notes,
        *table.notes,
        *left_out.notes,
        *group_notes,
        *_class_notes(table, labels, classes),
        *summarise(concerns),
    )
    return Dataset(
        ids=ids,
        groups=groups,
        labels=labels,
        classes=classes,
        take=make_take(matrix, tasks),
        source=source,
        digest=digest(matrix, list(map(_as_hashed, columns))),
        tasks=tasks,
        task_names=task_names,
        weights=rows.read_weights(table, source.sample_weight),
        parts=encode_parts(table.frame[split], f"{table.path}: column {split!r}") if split else None,
        scores=table.numbers(source.label) if source.label_bins else None,
        score_cuts=source.label_bins,
        patients=rows.read_patients(table, source),
        notes=notes,
        listings={"columns": list_columns(table, source, roles, concerns, matrix), **left_out.listings},
        table=table,
    )


def _worded(table: Table, roles: Roles, options: TableOptions, codebook: Codebook) -> set[str]:
    """The columns whose value labels count. What is cut into bins, or named by its codes, stays a number."""
    if codebook.keeps_codes:
        return set()
    names = {*roles.features, *roles.task_edges, roles.single["split_column"] or ""}
    label = roles.single["label"] or ""
    words = set(map(comparable, table.value_labels.get(label, {}).values()))
    if not options.label_bins and (not options.classes or words & set(map(comparable, options.classes))):
        names.add(label)
    return (
        names - {name for name, edges in roles.task_edges.items() if edges} - {roles.single["sample_weight"]}
    )


def _read_features(
    table: Table, roles: Roles, codebook: Codebook, strict: bool
) -> tuple[list[Column], list[Concern]]:
    readings = [
        infer_column(table, name, categorical=name in roles.categorical, strict=strict)
        for name in roles.features
    ]
    columns = [reading.column for reading in readings if reading.column]
    if not columns:
        raise InputError(
            f"{table.path} has no column to learn from. Check `features`, `drop` and `categorical`."
        )
    text = "defines or betrays the label, yet `features` names it, so the figures flatter."
    leaks = [Concern("known leak", name, text) for name in roles.features if name in codebook.leaks]
    return columns, leaks + [concern for reading in readings for concern in reading.concerns]


def _as_hashed(column: Column) -> dict[str, Any]:
    """Stored runs know their data by a hash of this, so its form must stay."""
    meaning = {"offset": column.offset} if column.levels is None else {"levels": list(column.levels)}
    return {"name": column.name, **meaning}


def make_take(matrix: np.ndarray, tasks: np.ndarray) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    return lambda indices: {"columns": matrix[indices], "task": tasks[indices]}


def read_tasks(table: Table, roles: Roles, codebook: Codebook) -> tuple[list[TaskColumn], list[Concern]]:
    columns, concerns = [], []
    for name, edges in roles.task_edges.items():
        title = "age" if name == codebook.age else name
        column, own = describe_task_column(table, name, edges, title, keep_case=name in roles.categorical)
        columns.append(column)
        concerns += own
    return columns, concerns


def _classes(options: TableOptions, order: tuple[str, ...]) -> tuple[str, ...]:
    if not options.label_bins:
        return options.classes or order
    names = bin_names(parse_edges(options.label_bins, "label_bins"))
    if options.classes and len(options.classes) != len(names):
        raise InputError(
            f"`label_bins` makes {len(names)} grades ({', '.join(names)}), but `classes` names "
            f"{len(options.classes)}. Name each, or drop `classes`."
        )
    check_classes(options.classes or names)
    return options.classes or tuple(names)


def _class_notes(table: Table, labels: np.ndarray, classes: tuple[str, ...]) -> Iterator[str]:
    counts = np.bincount(labels, minlength=len(classes))
    if np.count_nonzero(counts) < 2:
        raise InputError(
            f"{table.path}: every usable row has the grade {classes[labels[0]]!r}, so there is nothing to "
            "learn. Check `label` and `label_bins`."
        )
    if absent := [name for name, count in zip(classes, counts, strict=True) if not count]:
        yield f"Warning: no row has the grade {quoted(absent)}, so the model cannot learn it."


def list_columns(
    table: Table, source: TableSource, roles: Roles, concerns: list[Concern], matrix: np.ndarray
) -> pd.DataFrame:
    """How each column of the file was read."""
    encoded = {
        column.name: describe_values(column, values)
        for column, values in zip(source.columns, matrix.T, strict=True)
    }
    warnings = collections.defaultdict(list)
    for concern in concerns:
        warnings[concern.column].append(f"It {concern.text}")
    records = [
        (
            name,
            "not used: see the warning" if role == "feature" and name not in encoded else role,
            *encoded.get(name, ("", "")),
            int(is_missing(table.frame[name]).sum()),
            describe_rule(source.rules.get(name, {})),
            " ".join(warnings[name]),
        )
        for name, role in roles.described.items()
    ]
    return pd.DataFrame(
        records, columns=["column", "role", "read_as", "values", "missing", "rules", "warning"]
    )
