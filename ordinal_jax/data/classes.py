"""Turns a user's words for grades, patients and the parts of a split into the project's own."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ordinal_jax.data.readers import UNLABELLED
from ordinal_jax.data.tables.cells import number_text
from ordinal_jax.data.tables.numbers import MISSING_WORDS, format_number, is_numeric
from ordinal_jax.errors import InputError
from ordinal_jax.notes import Note, info, shortened, warning

MAX_CLASSES = 100

# An exponent needs its sign, as programs write it. Without one, 12E3 is more likely a name.
_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)(e[+-][0-9]{1,2})?")
_CODE = re.compile(r"[789]|([5-9])\1+|9+[5-8]0?|9+0|-[1-9]|-([789])\2+|-9+[78]")
_PARTS = {
    "train": ("train", "training", "trn", "tr"),
    "validation": ("validation", "validate", "valid", "val", "dev"),
    "calibration": ("calibration", "calibrate", "calib", "cal"),
    "test": ("test", "testing", "tst", "te"),
}


def fold_text(text: str) -> str:
    """What is left of a name when case, spacing and the way of writing accents are set aside."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-").split())


def comparable(text: str) -> str | float:
    """Equal for two ways of writing one value.

    >>> comparable(" Very  LOW"), comparable("1,0") == comparable("1")
    ('very low', True)
    """
    folded = fold_text(text)
    return float(folded.replace(",", ".")) if _NUMBER.fullmatch(folded) else folded


def encode_labels(
    values: Iterable[str], classes: Sequence[str], where: str
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each value's place among `classes`, and the classes. `where` names the values' source in messages.

    With no classes given, numbers are put in order. Text, which has no order, is refused, and so is a number
    like 99 that lies apart from the others.
    An empty value is `UNLABELLED`, and so is one like "NA" unless it is a class.

    >>> labels, classes = encode_labels(["Mild ", "None", ""], ["None", "mild"], "the column")
    >>> labels.tolist(), classes
    ([1, 0, -1], ('None', 'mild'))
    """
    codes, distinct = _distinct(values)
    keys = [comparable(value) for value in distinct]
    classes = tuple(name.strip() for name in classes) or _ordered_numbers(distinct, keys, where)
    check_classes(classes)
    places = dict.fromkeys(MISSING_WORDS, UNLABELLED) | {
        comparable(name): c for c, name in enumerate(classes)
    }
    if outside := [value for value, key in zip(distinct, keys, strict=True) if key not in places]:
        raise InputError(
            f"{where} has {quoted(outside)}{_first_line(values, outside[0])}, outside the classes "
            f"{', '.join(classes)}. Correct the label, train with it in `classes` or, if it means no answer, "
            "with it in `missing`."
        )
    return np.array([places[key] for key in keys], int)[codes], classes


def check_classes(classes: Sequence[str]) -> None:
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"`classes` must name 2 to {MAX_CLASSES} grades, not {len(classes)}.")
    if "" in classes or len(set(map(comparable, classes))) < len(classes):
        raise InputError(
            f"`classes={','.join(classes)}` has an empty or repeated name. Name each grade once."
        )


def _ordered_numbers(distinct: list[str], keys: list[str | float], where: str) -> tuple[str, ...]:
    words = {key: value for value, key in zip(distinct, keys, strict=True) if isinstance(key, str)}
    if text := [value for key, value in words.items() if key not in MISSING_WORDS]:
        raise InputError(
            f"{where} has text, whose order is not known: {quoted(text)}. "
            "List the grades from lowest to highest, as in `classes=low,mid,high`."
        )
    numbers = sorted({key for key in keys if isinstance(key, float)})
    if len(numbers) < 2:
        raise InputError(f"{where} has fewer than two different grades, so there is nothing to learn.")
    if len(numbers) > MAX_CLASSES:
        raise InputError(
            f"{where} has {len(numbers):,} different numbers, and the limit is {MAX_CLASSES} grades. "
            "Cut them into grades; for a table, `label_bins` does that."
        )
    if stray := stray_grades(np.array(numbers)):
        codes = ",".join(map(format_number, stray))
        raise InputError(
            f"{where} has {codes} apart from its other grades, like a code for no answer. To leave those "
            f"rows out, add `missing={codes}` or empty the cells. If it is a grade, list all in `classes`."
        )
    return tuple(map(format_number, numbers))


def stray_grades(distinct: np.ndarray) -> list[float]:
    """Of rising numbers, those that are unlikely to belong to the scale.

    >>> stray_grades(np.array([-1, 0, 1, 2, 99])), stray_grades(np.array([0, 25, 50, 100]))
    ([-1.0, 99.0], [])
    """
    stray = set(outlying_codes(distinct))
    rest = distinct[~np.isin(distinct, list(stray))]
    if len(rest) > 3 and rest[-1] - rest[-2] > 2 * (rest[-2] - rest[0]):
        stray.add(float(rest[-1]))  # such as 33, typed for 3
    if len(rest) > 3 and rest[0] == -1 and rest[1] >= 0 and rest[-1] > 1:
        stray.add(-1.0)
    return sorted(stray)


def outlying_codes(numbers: np.ndarray) -> list[float]:
    """Values like 99 or -9 that a wide gap parts from two or more ordinary ones."""
    distinct = np.unique(numbers).astype(float)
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


def encode_parts(values: Iterable[str], where: str) -> np.ndarray:
    """A user's own split as "train", "validation", "calibration" and "test".

    >>> encode_parts(["Train", "val", "test "], "the column").tolist()
    ['train', 'validation', 'test']
    """
    codes, distinct = _distinct(values)
    parts = {word: part for part, words in _PARTS.items() for word in words}
    if unknown := [value for value in distinct if fold_text(value) not in parts]:
        raise InputError(
            f"{where} has {quoted(unknown)}{_first_line(values, unknown[0])}. "
            "Mark every row as train, validation, calibration or test."
        )
    named = [parts[fold_text(value)] for value in distinct]
    if "train" not in named:
        raise InputError(f"{where} marks no row as train. Mark the rows to learn from.")
    return np.array(named)[codes]


def name_key(name: str) -> str:
    """Equal for two spellings of one patient."""
    return fold_text(name).removesuffix(".0")


def encode_groups(values: Iterable[str], ids: np.ndarray) -> tuple[np.ndarray, tuple[Note, ...]]:
    """Each row's group, or its id where it names none, and a note if spellings were merged.

    Two spellings of one patient would otherwise land on both sides of a split.

    >>> encode_groups(["P1", "p1", "NA", "7", "7.0", "007"], np.array(list("abcdef")))[0].tolist()
    ['P1', 'P1', 'c', '7', '7', '007']
    """
    codes, distinct = _distinct(values)
    first = dict.fromkeys(MISSING_WORDS, "")
    names = [first.setdefault(name_key(value), value) for value in distinct]
    groups = np.array(names)[codes]
    notes: tuple[Note, ...] = ()
    if merged := [value for value, name in zip(distinct, names, strict=True) if name not in (value, "")]:
        template = "{count:,} groups joined one that differs only in case, spacing or a last .0."
        notes = (info("group_spellings", template, count=len(merged), examples=map(repr, merged)),)
    plain = set(names)
    if padded := [name for name in names if name.isdigit() and name != (name.lstrip("0") or "0") in plain]:
        template = (
            "{count:,} ids and the same without their first zeros count as different patients. If a "
            "spreadsheet dropped those zeros, mend the cells."
        )
        notes += (warning("padded_ids", template, count=len(padded), examples=map(repr, padded)),)
    return np.where(groups == "", ids, groups), notes


def quoted(values: Sequence[str], most: int = 8) -> str:
    """The first few values, for a message."""
    shown = ", ".join(repr(shortened(value, 60)) for value in values[:most])
    return shown + (f" and {len(values) - most:,} more" if len(values) > most else "")


def _distinct(values: Iterable[str]) -> tuple[np.ndarray, list[str]]:
    if isinstance(values, pd.Series) and is_numeric(values):
        values = number_text(values, ".")
    codes, distinct = pd.factorize(
        values if isinstance(values, pd.Series) else np.array(list(values), object)
    )
    return codes, [str(value) for value in distinct]


def _first_line(values: Iterable[str], value: str) -> str:
    if isinstance(values, pd.Series) and values.index.name in ("line", "row"):
        codes, distinct = _distinct(values)
        return f" (first on {values.index.name} {values.index[np.argmax(codes == distinct.index(value))]})"
    return ""
