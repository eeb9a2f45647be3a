"""Compares each column of new rows with the training rows', and remarks on the doubtful rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordinal_jax.data.columns.concerns import Concern
from ordinal_jax.data.columns.source import TAIL, Column, Seen, TableSource
from ordinal_jax.data.tables.table import Table

_CHANCE = 1e-3
_MORE_GAPS = 0.3
_TIMES_TOO_SMALL = 3


class _Doubt(NamedTuple):
    """`remark` goes on from the column's name and the cell; `concern` from the name, if the whole is odd."""

    rows: np.ndarray
    remark: str
    concern: str = ""


def compare_columns(
    remarks: np.ndarray, table: Table, matrix: np.ndarray, source: TableSource, beside_image: bool = False
) -> list[Concern]:
    """Adds to `remarks`, once at most for each cell, and returns what is odd about whole columns.

    A row without any value is empty, unless it stands `beside_image`.
    """
    concerns, trained = [], sum(source.task_rows)
    filled = ~np.isnan(matrix).all(axis=1) | beside_image
    for column, stored in zip(source.columns, matrix.T, strict=True):
        if (seen := source.seen.get(column.name)) is None:
            continue
        values, unmarked = stored.astype(float) + column.offset, filled.copy()
        of_values = (
            _unseen_levels(column, seen, values)
            if seen.range is None
            else _odd_numbers(seen, values, trained)
        )
        for kind, doubts in (("gaps", _gaps(seen, np.isnan(values), filled, trained)), ("values", of_values)):
            for doubt in doubts:
                concerns += [Concern(kind, column.name, doubt.concern)] * bool(doubt.concern)
                if (odd := doubt.rows & unmarked).any():
                    named = (f"{column.name} " + table.frame[column.name][odd]).str.strip()
                    texts = (named + f" {doubt.remark}").to_numpy(object)
                    remarks[odd] = np.where(remarks[odd] == "", texts, remarks[odd] + "; " + texts)
                    unmarked &= ~odd
    remarks[~filled] = "empty row: every feature is missing"
    return concerns


def _unlikely(count: int, total: int, share: float, trained: int) -> bool:
    """Whether chance seldom gives so many, where `trained` rows had this `share`."""
    from scipy.special import bdtrc  # slow to import, and training does not need it

    return bdtrc(count - 1, total, min(share + 1 / max(trained, 1), 1)) < _CHANCE


def _gaps(seen: Seen, absent: np.ndarray, filled: np.ndarray, trained: int) -> Iterator[_Doubt]:
    """A model of the first release does not know how many gaps its training rows had."""
    count, total = int(absent[filled].sum()), int(filled.sum())
    if not count:
        return
    before = "" if seen.missing is None else f", against {seen.missing:.0%} in training"
    unlikely = seen.missing is not None and _unlikely(count, total, seen.missing, trained)
    advice = "The model fills in a usual value, so its grades may be wrong."
    if count == total and (unlikely or not seen.missing):
        yield _Doubt(absent, "is empty in every row", f"is empty in every row{before}. {advice}")
    elif unlikely and count / total > (seen.missing or 0) + _MORE_GAPS:
        concern = f"is empty in {count / total:.0%} of the rows{before}. {advice}"
        yield _Doubt(absent, "is missing, far more often than in training", concern)
    elif seen.missing == 0:
        yield _Doubt(absent, "is missing, which it never was in training")


def _unseen_levels(column: Column, seen: Seen, codes: np.ndarray) -> Iterator[_Doubt]:
    known = ~np.isnan(codes)
    odd = known & ~np.isin(codes, np.flatnonzero(pd.Index(column.levels).isin(seen.levels)))
    concern = (
        f"has a category that the model does not know in {odd.sum():,} of {len(odd):,} rows. It knows "
        f"{', '.join((seen.levels or ())[:8])}. Check how the column is coded."
    )
    yield _Doubt(odd, "is an unseen category", concern if odd.sum() > max(1, known.sum() / 2) else "")


def _odd_numbers(seen: Seen, values: np.ndarray, trained: int) -> Iterator[_Doubt]:
    """Zeros are the same in every unit, so only the other values show a change of unit."""
    assert seen.range is not None
    low, high = seen.range
    least, lower, upper = seen.nonzero or (low, low, high)
    far = np.abs(values - (low + high) / 2) > high - low
    if least > 0:
        far |= (values < least / _TIMES_TOO_SMALL) & ((values > 0) | (low > 0))
    start = f"{low:.7g}" if low or least <= 0 else f"0, and {least:.7g}"
    yield _Doubt(far, f"is far outside the training range of {start} to {high:.7g}")

    compared = ~np.isnan(values) & ((values != 0) | (low > 0))
    own = values[compared]
    count = int(max((own < lower).sum(), (own > upper).sum()))
    if low < high and count > len(own) / 2 and _unlikely(count, len(own), TAIL, trained):
        concern = (
            f"is typically {np.median(own):.4g} here, but lay mostly between {lower:.4g} and {upper:.4g} in "
            "training. Check its unit. If that is right, the model knows few such patients."
        )
        yield _Doubt(compared, "may be in another unit than in training", concern)
