"""Writes CSV files whose text stays text in a spreadsheet."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from ordinal_jax.files import replacing

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def escape(value: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula.

    >>> escape("=1+1"), escape("-1.5")
    ("'=1+1", '-1.5')
    """
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    text = frame.select_dtypes(exclude=["number", "bool"])
    escaped = frame.assign(**{name: text[name].map(escape) for name in text}).rename(columns=escape)
    with replacing(path) as partial:
        escaped.to_csv(partial, index=False, lineterminator="\n")
