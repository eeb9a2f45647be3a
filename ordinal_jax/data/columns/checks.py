"""Warnings about features that would flatter or mislead a model. They change nothing."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from ordinal_jax.data.columns.concerns import Concern
from ordinal_jax.data.columns.source import Column
from ordinal_jax.data.tables.numbers import format_number

LEAK_AUC = 0.98

_LEAK_ROWS = 20_000
_LEAST_ROWS = 10
_ID_WORDS = {"id", "identifier", "mrn", "rid", "ptid", "pid", "seqn", "seqno", "index", "unnamed"}
_ID_NAME = re.compile(r"(patient|subject|participant|case|record|person|row)(id|no|nr|num|number)?")
_CODE = re.compile(r"[79]|([5-9])\1+|9+[5-8]0?|9+0|-[1-9]|-([789])\2+|-9+[78]")


def check_features(
    columns: Sequence[Column], matrix: np.ndarray, labels: np.ndarray, classes: Sequence[str], grouped: bool
) -> Iterator[Concern]:
    sample = np.random.default_rng(0).permutation(len(labels))[:_LEAK_ROWS]
    for column, values in zip(columns, matrix.T, strict=True):
        auc, cut = _best_separation(values[sample], labels[sample], len(classes), column.levels is not None)
        if auc >= LEAK_AUC:
            text = (
                f"may give the label away: it alone tells the grades above {classes[cut]} from the rest "
                f"(AUC {auc:.3f}). If the label was derived from it, or it from the label, `drop` it."
            )
            yield Concern("leak", column.name, text)
        yield from _check_values(column, values[~np.isnan(values)], grouped)


def check_grades(name: str, numbers: np.ndarray) -> Iterator[Concern]:
    """`numbers` are the label's, before any are cut into bins."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    odd = _outlying_codes(distinct)
    if len(distinct) > 3 and distinct[-1] - distinct[-2] > 2 * (distinct[-2] - distinct[0]):
        odd.append(distinct[-1])  # such as 33, typed for 3
    if len(distinct) > 3 and distinct[0] == -1 and distinct[1] >= 0 and distinct[-1] > 1:
        odd.append(-1)
    if codes := ",".join(map(format_number, sorted(set(odd)))):
        text = (
            f"is the label, and has {codes} in {np.isin(numbers, odd).sum():,} rows, which looks like a code "
            f"for no answer, yet counts as a grade. If it is none, add `missing='{name}:{codes}'`."
        )
        yield Concern("label codes", name, text)


def _check_values(column: Column, known: np.ndarray, grouped: bool) -> Iterator[Concern]:
    name = column.name
    numbers = np.empty(0) if column.levels is not None else known.astype(float) + column.offset
    if _named_like_id(name) or _counts_rows(numbers):
        remedy = "Give it to `id`"
        if not grouped and len(np.unique(known)) < len(known):
            remedy = "Its values repeat: if they name patients, give it to `group`"
        yield Concern("id", name, f"looks like an id, yet it is a feature. {remedy}, or else `drop` it.")
    elif codes := ",".join(map(format_number, _outlying_codes(numbers))):
        text = (
            f"has {codes} far from its other values, like codes for a missing answer. "
            f"If so, add `missing='{name}:{codes}'`."
        )
        yield Concern("codes", name, text)


def _best_separation(values: np.ndarray, labels: np.ndarray, classes: int, levels: bool) -> tuple[float, int]:
    """The highest AUC that the column reaches alone for some `y > k`, and that `k`.

    Few values, missing among them, are ranked by their share of `y > k`; many, by their own order.
    """
    distinct, codes = np.unique(values, return_inverse=True)
    few = len(distinct) <= min(len(values) / _LEAST_ROWS, np.inf if levels else 20)
    if levels and not few:
        return 0.5, 0
    counts = np.bincount(codes * classes + labels, minlength=len(distinct) * classes).reshape(-1, classes)
    counts = counts if few else counts[~np.isnan(distinct)]
    best = (0.5, 0)
    for cut, below in enumerate(counts.cumsum(axis=1).T[:-1]):
        above = counts.sum(axis=1) - below
        if min(above.sum(), below.sum()) >= _LEAST_ROWS:
            order = np.argsort(above / (above + below)) if few else slice(None)
            auc = above[order] @ (below[order].cumsum() - below[order] / 2) / (above.sum() * below.sum())
            best = max(best, (max(auc, 1 - auc), cut))
    return best


def _named_like_id(name: str) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    words = [word.lower() for word in words]
    return bool(
        words and (words[-1] == "id" or "".join(words) in _ID_WORDS or _ID_NAME.fullmatch("".join(words)))
    )


def _counts_rows(numbers: np.ndarray) -> bool:
    """Whole numbers that never repeat, and either rise down the file or lie too close for chance."""
    if len(numbers) < 2 * _LEAST_ROWS or (numbers % 1).any() or len(np.unique(numbers)) < len(numbers):
        return False
    return bool((np.diff(numbers) > 0).all() or np.ptp(numbers) < len(numbers) ** 2 / 20)


def _outlying_codes(numbers: np.ndarray) -> list[float]:
    """Values like 99 or -9 that a wide gap parts from two or more ordinary ones."""
    distinct = np.unique(numbers)
    top = _beyond_gap(distinct, 1)
    return sorted(top + _beyond_gap(distinct[: len(distinct) - len(top)], -1))


def _beyond_gap(distinct: np.ndarray, side: int) -> list[float]:
    ordered = distinct[::side]
    end, found = len(ordered), []
    while end > 2 and side * ordered[end - 1] > 0 and _CODE.fullmatch(format_number(ordered[end - 1])):
        end -= 1
        rest = ordered[:end]
        usual_step = np.median(np.abs(np.diff(rest)))
        if abs(ordered[end] - rest[-1]) > max(0.3 * np.ptp(rest), 1.5 * usual_step):
            found = ordered[end:].tolist()
    return found
