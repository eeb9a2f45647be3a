"""The levels of a categorical column: which spellings are one level, and in which order levels stand."""

import collections
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ordinal_jax.data.classes import comparable, fold_text, quoted
from ordinal_jax.data.columns.concerns import Concern
from ordinal_jax.data.tables.numbers import format_number, is_missing

ABSENT = -1
UNKNOWN = -2


def _spelling(text: str) -> str:
    """Exports write the code 2 as 2.0, 2,0 or 2e+00. Other zeros stay: the diagnosis 250.10 is not 250.1."""
    if "e" in text.lower() and isinstance(number := comparable(text), float):
        return format_number(number)
    if re.fullmatch(r"-?[0-9]+[.,][0-9]+", text):
        return re.sub(r"\.00?$", "", text.replace(",", "."))
    return text


def _order(level: str) -> tuple:
    key = comparable(level)
    return isinstance(key, str), key, level


def find_levels(cells: pd.Series, *, keep_case: bool) -> tuple[list[str], list[Concern]]:
    """The levels, each in its commonest spelling, and warnings about spellings."""
    counts = cells.value_counts(sort=False)
    counts = counts[~is_missing(counts.index.to_series())]
    spellings: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for text, count in counts.items():
        spelling = _spelling(text)
        spellings[spelling if keep_case else fold_text(spelling)][spelling] += count
    ranked = [[spelling for spelling, _ in counter.most_common()] for counter in spellings.values()]
    levels = sorted((first for first, *_ in ranked), key=_order)
    merged = [text for _, *rest in ranked for text in rest]
    return levels, list(_spelling_concerns(str(cells.name), levels, merged))


def _spelling_concerns(name: str, levels: list[str], merged: list[str]) -> Iterator[Concern]:
    if merged:
        text = (
            f"has {quoted(merged, 3)}, which joined a category that differs only in case or spacing. "
            "Name the column in `categorical` to keep them apart."
        )
        yield Concern("merged", name, text)
    plain = {fold_text(level): level for level in levels}
    for key, level in plain.items():
        if key[-1:] in tuple(".,;:!?*") and (twin := plain.get(key[:-1].strip())):
            text = (
                f"has both {twin!r} and {level!r}. If they are one category, mend the cells or `recode` them."
            )
            yield Concern("alike", name, text)


def encode_levels(cells: pd.Series, levels: Sequence[str]) -> np.ndarray:
    """Each cell's place in `levels`, `ABSENT` or `UNKNOWN`. Case counts only where it tells levels apart."""
    exact = {level: code for code, level in enumerate(levels)}
    folded: dict[str, int] = {}
    for code, key in enumerate(map(fold_text, levels)):
        folded[key] = UNKNOWN if key in folded else code
    rows, distinct = pd.factorize(cells)
    codes = [exact.get(text, folded.get(fold_text(text), UNKNOWN)) for text in map(_spelling, distinct)]
    return np.where(is_missing(pd.Series(distinct)), ABSENT, np.array(codes, int))[rows]
