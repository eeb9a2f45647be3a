"""Writes CSV files whose text stays text in a spreadsheet."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from ordinal_jax.files import replacing

# Apostrophes count too, so that text which already looks escaped comes back as it was.
_FORMULA = r"['\s]*[=+\-@\t\r]"
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


def escape(value: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula.

    >>> escape("=1+1"), escape("-1.5")
    ("'=1+1", '-1.5')
    """
    if isinstance(value, str) and re.match(_FORMULA, value, re.ASCII) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value


def unescape(cells: pd.Series) -> pd.Series:
    """Undoes `escape`."""
    if not cells.str.startswith("'").any():
        return cells
    return cells.mask(cells.str.match("'" + _FORMULA), cells.str[1:])


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    escaped = frame.rename(columns=escape)
    returns = False
    for place, (_, column) in enumerate(frame.items()):
        if not pd.api.types.is_numeric_dtype(column):
            escaped.isetitem(place, column.astype(object).map(escape))
            returns |= column.astype(str).str.contains("\r", regex=False).any()
    with replacing(path) as partial:
        # Before Python 3.13, a carriage return in a cell is quoted only if lines end with one.
        escaped.to_csv(partial, index=False, lineterminator="\r\n" if returns else "\n")
