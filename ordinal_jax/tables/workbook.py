"""Excel workbooks. openpyxl parses them through defusedxml, so XML entities are never expanded."""

import contextlib
import datetime
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl

from ordinal_jax.errors import InputError
from ordinal_jax.tables.grid import FIRST_ROWS, Grid, Row, gather
from ordinal_jax.tables.limits import check_bytes
from ordinal_jax.tables.numbers import format_number
from ordinal_jax.tables.options import DECIMAL_MARKS, TableFileOptions


def read_workbook(path: Path, options: TableFileOptions) -> Grid:
    try:
        with zipfile.ZipFile(path) as archive:
            check_bytes(path, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(), path.open("rb") as file:
            # It warns of styles and validation rules that it would lose on saving.
            warnings.filterwarnings("ignore", module="openpyxl")
            with contextlib.closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                sheet = _sheet(path, book, options.sheet)
                rows = _rows(sheet, DECIMAL_MARKS[options.decimal or "point"])
                grid = gather(path, rows, options.header_row, ragged=True)
                if len(book.worksheets) > 1 and not options.sheet:
                    return grid._replace(
                        notes=(f"Of {path.name}, only the sheet {sheet.title!r} was read.", *grid.notes)
                    )
                return grid
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, locked by a password or no xlsx workbook. Save it again, as xlsx or CSV."
        ) from error


def _sheet(path: Path, book: Any, name: str | None) -> Any:
    """The sheet of this name or, with no name, the only visible one that holds a table."""
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the rows short.
    if name is None:
        tables = [
            title for title, sheet in sheets.items() if sheet.sheet_state == "visible" and _is_table(sheet)
        ]
        name = next(iter(tables or sheets), None) if len(tables or sheets) == 1 else None
    if name not in sheets:
        raise InputError(f"{path} has the sheets {', '.join(map(repr, sheets))}. Choose one with --sheet.")
    return sheets[name]


def _is_table(sheet: Any) -> bool:
    rows = sheet.iter_rows(max_row=FIRST_ROWS, values_only=True)
    return sum(len(row) - row.count(None) > 1 for row in rows) > 1


def _rows(sheet: Any, mark: str) -> Iterator[Row]:
    for line, cells in enumerate(sheet.iter_rows(), start=1):
        texts = [_text(cell, mark) for cell in cells]
        yield line, texts if any(texts) else []


def _text(cell: Any, mark: str) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float):
        return format_number(value).replace(".", mark)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # The id 7, shown as 007.
    return str(value)
