"""Divides a dataset's rows into subgroups, by the columns that `by` names."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ordinal_jax.data.cases import require_one_value
from ordinal_jax.data.columns.disclosure import FINE_DIGITS, rounded
from ordinal_jax.data.columns.levels import ABSENT, bin_names, cut, encode_levels, find_levels
from ordinal_jax.data.dataset import Cohort, Dataset
from ordinal_jax.data.joined.source import table_source
from ordinal_jax.data.tables.numbers import is_missing, is_number
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError

MISSING = "(missing)"
MAX_SUBGROUPS = 100
_FEW_NUMBERS = 12


def column_names(by: Sequence[str]) -> tuple[str, ...]:
    return tuple(entry.removesuffix(":each") for entry in by)


def with_subgroups(dataset: Dataset, by: Sequence[str]) -> Dataset:
    """The dataset with its `subgroups`, and without its `table`, which can be large.

    A column of many different numbers is cut at its quartiles, unless the dataset reads it as categories,
    or `by` says `COLUMN:each`.
    """
    if not by:
        return replace(dataset, cohort=Cohort(dataset.cohort.patients))
    if (table := dataset.cohort.table) is None:
        raise InputError("`by` names columns of a table or a manifest, and this data has none. Give one.")
    require_one_value(dataset, column_names(by))
    codes = set()
    if source := table_source(dataset.source):
        codes = {column.name for column in source.columns if column.levels}
        codes |= {column.name for column in source.task if column.levels}
    subgroups = {}
    for entry, wanted in zip(by, column_names(by), strict=True):
        name = table.require(wanted, "`by`")
        subgroups[name] = _levels(table, name, each=name in codes or entry != wanted)
    return replace(dataset, cohort=Cohort(dataset.cohort.patients, subgroups=subgroups))


def _levels(table: Table, name: str, each: bool) -> pd.Categorical:
    cells = table.text(name)
    distinct = pd.Series(cells[~is_missing(cells)].unique())
    if len(distinct) > _FEW_NUMBERS and is_number(distinct).all() and not each:
        numbers = table.numbers(name)
        quartiles = np.nanquantile(numbers, [0.25, 0.5, 0.75], method="inverted_cdf")
        known = np.unique(numbers[~np.isnan(numbers)])
        quartiles = np.maximum(quartiles, known[min(1, len(known) - 1)])
        edges = np.unique(
            rounded(quartiles, np.ptp(quartiles) or quartiles[0] - known[0] or 1, FINE_DIGITS)
        ).tolist()
        levels, codes = bin_names(edges), cut(numbers, edges)
    elif len(distinct) > MAX_SUBGROUPS:
        raise InputError(
            f"`by` names the column {name!r}, which has {len(distinct):,} different values, and the limit is "
            f"{MAX_SUBGROUPS}. Merge them or, in a column of measurements, empty the cells of text."
        )
    else:
        levels = find_levels(cells, keep_case=False)[0]
        codes = encode_levels(cells, levels)
    names = np.array([*levels, MISSING], object)
    found = pd.Categorical(names[np.where(codes == ABSENT, len(levels), codes)], pd.unique(names))
    return found.remove_unused_categories()
