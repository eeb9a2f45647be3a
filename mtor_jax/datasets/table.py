"""A user's own table."""

from dataclasses import replace
from typing import Any

from mtor_jax.datasets.given import new_table, training_table
from ordinal_jax.data.columns.building import build_dataset
from ordinal_jax.data.columns.codebook import Codebook, data_path
from ordinal_jax.data.columns.new_rows import read_new_rows
from ordinal_jax.data.columns.options import TableOptions
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.sources import Schema
from ordinal_jax.data.tables.options import TableFileOptions
from ordinal_jax.errors import InputError

Source = TableSource


def load(options: TableOptions, data: Any = None) -> Dataset:
    given = data_path(options, "a table, such as a CSV or xlsx file") if data is None else data
    table, label = training_table(given, options, options.label)
    if not label:
        raise InputError(f"Name the column of {table.path} that holds the grade, with `label`.")
    if table.find(label) is None and "," in label and all(map(table.find, label.split(","))):
        raise InputError(
            f"`label={label}` names several columns, and only images and volumes can have several readers. "
            "Add a column with one grade for each row, such as the readers' median, and name that."
        )
    return build_dataset(table, replace(options, label=label), Codebook(keeps_codes=False))


def read(data: Any, schema: Schema[TableSource], options: TableFileOptions, labelled: bool) -> Dataset:
    return read_new_rows(new_table(data, options, schema.source), schema, labelled)
