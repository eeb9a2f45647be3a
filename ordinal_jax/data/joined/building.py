"""Joins the columns of `features` and `task` to the images that are trained on, by a table's rules."""

import dataclasses
from dataclasses import replace

import numpy as np
import pandas as pd

from ordinal_jax.cache import digest
from ordinal_jax.data.cases import require_one_value
from ordinal_jax.data.columns import rows
from ordinal_jax.data.columns.building import list_columns, read_inputs, task_columns
from ordinal_jax.data.columns.checks import check_features, concern, summarise
from ordinal_jax.data.columns.options import JoinOptions
from ordinal_jax.data.columns.roles import Roles, patient_columns
from ordinal_jax.data.columns.rules import apply_rules, label_values, parse_rules
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.data.columns.tasks import parse_task_edges
from ordinal_jax.data.dataset import Cases, Cohort, Dataset
from ordinal_jax.data.joined.source import join
from ordinal_jax.data.readers import Readers
from ordinal_jax.data.tables.numbers import is_missing
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError


def manifest_roles(table: Table | None, options: JoinOptions) -> Roles | None:
    """The columns that join the images, or None. It reads no image, so a reader may call it first."""
    named = [field.name for field in dataclasses.fields(JoinOptions) if getattr(options, field.name)]
    if not named or (named == ["missing"] and table is not None):  # That alone is for the label.
        return None
    if not (options.features or options.task):
        raise InputError(f"`{named[0]}` has no effect without `features` or `task`. Add one, or drop it.")
    if options.complete_cases and not options.features:
        raise InputError("`complete_cases` has no effect without `features`. Add that, or drop it.")
    if table is None:
        raise InputError(
            f"`{named[0]}` names columns of a manifest, and this data has none. Give a table with the "
            "columns path and label, and those that you name."
        )
    chosen, categorical = (
        {table.require(name, f"`{flag}`") for name in getattr(options, flag)}
        for flag in ("features", "categorical")
    )
    edges = parse_task_edges(table, options)
    labels = getattr(options, "label", None) or ("label",)
    for name in map(table.find, labels):
        if name in chosen or name in edges:
            raise InputError(f"{name!r} is the label, so it cannot be a task or a feature too.")
        if name and "recode" in parse_rules(table, options, (), {}).get(name, {}):
            raise InputError(f"`recode` does not change the label {name!r}. Edit its cells.")
    if twice := [name for name in edges if name in chosen and not edges[name]]:
        raise InputError(f"{twice[0]!r} is in both `task` and `features`. Keep it in one of them.")
    described = {
        name: ", ".join(["task"] * (name in edges) + ["feature"] * (name in chosen))
        for name in table.frame
        if name in chosen or name in edges
    }
    features = [name for name in described if name in chosen]
    group = table.find(getattr(options, "group", None) or "group")
    patients = patient_columns(
        table, [name for name in table.frame if not (group and name in described)], described
    )
    coded = categorical.union(table.categorical)
    return Roles(
        {"group": group}, edges, features, coded, described, set(described), next(iter(patients), None)
    )


def with_columns(images: Dataset, options: JoinOptions) -> Dataset:
    """With neither `features` nor `task`, the dataset is returned as it is."""
    if (roles := manifest_roles(images.cohort.table, options)) is None:
        return images
    assert images.cohort.table is not None
    require_one_value(images, roles.described)
    rules = parse_rules(images.cohort.table, options, roles.described, {})
    worded = {name for name in roles.described if not roles.task_edges.get(name)}
    coded, rules, concerns = label_values(images.cohort.table, rules, worded)
    roles = roles._replace(
        categorical=roles.categorical | (coded.orders.keys() - images.cohort.table.orders.keys())
    )
    cohort = replace(images.cohort, table=apply_rules(coded, rules))
    images = _usable(replace(images, cohort=cohort), roles, options.complete_cases)
    table = images.cohort.table
    assert table is not None

    tasks, task_concerns = task_columns(table, roles)
    source = TableSource(
        label="",
        id=None,
        group=None,
        sample_weight=None,
        label_bins=(),
        task=tasks,
        rules={name: rules[name] for name in roles.described if name in rules},
    )
    patients = rows.patient_codes(table, roles.patient, roles.single["group"], images.groups, roles.named)
    inputs = read_inputs(table, source, roles, patients)
    source, matrix = inputs.source, inputs.matrix
    if roles.features and not source.columns:
        raise InputError(
            f"{table.path}: the columns of `features` are empty, so there is none to learn from."
        )
    concerns += [*task_concerns, *inputs.concerns]
    concerns += check_features(source, matrix, images.labels, images.classes)
    if source.task and len(inputs.task_names) == 1:
        template = "makes the one task {task!r}, so `task` changes nothing in training."
        concerns.append(concern("one_task", source.task[0].name, template, task=inputs.task_names[0]))
    hashed = [{"name": one.name, "levels": one.levels, "offset": one.offset} for one in source.columns]
    return replace(
        join(images, source, matrix, inputs.tasks),
        digest=digest(images.digest, matrix, hashed),
        task_names=inputs.task_names if source.task else (),
    ).noting(
        *inputs.notes, *summarise(concerns), columns=list_columns(table, source, roles, concerns, matrix)
    )


def _usable(images: Dataset, roles: Roles, complete_cases: bool) -> Dataset:
    """Without the rows that have no task or, if asked, lack a feature. Those are listed."""
    assert images.cohort.table is not None
    reasons = np.full(len(images), "", object)
    for name in (*roles.task_edges, *roles.features * complete_cases):
        reasons[(reasons == "") & is_missing(images.cohort.table.frame[name])] = f"no value for {name}"
    kept = np.flatnonzero(reasons == "")
    if len(kept) == len(images):
        return images
    listing = pd.DataFrame({"id": images.ids, "reason": reasons})[reasons != ""]
    notes = rows.account(images.cohort.table, listing, len(images)).notes
    by_row = {
        field.name: values[kept]
        for field in dataclasses.fields(images)
        if isinstance(values := getattr(images, field.name), np.ndarray | Readers | Cohort | Cases)
    }
    return replace(
        images.noting(*notes, left_out=listing),
        take=lambda some: images.take(kept[some]),
        digest=digest(images.digest, kept),
        **by_row,  # type: ignore[arg-type]
    )
