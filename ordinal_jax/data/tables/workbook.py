"""Excel workbooks. openpyxl parses them through defusedxml, so XML entities are never expanded."""

import collections
import contextlib
import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from ordinal_jax.data.tables.grid import FIRST_ROWS, Grid, Row, gather
from ordinal_jax.data.tables.limits import check_bytes
from ordinal_jax.data.tables.numbers import format_number
from ordinal_jax.data.tables.options import DECIMAL_MARKS, TableFileOptions
from ordinal_jax.errors import InputError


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
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # openpyxl raises errors of almost any type on a damaged file.
        raise InputError(
            f"{path} is damaged, locked by a password or no xlsx workbook. Save it again, as xlsx or CSV."
        ) from error


def _sheet(path: Path, book: Any, name: str | None) -> Any:
    """The sheet of this name or, with no name, the only visible one that holds a table."""
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if not sheets:
        raise InputError(
            f"{path} has no sheet that can be read. Save it as a plain Excel workbook, or as CSV."
        )
    for sheet in sheets.values():
        sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the rows short.
    if name is None:
        tables = [
            title for title, sheet in sheets.items() if sheet.sheet_state == "visible" and _is_table(sheet)
        ]
        name = next(iter(tables or sheets), None) if len(tables or sheets) == 1 else None
    if name not in sheets:
        raise InputError(f"{path} has the sheets {', '.join(map(repr, sheets))}. Choose one with `sheet`.")
    return sheets[name]


def _is_table(sheet: Any) -> bool:
    rows = sheet.iter_rows(max_row=FIRST_ROWS, values_only=True)
    return sum(len(row) - row.count(None) > 1 for row in rows) > 1


def _rows(sheet: Any, mark: str) -> Iterator[Row]:
    """A cell merged downwards, such as a patient's beside their visits, stands in each of its rows."""
    merged = _merged_cells(sheet)
    carried: dict[int, tuple[int, str]] = {}
    for line, cells in enumerate(sheet.iter_rows(), start=1):
        texts = [_text(cell, mark) for cell in cells]
        carried = {place: cell for place, cell in carried.items() if cell[0] >= line}
        carried |= {place: (last, texts[place]) for place, last in merged.get(line, ()) if place < len(texts)}
        for place, (_, text) in carried.items():
            texts += [""] * (place + 1 - len(texts))
            texts[place] = text
        yield line, texts if any(texts) else []


def _merged_cells(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """By first line, each merged cell's column from 0 and last line. A read-only sheet does not list them."""
    merged = collections.defaultdict(list)
    with sheet._get_source() as source:
        for reference in re.findall(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', source.read()):
            column, first, _, last = range_boundaries(reference.decode())
            merged[first].append((column - 1, last))
    return merged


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
