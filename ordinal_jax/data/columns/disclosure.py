"""What a model or a report may say of a column: nothing that rests on fewer than five patients."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

LEAST_PATIENTS = 5
OTHER = "(other)"
"""The level, task or subgroup that stands for all the rare ones."""
FINE_DIGITS = 3
"""The digits of its column's spread that a median or a knot keeps."""


class Pooled(NamedTuple):
    """The `levels` that may be named, and the rows' `codes` among them.

    `other` is the code that the `rare` levels got, or None if there are none.
    """

    levels: tuple[str, ...]
    codes: np.ndarray
    other: int | None
    rare: tuple[str, ...]


def count_patients(codes: np.ndarray, patients: np.ndarray, size: int) -> np.ndarray:
    """How many different `patients` have each of `size` codes. Negative codes count for nothing."""
    known = codes >= 0
    pairs = pd.unique(pd.factorize(patients)[0][known] * size + codes[known])
    return np.bincount(pairs % size, minlength=size)


def pool(levels: tuple[str, ...], codes: np.ndarray, patients: np.ndarray) -> Pooled:
    """Rare levels become `OTHER` or, if even together they are rare, join the commonest level.

    >>> pool(("a", "b", "c"), np.repeat([0, 1, 2], [3, 6, 2]), np.arange(11)).levels
    ('b', '(other)')
    >>> pool(("a", "b", "c"), np.repeat([0, 1, 2], [1, 6, 5]), np.arange(12)).codes[:2].tolist()
    [0, 0]
    """
    counts = count_patients(codes, patients, len(levels))
    rare = counts < LEAST_PATIENTS
    if not rare.any():
        return Pooled(levels, codes, None, ())
    names = np.array(levels, object)
    kept, among_rare = names[~rare].tolist(), np.isin(codes, np.flatnonzero(rare))
    if OTHER not in kept and (not kept or len(pd.unique(patients[among_rare])) >= LEAST_PATIENTS):
        kept.append(OTHER)
    other = kept.index(OTHER) if OTHER in kept else int(counts[~rare].argmax())
    places = np.where(rare, other, np.cumsum(~rare) - 1)
    return Pooled(tuple(kept), np.where(codes < 0, codes, places[codes.clip(0)]), other, tuple(names[rare]))


def rare_codes(codes: np.ndarray, patients: np.ndarray, size: int) -> tuple[int, ...] | None:
    """Those that `pool` would take away, if any."""
    return tuple(np.flatnonzero(count_patients(codes, patients, size) < LEAST_PATIENTS).tolist()) or None


def as_patients(groups: np.ndarray, source: object = None) -> np.ndarray:
    """A code for each row's patient.

    A handful of groups are sites, and then each row is a patient, unless the `source` knows better.
    """
    codes, distinct = pd.factorize(groups)
    surely = len(distinct) >= 2 * LEAST_PATIENTS or getattr(source, "groups_are_patients", False)
    return codes if surely else np.arange(len(groups))


def rounded(values: Any, spread: float, digits: int = 2, way: Any = np.round) -> Any:
    """To the place of the last of the first `digits` digits of `spread`. `way` may be floor or ceil.

    >>> rounded(np.array([26.349, 1812.57]), spread=4.2).tolist()
    [26.3, 1812.6]
    """
    places = digits - 1 - int(np.floor(np.log10(spread)))
    steps = np.asarray(values, float) * 10.0**places
    return np.round(way(np.round(steps, 3)) / 10.0**places, places) + 0.0  # float32 has 26.3 as 26.299999


def usual_range(
    values: np.ndarray, patients: np.ndarray | None = None, tail: float = 0.01
) -> tuple[float, float] | None:
    """Two quantiles, rounded inwards, at or beyond each of which lie a `tail` and five patients or more.

    It is None if too few patients have a value.

    >>> usual_range(np.arange(100) * 1.37)
    (10.0, 130.0)
    """
    if (inner := inner_range(values, patients, tail)) is None:
        return None
    low, high = inner
    if low == high:
        return inner
    return float(rounded(low, high - low, way=np.ceil)), float(rounded(high, high - low, way=np.floor))


def inner_range(
    values: np.ndarray, patients: np.ndarray | None = None, tail: float = 0.0
) -> tuple[float, float] | None:
    """As `usual_range`, but not yet rounded."""
    known = ~np.isnan(values)
    values = values[known].astype(float)
    owners = np.arange(len(values)) if patients is None else patients[known]
    order = np.argsort(values)
    values, owners = values[order], owners[order]
    if len(pd.unique(owners)) < 2 * LEAST_PATIENTS:
        return None
    low, high = (
        values[::side][max(int(tail * len(values)), _fifth_patient(owners[::side]))] for side in (1, -1)
    )
    return float(min(low, high)), float(max(low, high))


def _fifth_patient(owners: np.ndarray) -> int:
    return int(np.flatnonzero(~pd.Index(owners).duplicated())[LEAST_PATIENTS - 1])
