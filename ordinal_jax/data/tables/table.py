"""A table that knows where each of its cells came from."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ordinal_jax.data.tables.cells import number_text
from ordinal_jax.data.tables.numbers import (
    is_ambiguous,
    is_missing,
    is_numeric,
    parse_numbers,
    parse_plain_numbers,
)
from ordinal_jax.errors import InputError
from ordinal_jax.notes import Note, shortened

# The columns that hold a DataFrame's index where it has no name: one of whole numbers, and any other.
ROW_NUMBER = "(row number)"
INDEX = "(index)"


@dataclass(frozen=True)
class Table:
    """What `read_table` returns.

    Attributes:
        path: the file, for messages.
        frame: a column holds numbers if its source stores it so, and else text without surrounding spaces,
            "" where empty. `text` and `numbers` give either kind as the other. The index has the file's line
            numbers (a sheet's row numbers; in a DataFrame, rows from 0; in any other format, rows from 1).
        decimal: the decimal mark.
        doubtful_marks: the marks that may as well part thousands here, so that 1,234 cannot be read.
        empty_lines: the rows that have cells, all of them empty. They are not in `frame`.
        notes: what was passed over.
        index: the columns that were a DataFrame's index, and so are no features unless they are named.
        key: the column that names the rows, unless the user names another.
        orders: for the columns whose type puts their values in order, those values.
        categorical: the columns whose type says that their numbers are categories.
        value_labels: for the columns of SPSS, Stata and SAS that have them, the words for the codes.
    """

    path: Path
    frame: pd.DataFrame
    decimal: str = "."
    doubtful_marks: str = ","
    empty_lines: tuple[int, ...] = ()
    notes: tuple[Note, ...] = ()
    index: tuple[str, ...] = ()
    key: str | None = None
    orders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    categorical: tuple[str, ...] = ()
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def place(self, line: int) -> str:
        """Such as "line 7"."""
        return f"{self.frame.index.name} {line}"

    def find(self, name: str) -> str | None:
        """The column of this name or, failing that, the only one that differs from it in case."""
        if name in self.frame.columns:
            return name
        alike = [column for column in self.frame.columns if column.casefold() == name.strip().casefold()]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str, wanted_by: str) -> str:
        """As `find`, but refuses a table without the column, which `wanted_by` (a flag, say) needs."""
        if (found := self.find(name)) is not None:
            return found
        names = list(self.frame.columns)
        close = difflib.get_close_matches(name, names, n=1, cutoff=0.7)
        shown = ", ".join(names[:12]) + (", …" if len(names) > 12 else "")
        hint = " If those are no column names, give their line with `header_row`."
        raise InputError(
            f"{self.path} has no column {name!r}, which {wanted_by} needs. "
            + (f"Did you mean {close[0]!r}?" if close else f"Its columns are: {shown}.")
            + (hint if not close and self.frame.index.name == "line" else "")
        )

    def text(self, column: str) -> pd.Series:
        cells = self.frame[column]
        return number_text(cells, self.decimal) if is_numeric(cells) else cells

    def numbers(self, column: str, remedy: str = "Correct it, or empty the cell.") -> np.ndarray:
        """The column as float64, NaN where missing. Anything else is refused by line, with `remedy`."""
        plain = is_numeric(self.frame[column]) or (self.decimal == "." and "." not in self.doubtful_marks)
        if plain and (numbers := parse_plain_numbers(self.frame[column])) is not None:
            return numbers
        codes, distinct = pd.factorize(self.text(column))
        cells = pd.Series(distinct)
        numbers = parse_numbers(cells, self.decimal)
        wrong = ~np.isfinite(numbers) & ~is_missing(cells)
        if wrong.any():
            if np.isfinite(parse_numbers(cells[wrong][:1], "," if self.decimal == "." else "."))[0]:
                remedy = (
                    f"The table is read with the decimal mark {self.decimal!r}. Use one mark, or `decimal`."
                )
            raise self.refusal(column, wrong[codes], f"is not a number. {remedy}")
        for mark in self.doubtful_marks:
            if (doubtful := is_ambiguous(cells) & cells.str.contains(mark, regex=False).to_numpy()).any():
                cause = "has either decimals or thousands. Say which with `decimal=point` or `decimal=comma`."
                raise self.refusal(column, doubtful[codes], cause)
        return numbers[codes]

    def refusal(self, column: str, wrong: np.ndarray, cause: str) -> InputError:
        """An error that names the first of the column's `wrong` cells; `cause` goes on from its value."""
        first, count = int(wrong.argmax()), int(wrong.sum())
        more = f" (the first of {count:,} such cells)" if count > 1 else ""
        value = shortened(self.text(column).iloc[first], 80)
        place = self.place(self.frame.index[first])
        return InputError(f"{self.path}, {place}, column {column!r}: {value!r}{more} {cause}")

    def with_frame(self, frame: pd.DataFrame) -> "Table":
        return replace(self, frame=frame)
