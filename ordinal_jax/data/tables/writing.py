"""Writes tables whose text stays text in a spreadsheet."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from ordinal_jax.errors import InputError
from ordinal_jax.files import replacing

ENDINGS = (".csv", ".tsv", ".xlsx", ".parquet")
_SHEET_ROWS = 2**20 - 1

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


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """In the format that the ending names, if it is one of `ENDINGS`, and else as CSV."""
    match path.suffix.lower():
        case ".xlsx":
            _write_workbook(path, frame)
        case ".parquet":
            with replacing(path) as partial:
                frame.to_parquet(partial, index=False)
        case ending:
            write_csv(path, frame, "\t" if ending == ".tsv" else ",")


def _write_workbook(path: Path, frame: pd.DataFrame) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    if len(frame) > _SHEET_ROWS:
        raise InputError(f"A sheet holds {_SHEET_ROWS:,} rows, so {path} cannot be written. Use .csv.")
    with replacing(path) as partial, pd.ExcelWriter(partial, engine="openpyxl") as writer:
        try:
            frame.to_excel(writer, index=False)
        except IllegalCharacterError:
            raise InputError(
                f"A sheet holds no control characters, so {path} cannot be written. Use .csv."
            ) from None
        for row in writer.book.active.iter_rows():
            for cell in row:
                if isinstance(cell.value, str):
                    cell.data_type = "s"  # or text such as =1+1 would be a formula


def write_csv(path: Path, frame: pd.DataFrame, separator: str = ",") -> None:
    escaped = frame.rename(columns=escape)
    returns = False
    for place, (_, column) in enumerate(frame.items()):
        if not pd.api.types.is_numeric_dtype(column):
            escaped.isetitem(place, column.astype(object).map(escape))
            returns |= column.astype(str).str.contains("\r", regex=False).any()
    with replacing(path) as partial:
        # Before Python 3.13, a carriage return in a cell is quoted only if lines end with one.
        escaped.to_csv(partial, sep=separator, index=False, lineterminator="\r\n" if returns else "\n")
