"""A user's own table."""

from pathlib import Path

from ordinal_jax.data.columns.building import build_dataset
from ordinal_jax.data.columns.codebook import Codebook, data_path
from ordinal_jax.data.columns.new_rows import read_new_rows
from ordinal_jax.data.columns.options import TableOptions
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.sources import Schema
from ordinal_jax.data.tables.options import TableFileOptions
from ordinal_jax.data.tables.reading import read_table
from ordinal_jax.errors import InputError

Source = TableSource


def load(options: TableOptions) -> Dataset:
    path = data_path(options, "a CSV, TSV, xlsx, Parquet or XPT file")
    if not options.label:
        raise InputError(f"Name the column of {path} that holds the grade, with `label`.")
    return build_dataset(read_table(path, options), options, Codebook())


def read(path: Path, schema: Schema[TableSource], options: TableFileOptions, labelled: bool) -> Dataset:
    return read_new_rows(read_table(path, options), schema, labelled)
