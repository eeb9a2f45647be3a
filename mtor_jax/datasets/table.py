"""A user's own table."""

from pathlib import Path

from mtor_jax.datasets.building import build_dataset
from mtor_jax.datasets.codebook import Codebook, data_path
from mtor_jax.datasets.new_rows import read_new_rows
from mtor_jax.datasets.options import TableOptions
from ordinal_jax.dataset import Dataset
from ordinal_jax.errors import InputError
from ordinal_jax.storage import Model
from ordinal_jax.tables.options import TableFileOptions
from ordinal_jax.tables.reading import read_table


def load(options: TableOptions) -> Dataset:
    path = data_path(options, "a CSV, TSV, xlsx, Parquet or XPT file")
    if not options.label:
        raise InputError(f"Name the column of {path} that holds the grade, with --label.")
    return build_dataset(read_table(path, options), options, Codebook())


def read(path: Path, model: Model, options: TableFileOptions, labelled: bool) -> Dataset:
    return read_new_rows(read_table(path, options), model, labelled)
