"""Joins the columns of `features` and `task` to the images that are trained on, by a table's rules."""

import dataclasses
from dataclasses import replace

import numpy as np
import pandas as pd

from ordinal_jax.cache import digest
from ordinal_jax.data.columns.building import list_columns, read_tasks
from ordinal_jax.data.columns.checks import check_features
from ordinal_jax.data.columns.codebook import Codebook
from ordinal_jax.data.columns.concerns import Concern, summarise
from ordinal_jax.data.columns.options import JoinOptions
from ordinal_jax.data.columns.roles import Roles
from ordinal_jax.data.columns.rules import apply_rules, parse_rules
from ordinal_jax.data.columns.source import Column, TableSource
from ordinal_jax.data.columns.tasks import encode_tasks, parse_task_edges
from ordinal_jax.data.columns.value_labels import label_values
from ordinal_jax.data.columns.values import encode_columns, infer_column
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import join
from ordinal_jax.data.readers import Readers
from ordinal_jax.data.tables.numbers import is_missing
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError

# A table's warnings name options that a manifest lacks.
_REMEDIES = {
    "Give it to `id`, or else `drop` it": "Take it out of `features`",
    "`drop` it": "take it out of `features`",
}


def manifest_roles(table: Table | None, options: JoinOptions) -> Roles | None:
    """The columns that join the images, or None. It reads no image, so a reader may call it first."""
    named = [field.name for field in dataclasses.fields(JoinOptions) if getattr(options, field.name)]
    if not named:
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
        if name and name in parse_rules(table, options, (), {}):
            raise InputError(f"`missing` and `recode` do not change the label {name!r}. Edit its cells.")
    if twice := [name for name in edges if name in chosen and not edges[name]]:
        raise InputError(f"{twice[0]!r} is in both `task` and `features`. Keep it in one of them.")
    described = {
        name: ", ".join(["task"] * (name in edges) + ["feature"] * (name in chosen))
        for name in table.frame
        if name in chosen or name in edges
    }
    features = [name for name in described if name in chosen]
    return Roles({}, edges, features, categorical.union(table.categorical), described)


def with_columns(images: Dataset, options: JoinOptions) -> Dataset:
    """With neither `features` nor `task`, the dataset is returned as it is."""
    if (roles := manifest_roles(images.table, options)) is None:
        return images
    assert images.table is not None
    rules = parse_rules(images.table, options, roles.described, {})
    worded = {name for name in roles.described if not roles.task_edges.get(name)}
    coded, rules, concerns = label_values(images.table, rules, worded)
    roles = roles._replace(categorical=roles.categorical | (coded.orders.keys() - images.table.orders.keys()))
    images = _usable(replace(images, table=apply_rules(coded, rules)), roles, options.complete_cases)
    table = images.table
    assert table is not None

    task_columns, task_concerns = read_tasks(table, roles, Codebook())
    columns, feature_concerns = _features(table, roles)
    source = TableSource(
        label="",
        id=None,
        group=None,
        sample_weight=None,
        label_bins=(),
        task=tuple(task_columns),
        rules={name: rules[name] for name in roles.described if name in rules},
        columns=tuple(columns),
    )
    matrix = encode_columns(table, columns)
    concerns += [*task_concerns, *feature_concerns]
    concerns += map(_reworded, check_features(columns, matrix, images.labels, images.classes, grouped=True))
    tasks, task_names = encode_tasks(table, source.task)
    if source.task and len(task_names) == 1:
        text = f"makes the one task {task_names[0]!r}, so `task` changes nothing in training."
        concerns.append(Concern("one task", source.task[0].name, text))
    return replace(
        join(images, source, matrix, tasks),
        digest=digest(images.digest, matrix, list(map(dataclasses.asdict, columns))),
        task_names=task_names if source.task else (),
        notes=(*images.notes, *summarise(concerns)),
        listings={**images.listings, "columns": list_columns(table, source, roles, concerns, matrix)},
    )


def _features(table: Table, roles: Roles) -> tuple[list[Column], list[Concern]]:
    readings = [
        infer_column(table, name, categorical=name in roles.categorical, strict=True)
        for name in roles.features
    ]
    columns = [reading.column for reading in readings if reading.column]
    concerns = [concern for reading in readings for concern in reading.concerns]
    if roles.features and not columns:
        raise InputError(
            f"{table.path}: `features` leaves no column to learn from. The column {concerns[0].column!r} "
            f"{concerns[0].text}"
        )
    return columns, concerns


def _reworded(concern: Concern) -> Concern:
    for old, new in _REMEDIES.items():
        concern = concern._replace(text=concern.text.replace(old, new))
    return concern


def _usable(images: Dataset, roles: Roles, complete_cases: bool) -> Dataset:
    """Without the rows that have no task or, if asked, lack a feature. Those are listed."""
    assert images.table is not None
    reasons = np.full(len(images), "", object)
    for name in (*roles.task_edges, *roles.features * complete_cases):
        reasons[(reasons == "") & is_missing(images.table.frame[name])] = f"no value for {name}"
    kept = np.flatnonzero(reasons == "")
    if len(kept) == len(images):
        return images
    listing = pd.DataFrame({"id": images.ids, "reason": reasons})[reasons != ""]
    counts = "; ".join(f"{why}: {count:,}" for why, count in listing["reason"].value_counts().items())
    if not len(kept):
        raise InputError(f"{images.table.path} has no usable row ({counts}). Check those columns.")
    left_out = pd.concat([images.listings.get("left_out"), listing], ignore_index=True)
    by_row = {
        field.name: values[kept]
        for field in dataclasses.fields(images)
        if isinstance(values := getattr(images, field.name), np.ndarray | Readers)
    }
    return replace(
        images,
        take=lambda rows: images.take(kept[rows]),
        digest=digest(images.digest, kept),
        table=images.table.with_frame(images.table.frame.iloc[kept]),
        notes=(*images.notes, f"{len(listing):,} of {len(images):,} rows were left out ({counts})."),
        listings={**images.listings, "left_out": left_out},
        **by_row,  # type: ignore[arg-type]
    )
