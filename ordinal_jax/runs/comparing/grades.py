"""Puts both sides' labels, predictions and probabilities on one scale."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordinal_jax import notes
from ordinal_jax.data.classes import MAX_CLASSES, check_classes, comparable, quoted, stray_grades
from ordinal_jax.data.dataset import UNLABELLED
from ordinal_jax.data.tables.numbers import MISSING_WORDS, format_number
from ordinal_jax.errors import InputError
from ordinal_jax.notes import Note
from ordinal_jax.runs.comparing.sides import Side

_PROBABILITY = re.compile(r"(?:p|prob|proba|probability)[_ .](.+)", re.IGNORECASE)


class Grades(NamedTuple):
    """A side's grades as places on the scale, `UNLABELLED` where a cell is empty.

    Attributes:
        places: the place of each value that the side may write, as `comparable` gives it.
        start: if the side numbers grades that have names, its number for the lowest.
    """

    labels: np.ndarray
    prediction: np.ndarray
    places: Mapping[str | float, int]
    start: int | None


def find_scale(sides: Sequence[Side], given: Sequence[str]) -> tuple[str, ...]:
    """The grades, lowest first: as given, as a run or an ordered column has them, or the labels' numbers."""
    scales = {"`classes`": tuple(given)} if given else {}
    scales |= {
        str(side.table.path): tuple(name[2:] for name in side.table.frame if name.startswith("p_"))
        for side in sides
        if side.is_ours
    }
    if len({tuple(map(comparable, scale)) for scale in scales.values() if scale}) > 1:
        listed = "; ".join(f"{where} has {', '.join(scale)}" for where, scale in scales.items())
        raise InputError(f"The grades differ, so the scores cannot be compared: {listed}.")
    ordered = (side.table.orders.get(side.table.find("label") or "") for side in sides)
    scale = next(filter(None, [*scales.values(), *ordered]), None) or _numbers(sides)
    check_classes(scale)
    return scale


def _numbers(sides: Sequence[Side]) -> tuple[str, ...]:
    """Whole numbers in steps of one are a scale even where no row has one of them."""
    values = {comparable(cell) for side in sides for cell in _cells(side, "label").unique()} - {
        *MISSING_WORDS
    }
    numbers = np.array(sorted(value for value in values if isinstance(value, float)))
    if len(numbers) < max(len(values), 2) or stray_grades(numbers):
        shown = sorted(value if isinstance(value, str) else format_number(value) for value in values)
        raise InputError(
            f"The labels {quoted(shown)} do not show the scale. List the grades from lowest to highest, as "
            "in `classes=low,mid,high`."
        )
    if not (numbers % 1).any() and 1 in np.diff(numbers) and np.ptp(numbers) < MAX_CLASSES:
        numbers = np.arange(numbers[0], numbers[-1] + 1)
    return tuple(map(format_number, numbers))


def has_labels(side: Side) -> bool:
    return any(comparable(cell) not in MISSING_WORDS for cell in _cells(side, "label").unique())


def _cells(side: Side, name: str) -> pd.Series:
    column = side.table.find(name)
    return side.table.text(column) if column else pd.Series("", side.table.frame.index)


def read_grades(side: Side, scale: Sequence[str]) -> Grades:
    """Grades that have names may be written as their places, counted from 0 or from 1, in a whole column."""
    side.table.require("prediction", "a comparison")
    named = {comparable(name): place for place, name in enumerate(scale)}
    columns = {name: pd.factorize(_cells(side, name)) for name in ("label", "prediction")}
    keys = {name: [comparable(cell) for cell in distinct] for name, (_, distinct) in columns.items()}
    unnamed = [name for name in columns if named.keys().isdisjoint(keys[name])]
    numbers = {key for name in unnamed for key in keys[name] if isinstance(key, float)}
    places, start = dict(named), None
    if numbers and all(isinstance(key, str) for key in named):
        if numbers <= set(range(1, len(scale))):
            raise InputError(
                f"The grades of {side.table.path} are ambiguous: its numbers may count {', '.join(scale)} "
                "from 0 or from 1. Write the grades' names."
            )
        start = int(0 not in numbers)
        places |= {float(start + place): place for place in range(len(scale))}
    found = []
    for name, (codes, _) in columns.items():
        known = dict.fromkeys(MISSING_WORDS, UNLABELLED) | (places if name in unnamed else named)
        if (unknown := np.array([key not in known for key in keys[name]])[codes]).any():
            cause = f"is an unknown grade. The grades are {', '.join(scale)}. Correct it, or empty the cell."
            raise side.table.refusal(side.table.require(name, "a comparison"), unknown, cause)
        found.append(np.array([known[key] for key in keys[name]])[codes])
    return Grades(found[0], found[1], places, start)


def numbering(
    side: Side, start: int, prediction: np.ndarray, labels: np.ndarray, scale: Sequence[str]
) -> Note:
    """Says how a side's numbers were read, and refuses them if another order clearly fits the labels better.

    Tools that read class folders number them by the alphabet.
    """
    right, places = prediction == labels, np.arange(len(scale))
    for order, other in (("alphabetical", np.argsort(scale)), ("falling", places[::-1])):
        gain = (other[prediction] == labels).astype(int) - right
        if gain.sum() > 2 * np.sqrt(np.count_nonzero(gain)):
            raise InputError(
                f"The grades of {side.table.path} are ambiguous: its numbers fit the labels better in "
                f"{order} order than as {', '.join(scale)}. Write the grades' names."
            )
    read = ", ".join(f"{start + place} is {name}" for place, name in enumerate(scale))
    return notes.info("numbered_grades", "In `{side}`, {read}.", side=side.name, read=read)


def probability_columns(side: Side, grades: Grades, scale: Sequence[str]) -> list[str]:
    """Each grade's column `p_<grade>`, or none if the side has no probabilities."""
    named = {name: comparable(end[1]) for name in side.table.frame if (end := _PROBABILITY.fullmatch(name))}
    found = {grades.places[key]: name for name, key in named.items() if key in grades.places}
    if found and (absent := [f"p_{name}" for place, name in enumerate(scale) if place not in found]):
        raise InputError(f"{side.table.path} has probabilities, but not {quoted(absent)}. Give all or none.")
    return [found[place] for place in sorted(found)]


def read_probabilities(side: Side, columns: Sequence[str], rows: np.ndarray) -> np.ndarray:
    """They may be percentages, and rounded to two digits."""
    table = side.table.with_frame(side.table.frame.iloc[rows])
    values = np.column_stack([table.numbers(name) for name in columns])
    sums = values.sum(1, keepdims=True)
    fits: Any = np.isclose(sums, [1, 100], rtol=0.0051 * len(columns)).any(1) & (values >= 0).all(1)
    if not fits.all():
        cause = (
            "and the other probabilities of its row do not add up to 1. Correct them, or remove the columns."
        )
        raise table.refusal(columns[0], ~fits, cause)
    return values / sums
