"""Picks the cases that go to a person: those whose predicted grade is expected to be furthest off."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

import numpy as np

from ordinal_jax import notes
from ordinal_jax.data.columns.disclosure import LEAST_PATIENTS
from ordinal_jax.errors import InputError
from ordinal_jax.notes import Note
from ordinal_jax.uncertainty.held_out import HeldOut

_DIGITS = (2, 3, 4)
_DOWN_AND_UP = (ROUND_FLOOR, ROUND_CEILING)
_PATIENTS_FOR_A_DIGIT = 10
_FEW_PATIENTS = 30


def doubt(probabilities: Any, prediction: Any, unfamiliar: Any = None) -> Any:
    """The expected error in grades, `Σ_c p_c |c - prediction|`. Unfamiliar input lies above all other.

    >>> doubt(np.array([[0.5, 0.25, 0.25]] * 2), np.array([0, 1]), np.array([False, True])).tolist()
    [0.75, 3.75]
    """
    size = probabilities.shape[1]
    expected = (probabilities * abs(prediction[:, None] - np.arange(size, dtype=np.int32))).sum(1)
    return expected if unfamiliar is None else expected + size * unfamiliar


def require_patients(count: int) -> None:
    if count < LEAST_PATIENTS:
        raise InputError(
            f"`refer` sets its cut-off on {LEAST_PATIENTS} or more patients that the model is not trained "
            f"on, and there are {count}. Use `holdout` and enough data, or drop `refer`."
        )


def fit_cut_off(doubts: np.ndarray, rows: HeldOut, share: float) -> float:
    """The round number that most nearly the `share` of these rows' `doubts` exceed.

    It has two digits, so that it is no patient's own value, and another for as long as ten patients lie
    between it and the next such number.
    """
    doubts, highest = doubts.astype(float), rows.probabilities.shape[1] - 1
    exact = min(float(np.quantile(doubts, 1 - share, weights=rows.weights, method="inverted_cdf")), highest)
    for digits in _DIGITS:
        low, high = (float(Context(digits, way).create_decimal(exact)) for way in _DOWN_AND_UP)
        if rows.count((low < doubts) & (doubts <= high)) < _PATIENTS_FOR_A_DIGIT:
            break
    return min(low, high, key=lambda limit: abs(np.average(doubts > limit, weights=rows.weights) - share))


def caveats(doubts: np.ndarray, rows: HeldOut, share: float, cut_off: float) -> list[Note]:
    """Why new cases may be referred at another rate than `share`."""
    if (count := rows.count()) < _FEW_PATIENTS:
        template = "The cut-off of `refer` rests on {count} patients, so the share referred may be far off."
        return [notes.warning("referral_rough", template, count=count)]
    reached = np.average(doubts > cut_off, weights=rows.weights)
    if abs(reached - share) <= max(0.02, _PATIENTS_FOR_A_DIGIT / count):
        return []
    template = (
        "Many cases are equally uncertain, so the nearest that a cut-off comes to `refer={share:g}` is "
        "{reached:.0%} of the held-out rows."
    )
    return [notes.warning("referral_tied", template, share=share, reached=reached)]
