"""Builds a dataset from a table, and records in its `source` how, so that new rows are read alike."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mtor_jax.datasets import rows
from mtor_jax.datasets.bins import bin_names, parse_edges
from mtor_jax.datasets.checks import check_features
from mtor_jax.datasets.codebook import Codebook
from mtor_jax.datasets.columns import Reading, describe_values, encode_columns, infer_column
from mtor_jax.datasets.options import TableOptions
from mtor_jax.datasets.roles import Roles, assign_roles
from mtor_jax.datasets.rules import apply_rules, describe_rule, parse_rules
from mtor_jax.datasets.tasks import describe_task_column, encode_tasks
from ordinal_jax.classes import check_classes, encode_parts, quoted
from ordinal_jax.dataset import Dataset, digest
from ordinal_jax.errors import InputError
from ordinal_jax.tables.numbers import is_missing
from ordinal_jax.tables.table import Table

_MANY_NUMERIC_TASKS = 20


def build_dataset(table: Table, options: TableOptions, codebook: Codebook) -> Dataset:
    roles = assign_roles(table, options, codebook)
    rules = parse_rules(table, options, {*roles.features, *roles.task_edges}, codebook.rules)
    table = apply_rules(table, rules)
    source = _source(table, options, roles) | {"rules": dict(sorted(rules.items()))}
    labels, classes = rows.read_labels(table, source, _classes(options))
    ids = rows.read_ids(table, source["id"])
    reasons = rows.reasons_to_leave_out(table, source, labels, codebook.left_out)
    listings, left_out = rows.account(table, ids, reasons)
    if not (kept := reasons == "").all():
        table, ids, labels = table.with_frame(table.frame[kept]), ids[kept], labels[kept]

    readings = {
        name: infer_column(table, name, categorical=name in roles.categorical) for name in roles.features
    }
    source["columns"] = [reading.column for reading in readings.values() if reading.column]
    if not source["columns"]:
        raise InputError(
            f"{table.path} has no column left to learn from. Check --features, --drop and --categorical."
        )
    matrix = encode_columns(table, source["columns"])
    tasks, task_names = encode_tasks(table, source["task"])
    groups, group_notes = rows.read_groups(table, source["group"], ids)
    split = roles.single["split_column"]
    notes = (
        *codebook.notes,
        *table.notes,
        *left_out,
        *group_notes,
        *_class_notes(table, labels, classes),
        *_role_notes(source, roles, codebook),
        *(note for reading in readings.values() for note in reading.notes),
        *check_features(source["columns"], matrix, labels, classes, source["group"] is not None),
    )
    return Dataset(
        ids=ids,
        groups=groups,
        labels=labels,
        classes=classes,
        take=make_take(matrix, tasks),
        source=source,
        digest=digest(matrix, source["columns"]),
        tasks=tasks,
        task_names=task_names,
        weights=rows.read_weights(table, source["sample_weight"]),
        parts=encode_parts(table.frame[split], f"{table.path}: column {split!r}") if split else None,
        scores=table.numbers(source["label"]) if source["label_bins"] else None,
        score_cuts=tuple(source["label_bins"]),
        notes=notes,
        listings={"columns": _list_columns(table, source, roles, readings, matrix), **listings},
    )


def make_take(matrix: np.ndarray, tasks: np.ndarray) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    return lambda indices: {"columns": matrix[indices], "task": tasks[indices]}


def _source(table: Table, options: TableOptions, roles: Roles) -> dict[str, Any]:
    return {
        "kind": "table",
        **{flag: roles.single[flag] for flag in ("label", "id", "group", "sample_weight")},
        "label_bins": list(options.label_bins),
        "task": [
            describe_task_column(table, name, edges, keep_case=name in roles.categorical)
            for name, edges in roles.task_edges.items()
        ],
    }


def _classes(options: TableOptions) -> tuple[str, ...]:
    if not options.label_bins:
        return options.classes
    names = bin_names(parse_edges(options.label_bins, "label_bins"))
    if options.classes and len(options.classes) != len(names):
        raise InputError(
            f"--label_bins makes {len(names)} grades ({', '.join(names)}), but --classes names "
            f"{len(options.classes)}. Name each, or drop --classes."
        )
    check_classes(options.classes or names)
    return options.classes or tuple(names)


def _class_notes(table: Table, labels: np.ndarray, classes: tuple[str, ...]) -> Iterator[str]:
    counts = np.bincount(labels, minlength=len(classes))
    if np.count_nonzero(counts) < 2:
        raise InputError(
            f"{table.path}: every usable row has the grade {classes[labels[0]]!r}, so there is nothing to "
            "learn. Check --label and --label_bins."
        )
    if absent := [name for name, count in zip(classes, counts, strict=True) if not count]:
        yield f"No row has the grade {quoted(absent)}, so the model cannot learn it."


def _role_notes(source: Mapping[str, Any], roles: Roles, codebook: Codebook) -> Iterator[str]:
    if leaks := [name for name in roles.features if name in codebook.leaks]:
        yield f"--features names {quoted(leaks)}, which define or betray the label. The figures flatter."
    for column in source["task"]:
        if sum(level[0].isdigit() for level in column.get("levels", ())) > _MANY_NUMERIC_TASKS:
            yield (
                f"Each of the {len(column['levels'])} values of {column['name']!r} makes tasks of its own. "
                "If it is a measurement, cut it with --task_bins."
            )


def _list_columns(
    table: Table, source: Mapping[str, Any], roles: Roles, readings: Mapping[str, Reading], matrix: np.ndarray
) -> pd.DataFrame:
    """How each column of the file was read."""
    encoded = {
        column["name"]: describe_values(column, values)
        for column, values in zip(source["columns"], matrix.T, strict=True)
    }
    records = []
    for name, role in roles.described.items():
        if name in readings and readings[name].reason:
            role = role.replace("feature", f"not used: {readings[name].reason}")
        missing = int(is_missing(table.frame[name]).sum())
        records.append(
            (name, role, *encoded.get(name, ("", "")), missing, describe_rule(source["rules"].get(name, {})))
        )
    return pd.DataFrame(records, columns=["column", "role", "read_as", "values", "missing", "rules"])
