"""What names, groups and weighs each row, and the account of the rows left out."""

import collections
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordinal_jax.data.classes import encode_groups, quoted
from ordinal_jax.data.columns.disclosure import as_patients
from ordinal_jax.data.columns.grades import read_labels
from ordinal_jax.data.columns.roles import names_no_patient
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.data.patients import names_patients
from ordinal_jax.data.tables.numbers import is_missing
from ordinal_jax.data.tables.table import ROW_NUMBER, Table
from ordinal_jax.errors import InputError
from ordinal_jax.notes import Note, info

MAX_ID_CHARACTERS = 300
INCOMPLETE = "not a complete case"


def _names(table: Table, column: str) -> np.ndarray:
    cells = table.text(column)
    if (long := (cells.str.len() > MAX_ID_CHARACTERS).to_numpy()).any():
        raise table.refusal(column, long, f"is past the limit of {MAX_ID_CHARACTERS} characters. Shorten it.")
    return cells.to_numpy(str)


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


def read_groups(table: Table, column: str | None, ids: np.ndarray) -> tuple[np.ndarray, tuple[Note, ...]]:
    """Each row's group, and what the user should know of them. With no `column`, the ids make the groups."""
    if column is None:
        groups, notes = encode_groups(ids, ids) if table.key else (ids, ())
        if repeats := int(pd.Series(groups).duplicated().sum()):
            template = (
                "{count:,} rows repeat an earlier id, and there is no `group`. Rows with one id are taken "
                "for one patient, and stay on one side of the split. If that is wrong, set `group`."
            )
            notes += (info("repeated_ids", template, count=repeats),)
        return groups, notes
    groups, notes = encode_groups(_names(table, column), ids)
    if absent := is_missing(table.frame[column]).sum():
        template = "{count:,} rows have no {column!r}, so each is a group by its id."
        notes += (info("no_group", template, count=absent, column=column),)
    return groups, notes


def patient_codes(
    table: Table, patient: str | None, group: str | None, groups: np.ndarray, used: Collection[str]
) -> np.ndarray:
    """A code for each row's patient. Groups are no patients if they are sites, or the model `used` them."""
    if patient and patient != group:
        groups = encode_groups(table.text(patient), np.char.add("row ", table.frame.index.to_numpy(str)))[0]
    if patient or (group and group not in used and names_patients(group)):
        return pd.factorize(groups)[0]
    return (
        np.arange(len(groups))
        if group and (group in used or names_no_patient(group))
        else as_patients(groups)
    )


def read_patients(table: Table, source: TableSource) -> np.ndarray:
    """The user's own name for each row's patient, or "". An id that is a date names nobody."""
    column = source.group or id_column(table, source)
    if column is None or column == ROW_NUMBER or column not in table.frame:
        return np.full(len(table.frame), "")
    cells = table.text(column)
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


class LeftOut(NamedTuple):
    """The listing of the rows left out and a note that counts them; both empty if there are none."""

    listings: dict[str, pd.DataFrame]
    notes: list[Note]


def usable_rows(
    table: Table,
    source: TableSource,
    classes: tuple[str, ...],
    known: np.ndarray | None,
    needed: Iterable[str | None] = (),
) -> tuple[Table, np.ndarray, np.ndarray, tuple[str, ...], LeftOut]:
    """The rows that can be learned from or scored, their ids, labels and classes, and those left out.

    `known` holds, for each row, a reason of the dataset's own to leave it out, or "". A row must also
    have a value in the `needed` columns.
    """
    labels, classes = read_labels(table, source, classes)
    ids = read_ids(table, id_column(table, source))
    reasons = np.full(len(labels), "", object) if known is None else known.astype(object)
    reasons[(reasons == "") & (labels < 0)] = f"no value for {source.label}"
    for name in (*(column.name for column in source.task), source.sample_weight, *needed):
        if name in table.frame:
            reasons[(reasons == "") & is_missing(table.frame[name])] = f"no value for {name}"
    kept = reasons == ""
    listing = pd.DataFrame(
        {
            "id": [*ids[~kept].tolist(), *map(table.place, table.empty_lines)],
            "reason": [*reasons[~kept], *["empty row"] * len(table.empty_lines)],
        }
    )
    left_out = account(table, listing, len(table.frame) + len(table.empty_lines))
    usable = table if kept.all() else table.with_frame(table.frame[kept])
    return usable, ids[kept], labels[kept], classes, left_out


def with_incomplete(
    table: Table, usable: Table, labels: np.ndarray, features: list[str], known: np.ndarray | None
) -> np.ndarray:
    """The `known` reasons, and one for each of the `usable` rows that lacks one of the `features`."""
    gaps = pd.DataFrame({name: is_missing(usable.frame[name]) for name in features})
    lacking = gaps.any(axis=1).to_numpy()
    if lacking.any() and len(np.unique(labels[~lacking])) < 2:
        counts = gaps.sum().sort_values(ascending=False)
        raise InputError(
            f"{table.path}: {np.sum(~lacking):,} rows are complete cases, which leaves nothing to learn. The "
            f"most gaps are in {quoted(list(counts.index[counts > 0]), 5)}. Name fewer `features`, or fill "
            "the gaps with `complete_cases=False`."
        )
    incomplete = table.frame.index.isin(usable.frame.index[lacking])
    return np.where(incomplete, INCOMPLETE, "" if known is None else known)


def account(table: Table, listing: pd.DataFrame, total: int) -> LeftOut:
    if listing.empty:
        return LeftOut({}, [])
    counts = "; ".join(f"{why}: {count:,}" for why, count in collections.Counter(listing["reason"]).items())
    if len(listing) == total:
        raise InputError(f"{table.path} has no usable row ({counts}). Check those columns.")
    template = "{count:,} of {total:,} rows were left out ({reasons})."
    return LeftOut(
        {"left_out": listing}, [info("left_out", template, count=len(listing), total=total, reasons=counts)]
    )
