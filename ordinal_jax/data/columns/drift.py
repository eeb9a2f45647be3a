"""Compares each column of new rows with the training rows', and remarks on the doubtful rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordinal_jax.data.columns.checks import concern
from ordinal_jax.data.columns.levels import UNKNOWN, encode_levels
from ordinal_jax.data.columns.source import TAIL, Column, Seen, TableSource
from ordinal_jax.data.tables.table import Table
from ordinal_jax.notes import Note

_CHANCE = 1e-3
_MORE_GAPS = 0.3
_TIMES_TOO_SMALL = 3
_WIDTHS_PER_SHARE = 20


class _Doubt(NamedTuple):
    """`remark` goes on from the column's name and the cell; there is a `concern` if the whole is odd."""

    rows: np.ndarray
    remark: str
    concern: Note | None = None


def compare_columns(
    remarks: np.ndarray, table: Table, matrix: np.ndarray, source: TableSource, beside_image: bool = False
) -> list[Note]:
    """Adds to `remarks`, once at most for each cell, and returns what is odd about whole columns.

    A row without any value is empty, unless it stands `beside_image`.
    """
    concerns, trained = [], sum(source.task_rows)
    filled = ~np.isnan(matrix).all(axis=1) | beside_image
    for column, stored in zip(source.columns, matrix.T, strict=True):
        if (seen := source.seen.get(column.name)) is None:
            continue
        values, unmarked = stored.astype(float) + column.offset, filled.copy()
        doubts = list(_gaps(column.name, seen, np.isnan(values), filled, trained))
        if column.levels is not None:
            doubts += _unseen_levels(column, seen, table.text(column.name), values)
        elif seen.range:
            doubts += _odd_numbers(column, seen, values, trained)
        for doubt in doubts:
            concerns += [doubt.concern] if doubt.concern else []
            if (odd := doubt.rows & unmarked).any():
                cells = table.with_frame(table.frame[[column.name]][odd]).text(column.name)
                texts = ((f"{column.name} " + cells).str.strip() + f" {doubt.remark}").to_numpy(object)
                remarks[odd] = np.where(remarks[odd] == "", texts, remarks[odd] + "; " + texts)
                unmarked &= ~odd
    remarks[~filled] = "empty row: every feature is missing"
    return concerns


def _unlikely(count: int, total: int, share: float, trained: int) -> bool:
    """Whether chance seldom gives so many, where `trained` rows had this `share`."""
    from scipy.special import bdtrc  # slow to import, and training does not need it

    return bdtrc(count - 1, total, min(share + 1 / max(trained, 1), 1)) < _CHANCE


def _gaps(name: str, seen: Seen, absent: np.ndarray, filled: np.ndarray, trained: int) -> Iterator[_Doubt]:
    count, total = int(absent[filled].sum()), int(filled.sum())
    if not count:
        return
    before = "" if seen.missing is None else f", against {seen.missing:.0%} in training"
    unlikely = seen.missing is not None and _unlikely(count, total, seen.missing, trained)
    template = "is empty in {rows}{before}. The model fills in a usual value, so its grades may be wrong."
    rows = "every row" if count == total else f"{count / total:.0%} of the rows"
    whole = concern("more_gaps", name, template, rows=rows, before=before)
    if count == total and (unlikely or not seen.missing):
        yield _Doubt(absent, "is empty in every row", whole)
    elif unlikely and count / total > (seen.missing or 0) + _MORE_GAPS:
        yield _Doubt(absent, "is missing, far more often than in training", whole)
    elif seen.missing == 0:
        yield _Doubt(absent, "is missing, which it never was in training")


def _unseen_levels(column: Column, seen: Seen, cells: pd.Series, codes: np.ndarray) -> Iterator[_Doubt]:
    known, levels = ~np.isnan(codes), column.levels or ()
    odd = known & ~np.isin(codes, np.flatnonzero(pd.Index(levels).isin(seen.levels or ())))
    remark = "is an unseen category"
    if column.other is not None:
        odd |= encode_levels(cells, levels) == UNKNOWN
        remark = "is a rare or an unseen category"
    template = (
        "has a category that the model does not know in {count:,} of {total:,} rows. It knows {levels}. "
        "Check how the column is coded."
    )
    named = ", ".join((seen.levels or ())[:8])
    whole = concern("unseen_levels", column.name, template, count=odd.sum(), total=len(odd), levels=named)
    yield _Doubt(odd, remark, whole if odd.sum() > max(1, known.sum() / 2) else None)


def plausible(column: Column, seen: Seen) -> tuple[float, float, float]:
    """A number is far from the training rows' below the first, above the second, or between 0 and the third.

    The more of the training rows lie beyond the stored range, the further out a value must be to be far.
    """
    assert seen.range is not None
    (low, high), reach = seen.range, 1 + _WIDTHS_PER_SHARE * (seen.beyond or 0)
    middle, width = (low + high) / 2, reach * (high - low) + _slack(column, low, high)
    tiny = max((seen.nonzero or seen.range)[0], 0) / _TIMES_TOO_SMALL / reach
    return max(middle - width, tiny if low > 0 else -np.inf), middle + width, tiny


def _slack(column: Column, low: float, high: float) -> float:
    return 1e-6 * max(abs(low - column.offset), abs(high - column.offset))  # The values were float32.


def _odd_numbers(column: Column, seen: Seen, values: np.ndarray, trained: int) -> Iterator[_Doubt]:
    """Zeros are the same in every unit, so only the other values show a change of unit."""
    assert seen.range is not None
    (low, high), slack = seen.range, _slack(column, *seen.range)
    least, lower, upper = seen.nonzero or (low, low, high)
    bottom, top, tiny = plausible(column, seen)
    far = (values < bottom) | (values > top) | ((values > 0) & (values < tiny))
    start = f"{low:.7g}" if low or least <= 0 else f"0, and {least:.7g}"
    yield _Doubt(
        far, f"is far outside the training range of {'about ' * bool(seen.beyond)}{start} to {high:.7g}"
    )

    compared = ~np.isnan(values) & ((values != 0) | (low > 0))
    own = values[compared]
    count = int(max((own < lower - slack).sum(), (own > upper + slack).sum()))
    if low < high and count > len(own) / 2 and _unlikely(count, len(own), TAIL + (seen.beyond or 0), trained):
        template = (
            "is typically {median:.3g} here, but lay mostly between {lower:.4g} and {upper:.4g} in training. "
            "Check its unit. If that is right, the model knows few such patients."
        )
        whole = concern(
            "other_unit",
            column.name,
            template,
            median=float(f"{np.median(own):.3g}"),
            lower=lower,
            upper=upper,
        )
        yield _Doubt(compared, "may be in another unit than in training", whole)
