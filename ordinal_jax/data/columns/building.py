"""Builds a dataset from a table, and records in its `source` how, so that new rows are read alike."""

import collections
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordinal_jax.cache import digest
from ordinal_jax.data.classes import comparable, encode_parts, quoted
from ordinal_jax.data.columns import grades, rows, study
from ordinal_jax.data.columns.checks import check_features, concern, summarise
from ordinal_jax.data.columns.disclosure import rare_codes
from ordinal_jax.data.columns.levels import encode_levels
from ordinal_jax.data.columns.options import TableOptions
from ordinal_jax.data.columns.roles import Codebook, Roles, assign_roles, names_no_patient
from ordinal_jax.data.columns.rules import (
    apply_rules,
    describe_rule,
    label_values,
    parse_rules,
    without_rare_words,
)
from ordinal_jax.data.columns.source import Column, TableSource, TaskColumn
from ordinal_jax.data.columns.tasks import describe_task_column, encode_tasks, pool_tasks
from ordinal_jax.data.columns.values import (
    Reading,
    describe_values,
    encode_columns,
    infer_column,
    with_rare_levels_pooled,
)
from ordinal_jax.data.dataset import Account, Cohort, Dataset, Views
from ordinal_jax.data.patients import with_patients_completed
from ordinal_jax.data.tables.numbers import is_missing
from ordinal_jax.data.tables.table import INDEX, ROW_NUMBER, Table
from ordinal_jax.errors import InputError
from ordinal_jax.notes import Note, info, warning


class Inputs(NamedTuple):
    """The features and tasks of a table's rows, the `source` that records how they were read, and doubts."""

    source: TableSource
    matrix: np.ndarray
    tasks: np.ndarray
    task_names: tuple[str, ...]
    concerns: list[Note]
    notes: list[Note]


def build_dataset(table: Table, options: TableOptions, codebook: Codebook) -> Dataset:
    options, cluster = study.with_formula(table, options)
    roles = assign_roles(table, options, codebook, cluster)
    table = with_patients_completed(table, [roles.patient or "", *roles.aliases])
    if counts := roles.single["counts"]:
        if codebook.left_out is not None:
            raise InputError("This dataset has a row for each person. Drop `counts`.")
        table = study.with_counts(table, counts)
    table, source, roles, concerns = _with_rules(table, roles, options, codebook)
    if source.continuous:
        options = replace(options, label_bins=source.label_bins)
    needed = roles.single["strata"], cluster
    named, reasons = grades.named_classes(options, table.orders.get(source.label, ())), codebook.left_out
    if options.complete_cases:
        usable, _, labels, *_ = rows.usable_rows(table, source, named, reasons, needed)
        features = [one.column.name for one in _infer_features(usable, roles) if one.column]
        reasons = rows.with_incomplete(table, usable, labels, features, reasons)
    table, ids, labels, classes, left_out = rows.usable_rows(table, source, named, reasons, needed)
    groups, group_notes = rows.read_groups(table, source.group, ids)
    strata, clusters = (study.read_units(table, name, ids) for name in needed)
    groups = study.within_strata(groups, strata, are_patients=source.group in (None, roles.patient))
    patients = rows.patient_codes(table, roles.patient, source.group, groups, roles.named)
    inputs = read_inputs(table, source, roles, patients, roles.named if options.keep_named_levels else ())
    source, matrix = inputs.source, inputs.matrix
    if not source.columns:
        raise InputError(
            f"{table.path} has no column to learn from. Check `features`, `drop` and `categorical`."
        )
    template = "defines or betrays the label, yet `features` names it, so the figures flatter."
    concerns += [concern("known_leak", name, template) for name in roles.features if name in codebook.leaks]
    concerns += [*inputs.concerns, *check_features(source, matrix, labels, classes)]
    if source.group and not options.group:
        template = "Rows are grouped by {by}, so that no patient is on both sides of a split."
        group_notes = (info("grouped", template, by=f"the column {source.group!r}"), *group_notes)
    if cluster:
        places = names_no_patient(cluster) or cluster not in (source.group, source.id, roles.patient)
        source, note = study.with_clusters(table, source, patients if places else None)
        group_notes += (note,)
    scores = table.numbers(source.label) if source.label_bins else None
    notes = (*codebook.notes, *table.notes, *left_out.notes, *group_notes, *inputs.notes)
    split = roles.single["split_column"]
    return Dataset(
        ids=ids,
        groups=groups,
        labels=labels,
        classes=classes,
        take=make_take(matrix, inputs.tasks, study.encode_clusters(table, source)),
        source=source,
        digest=digest(matrix, list(map(_as_hashed, source.columns)), *[scores] * bool(source.continuous)),
        tasks=inputs.tasks,
        task_names=inputs.task_names,
        weights=rows.read_weights(table, source.sample_weight),
        strata=strata,
        clusters=clusters,
        parts=encode_parts(table.frame[split], f"{table.path}: column {split!r}") if split else None,
        cohort=Cohort(rows.read_patients(table, source), table),
        views=Views(scores=scores, score_cuts=source.label_bins),
        account=Account(
            (*notes, *_class_notes(table, labels, classes), *summarise(concerns)),
            {"columns": list_columns(table, source, roles, concerns, matrix), **left_out.listings},
        ),
    )


def _with_rules(
    table: Table, roles: Roles, options: TableOptions, codebook: Codebook
) -> tuple[Table, TableSource, Roles, list[Note]]:
    """The table after its rules, and a source that knows all but what the features and tasks hold."""
    label = roles.single["label"] or ""
    rules = parse_rules(table, options, {*roles.features, *roles.task_edges}, codebook.rules)
    rules[label] = grades.label_rule(table, label, rules.get(label, {}), options.missing, options.classes)
    bins: tuple[float, ...] = ()
    if options.continuous_label and not (options.classes or options.label_bins):
        bins = study.continuous_bins(apply_rules(table, {label: rules[label]}), label)
        options = replace(options, label_bins=bins)
    if not options.classes or options.label_bins:
        grades.refuse_unanswered(table, label, rules[label], options.label_bins)
    coded, rules, concerns = label_values(table, rules, _worded(table, roles, options, codebook))
    roles = roles._replace(categorical=roles.categorical | (coded.orders.keys() - table.orders.keys()))
    table = replace(apply_rules(coded, rules), key=roles.single["id"])
    tasks, task_concerns = task_columns(table, roles, codebook.age)
    source = TableSource(
        label=label,
        id=None if table.key in (INDEX, ROW_NUMBER) else table.key,
        group=roles.single["group"],
        sample_weight=roles.single["sample_weight"],
        label_bins=options.label_bins,
        task=tasks,
        exact_quantiles=options.exact_quantiles or None,
        rules={name: rule for name, rule in sorted(rules.items()) if rule},
        header=tuple(name for name in table.frame if name not in (label, *table.index)),
        formula=options.formula,
        counts=roles.single["counts"],
        cluster=roles.single["cluster"],
        continuous=bool(bins) or None,
    )
    return table, source, roles, concerns + task_concerns


def _worded(table: Table, roles: Roles, options: TableOptions, codebook: Codebook) -> set[str]:
    """The columns whose value labels count. What is cut into bins, or named by its codes, stays a number."""
    if codebook.keeps_codes:
        return set()
    names = {*roles.features, *roles.task_edges, roles.single["split_column"] or ""}
    label = roles.single["label"] or ""
    codes = table.value_labels.get(label, {})
    by_word, by_code = (
        len(set(map(comparable, texts)) & set(map(comparable, options.classes)))
        for texts in (codes.values(), codes)
    )
    if not options.label_bins and by_word >= by_code:
        names.add(label)
    return (
        names - {name for name, edges in roles.task_edges.items() if edges} - {roles.single["sample_weight"]}
    )


def _infer_features(table: Table, roles: Roles) -> Iterator[Reading]:
    for name in roles.features:
        yield infer_column(table, name, categorical=name in roles.categorical, named=name in roles.named)


def read_inputs(
    table: Table, source: TableSource, roles: Roles, patients: np.ndarray, unpooled: Collection[str] = ()
) -> Inputs:
    """Levels and tasks that fewer than five `patients` have are pooled, but for the `unpooled` columns."""
    columns: list[Column] = []
    concerns: list[Note] = []
    notes: list[Note] = []
    for column, own in _infer_features(table, roles):
        concerns += own
        if column and column.name not in unpooled:
            column, own = with_rare_levels_pooled(table, column, patients, column.name in roles.named)
            concerns += own
        elif column and column.levels:
            codes = encode_levels(table.text(column.name), column.levels)
            column = replace(column, rare=rare_codes(codes, patients, len(column.levels)))
        columns += [column] if column else []
    source = replace(source, columns=tuple(columns))
    tasks, names = encode_tasks(table, source.task)
    if not all(column.name in unpooled for column in source.task):
        source, tasks, names, notes = pool_tasks(source, tasks, names, patients)
    elif any(column.levels for column in source.task):
        source = replace(source, rare_tasks=rare_codes(tasks, patients, len(names)))
    return Inputs(without_rare_words(source), encode_columns(table, columns), tasks, names, concerns, notes)


def _as_hashed(column: Column) -> dict[str, Any]:
    """Stored runs know their data by a hash of this, so its form must stay."""
    meaning = {"offset": column.offset} if column.levels is None else {"levels": list(column.levels)}
    return {"name": column.name, **meaning}


def make_take(
    matrix: np.ndarray, tasks: np.ndarray, clusters: np.ndarray | None = None
) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    arrays = {"columns": matrix, "task": tasks} | ({} if clusters is None else {"cluster": clusters})
    return lambda indices: {name: array[indices] for name, array in arrays.items()}


def task_columns(
    table: Table, roles: Roles, age: str | None = None
) -> tuple[tuple[TaskColumn, ...], list[Note]]:
    columns, concerns = [], []
    for name, edges in roles.task_edges.items():
        title = "age" if name == age else name
        column, own = describe_task_column(table, name, edges, title, keep_case=name in roles.categorical)
        columns.append(column)
        concerns += own
    return tuple(columns), concerns


def _class_notes(table: Table, labels: np.ndarray, classes: tuple[str, ...]) -> Iterator[Note]:
    counts = np.bincount(labels, minlength=len(classes))
    if np.count_nonzero(counts) < 2:
        raise InputError(
            f"{table.path}: every usable row has the grade {classes[labels[0]]!r}, so there is nothing to "
            "learn. Check `label` and `label_bins`."
        )
    if absent := [name for name, count in zip(classes, counts, strict=True) if not count]:
        yield warning(
            "absent_grades",
            "no row has the grade {grades}, so the model cannot learn it.",
            grades=quoted(absent),
        )


def list_columns(
    table: Table, source: TableSource, roles: Roles, concerns: Iterable[Note], matrix: np.ndarray
) -> pd.DataFrame:
    """How each column of the file was read."""
    encoded = {
        column.name: describe_values(column, values)
        for column, values in zip(source.columns, matrix.T, strict=True)
    }
    warnings = collections.defaultdict(list)
    for one in concerns:
        warnings[one.values["column"]].append(one)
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
