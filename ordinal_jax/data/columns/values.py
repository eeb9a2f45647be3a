"""Decides whether a feature column holds numbers or categories, and encodes it as float32."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordinal_jax.data.classes import comparable, quoted
from ordinal_jax.data.columns.concerns import Concern
from ordinal_jax.data.columns.levels import ABSENT, encode_levels, find_levels
from ordinal_jax.data.columns.measurements import begin_with_numbers, has_one_unit, has_pairs, has_plain_units
from ordinal_jax.data.columns.source import Column
from ordinal_jax.data.tables.numbers import is_missing, is_number, parse_plain_numbers
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError

MAX_LEVELS = 1000
MAX_UNDECLARED_LEVELS = 100
MAX_MAGNITUDE = 1e30

_FEW_LEVELS = 10


class Reading(NamedTuple):
    """How a column is read: as `column` or, if that is None, not at all, as a concern explains."""

    column: Column | None
    concerns: tuple[Concern, ...] = ()


def infer_column(table: Table, name: str, *, categorical: bool, strict: bool) -> Reading:
    """If `strict`, measurements that the first release took for categories are refused."""
    if not categorical and parse_plain_numbers(table.frame[name]) is not None:
        return _numbers(table, name)
    counts = table.frame[name].value_counts(sort=False)
    counts = counts[~is_missing(counts.index.to_series())]
    if counts.empty:
        return Reading(None, (Concern("empty", name, "is empty, so it is no feature."),))
    if categorical:
        return _declared_categories(table, name)
    cells = counts.index.to_series()
    numeric = is_number(cells)
    many = len(cells) > _FEW_LEVELS
    mostly = numeric.mean() >= 0.5 or counts[numeric].sum() >= counts.sum() / 2
    if mostly or (many and (has_plain_units(cells) or (strict and has_one_unit(cells)))):
        return _numbers(table, name)
    if strict and many and has_pairs(cells):
        cause = f"is two numbers. Give each a column, or add `drop='{name}'` or `categorical='{name}'`."
        raise table.refusal(name, table.frame[name].str.contains("/").to_numpy(), cause)
    reading = _categories(table, name, list(cells[numeric]))
    if (
        reading.column
        and not numeric.any()
        and (has_pairs(cells) or has_one_unit(cells) or (many and begin_with_numbers(cells)))
    ):
        text = (
            f"holds {quoted(list(cells), 3)}, which look like measurements, yet it is read as categories. "
            "Keep only a number in each cell, or name the column in `categorical`."
        )
        return Reading(reading.column, (*reading.concerns, Concern("measurements", name, text)))
    return reading


def _numbers(table: Table, name: str) -> Reading:
    return Reading(Column(name, offset=_offset(read_numbers(table, name))))


def read_numbers(table: Table, name: str, remedy: str | None = None) -> np.ndarray:
    remedy = remedy or (
        f"Keep units out of the cells, or say what it means: `missing='{name}:VALUE'` for no value, "
        f"`recode='{name}:VALUE=NUMBER'`, `censored='{name}'` to read >1700 as 1700, or "
        f"`categorical='{name}'` if these are categories."
    )
    numbers = table.numbers(name, remedy)
    if (huge := np.abs(numbers) > MAX_MAGNITUDE).any():
        raise table.refusal(name, huge, f"is past the limit of {MAX_MAGNITUDE:g}. Rescale or remove it.")
    return numbers


def _offset(numbers: np.ndarray) -> float:
    """A value to subtract where float32 would blur the differences, as between timestamps; else 0."""
    low, middle, high = np.nanpercentile(numbers, [5, 50, 95], method="nearest")
    spread = high - low or 1.0
    return float(middle) if abs(middle) > 1000 * spread else 0.0


def _declared_categories(table: Table, name: str) -> Reading:
    if (count := table.frame[name].nunique()) > MAX_LEVELS:
        raise InputError(
            f"{table.path}: column {name!r} has {count:,} categories, and the limit is {MAX_LEVELS:,}. "
            "Merge them, or take the column out of `categorical`."
        )
    levels = find_levels(table.frame[name], keep_case=True)[0]
    column, cells = Column(name, tuple(levels)), table.frame[name]
    words = [level for level in levels if isinstance(comparable(level), str)]
    if words and cells.isin(words).sum() < (~is_missing(cells)).sum() / 2:
        text = (
            f"holds numeric codes, and also {quoted(words, 3)}, each a category of its own. "
            f"If that is no answer, add `missing='{name}:VALUE'`."
        )
        return Reading(column, (Concern("stray", name, text),))
    return Reading(column)


def _categories(table: Table, name: str, numbers: list[str]) -> Reading:
    cells = table.frame[name]
    count, filled = cells.nunique(), (~is_missing(cells)).sum()
    if count > MAX_UNDECLARED_LEVELS or count > max(_FEW_LEVELS, filled / 2):
        text = (
            f"has {count:,} different texts in {filled:,} rows, and looks like an id, a date or free text, "
            "so it is no feature. If it names patients, give it to `group`; if categories, to `categorical`."
        )
        return Reading(None, (Concern("free text", name, text),))
    levels, concerns = find_levels(cells, keep_case=False)
    if numbers:
        text = (
            f"is mostly text, so its numbers ({quoted(numbers, 3)}) are categories too. To read it as "
            "numbers, give the text a meaning with `missing`, `recode` or `censored`."
        )
        concerns.append(Concern("mixed", name, text))
    return Reading(Column(name, tuple(levels)), tuple(concerns))


def encode_columns(table: Table, columns: Sequence[Column], remedy: str | None = None) -> np.ndarray:
    """`(rows, columns)` float32, NaN where missing. A level outside a column's own has a negative code."""
    matrix = np.empty((len(table.frame), len(columns)), np.float32)
    for place, column in enumerate(columns):
        if column.levels is not None:
            codes = encode_levels(table.frame[column.name], column.levels)
            matrix[:, place] = np.where(codes == ABSENT, np.nan, codes)
        else:
            matrix[:, place] = read_numbers(table, column.name, remedy) - column.offset
    return matrix


def describe_values(column: Column, values: np.ndarray) -> tuple[str, str]:
    """The column's kind and its levels or range, for the report."""
    if column.levels is not None:
        return "categories", quoted(column.levels)
    low, high = (float(end) + column.offset for end in pd.Series(values).agg(["min", "max"]))
    digits = 15 if column.offset else 6
    return "numbers", f"{low:.{digits}g} to {high:.{digits}g}"
