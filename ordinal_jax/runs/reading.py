"""Reads new input for a stored model, as its training data was read."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.new_rows import with_model_columns
from ordinal_jax.data.joined.source import JoinedSource, image_source
from ordinal_jax.data.sources import Schema
from ordinal_jax.data.subgroups import column_names, with_subgroups
from ordinal_jax.errors import InputError
from ordinal_jax.runs import arguments, catalogue
from ordinal_jax.runs.stored_model import ModelSpec


def as_path(data: Any) -> Path | None:
    """None for data that is in memory."""
    return Path(data).expanduser() if isinstance(data, str | os.PathLike) else None


def read(
    spec: ModelSpec,
    data: Any,
    options: Mapping[str, Any],
    labelled: bool,
    by: Sequence[str] = (),
    adding_tasks: bool = False,
) -> Dataset:
    entry = catalogue.DATASETS[spec.dataset]
    arguments.refuse_unknown(options, arguments.field_names(*catalogue.READ_OPTIONS))
    user = f"a model of `dataset={spec.dataset}`"
    arguments.refuse_unused(options, arguments.field_names(entry.read_options), user)
    if as_path(data) is None and not entry.in_memory:
        raise InputError(f"For {user}, `data` must be a path.")
    schema = Schema(image_source(spec.source), spec.classes, spec.task_names, column_names(by))
    given = data if (path := as_path(data)) is None else path
    dataset = entry.load().read(given, schema, arguments.build(entry.read_options, options), labelled)
    if isinstance(spec.source, JoinedSource):
        dataset = with_model_columns(dataset, spec.source, spec.task_names, adding_tasks)
    return with_subgroups(dataset, by)
