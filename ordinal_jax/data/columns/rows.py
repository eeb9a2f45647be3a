"""What names, groups, weighs and labels each row, and the account of the rows left out."""

import collections
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordinal_jax.data.classes import encode_groups, encode_labels
from ordinal_jax.data.columns.bins import cut
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.data.columns.values import read_numbers
from ordinal_jax.data.tables.numbers import is_missing
from ordinal_jax.data.tables.table import ROW_NUMBER, Table
from ordinal_jax.errors import InputError

MAX_ID_CHARACTERS = 300


def _names(table: Table, column: str) -> np.ndarray:
    if (long := (table.frame[column].str.len() > MAX_ID_CHARACTERS).to_numpy()).any():
        raise table.refusal(column, long, f"is past the limit of {MAX_ID_CHARACTERS} characters. Shorten it.")
    return table.frame[column].to_numpy(str)


def id_column(table: Table, source: TableSource) -> str | None:
    return next((name for name in (source.id, table.key) if name in table.frame), None)


def read_ids(table: Table, column: str | None) -> np.ndarray:
    """The id column's text, with the line where a cell is empty; with no column, the rows counted from 1."""
    if column is None:
        return np.arange(1, len(table.frame) + 1).astype(f"U{len(str(len(table.frame)))}")
    ids = _names(table, column)
    if "" not in ids:
        return ids
    return np.where(
        ids == "", np.char.add(f"{table.frame.index.name} ", table.frame.index.to_numpy(str)), ids
    )


def read_groups(
    table: Table, column: str | None, ids: np.ndarray, join_spellings: bool
) -> tuple[np.ndarray, list[str]]:
    """Each row's group, and what the user should know of them. With no `column`, the ids make the groups."""
    if column is None:
        groups, notes = encode_groups(ids, ids) if join_spellings else (ids, ())
        if repeats := int(pd.Series(groups).duplicated().sum()):
            notes += (
                f"{repeats:,} rows repeat an earlier id, and there is no `group`. Rows with one id are taken "
                "for one patient, and stay on one side of the split. If that is wrong, set `group`.",
            )
        return groups, list(notes)
    groups, notes = encode_groups(_names(table, column), ids)
    if absent := is_missing(table.frame[column]).sum():
        return groups, [*notes, f"{absent:,} rows have no {column!r}, so each is a group by its id."]
    return groups, list(notes)


def read_patients(table: Table, source: TableSource) -> np.ndarray:
    """The user's own name for each row's patient, or "". An id that is a date names nobody."""
    column = source.group or id_column(table, source)
    if column is None or column == ROW_NUMBER or column not in table.frame:
        return np.full(len(table.frame), "")
    cells = table.frame[column]
    dated = cells.str.fullmatch(r"\d{4}-\d\d-\d\d([ T].*)?").to_numpy() & (not source.group)
    return np.where(is_missing(cells) | dated, "", _names(table, column))


def read_weights(table: Table, column: str | None) -> np.ndarray | None:
    if column is None:
        return None
    weights = table.numbers(column)
    if (weights < 0).any():
        raise table.refusal(column, weights < 0, "is negative, which a sample weight cannot be.")
    if not weights.any():
        raise InputError(f"{table.path}: every weight in {column!r} is 0. Check `sample_weight`.")
    return weights


def read_labels(
    table: Table, source: TableSource, classes: tuple[str, ...]
) -> tuple[np.ndarray, tuple[str, ...]]:
    name = source.label
    if source.label_bins:
        return cut(read_numbers(table, name), source.label_bins), classes
    return encode_labels(table.frame[name], classes, f"{table.path}: column {name!r}")


class LeftOut(NamedTuple):
    """The listing of the rows left out and a sentence that counts them; both empty if there are none."""

    listings: dict[str, pd.DataFrame]
    notes: list[str]


def usable_rows(
    table: Table, source: TableSource, classes: tuple[str, ...], known: np.ndarray | None
) -> tuple[Table, np.ndarray, np.ndarray, tuple[str, ...], LeftOut]:
    """The rows that can be learned from or scored, their ids, labels and classes, and those left out.

    `known` holds, for each row, a reason of the dataset's own to leave it out, or "".
    """
    labels, classes = read_labels(table, source, classes)
    ids = read_ids(table, id_column(table, source))
    reasons = np.full(len(labels), "", object) if known is None else known.astype(object)
    reasons[(reasons == "") & (labels < 0)] = f"no value for {source.label}"
    for name in (*(column.name for column in source.task), source.sample_weight):
        if name in table.frame:
            reasons[(reasons == "") & is_missing(table.frame[name])] = f"no value for {name}"
    kept = reasons == ""
    left_out = _account(table, ids[~kept], reasons[~kept])
    usable = table if kept.all() else table.with_frame(table.frame[kept])
    return usable, ids[kept], labels[kept], classes, left_out


def with_incomplete(table: Table, usable: Table, features: list[str], known: np.ndarray | None) -> np.ndarray:
    """The `known` reasons, and one for each of the `usable` rows that lacks one of the `features`."""
    gaps = np.any([is_missing(usable.frame[name]) for name in features], axis=0)
    incomplete = table.frame.index.isin(usable.frame.index[gaps])
    return np.where(incomplete, "not a complete case", "" if known is None else known)


def _account(table: Table, ids: np.ndarray, reasons: np.ndarray) -> LeftOut:
    listing = pd.DataFrame(
        {
            "id": [*ids.tolist(), *map(table.place, table.empty_lines)],
            "reason": [*reasons, *["empty row"] * len(table.empty_lines)],
        }
    )
    if listing.empty:
        return LeftOut({}, [])
    counts = "; ".join(f"{why}: {count:,}" for why, count in collections.Counter(listing["reason"]).items())
    total = len(table.frame) + len(table.empty_lines)
    if len(listing) == total:
        raise InputError(f"{table.path} has no usable row ({counts}). Check those columns.")
    return LeftOut({"left_out": listing}, [f"{len(listing):,} of {total:,} rows were left out ({counts})."])
