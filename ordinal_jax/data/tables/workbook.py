"""Excel workbooks. openpyxl parses them through defusedxml, so XML entities are never expanded."""

import contextlib
import datetime
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from ordinal_jax.data.tables.grid import FIRST_ROWS, Grid
from ordinal_jax.data.tables.limits import check_bytes
from ordinal_jax.data.tables.numbers import format_number
from ordinal_jax.data.tables.options import DECIMAL_MARKS, TableFileOptions
from ordinal_jax.data.tables.sheets import Merged, choose_sheet, gather_sheet
from ordinal_jax.errors import InputError

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
# A formula that gave empty text has the type "str".
_UNSAVED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*>\s*<f\b[^<]*(?:</f>)?\s*(?:<v\s*/>|<v></v>)?\s*</c>'
)


def read_workbook(path: Path, options: TableFileOptions) -> Grid:
    try:
        with zipfile.ZipFile(path) as archive:
            check_bytes(path, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(), path.open("rb") as file:
            # It warns of styles and validation rules that it would lose on saving.
            warnings.filterwarnings("ignore", module="openpyxl")
            with contextlib.closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                return _read_sheet(path, book, options)
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # openpyxl raises errors of almost any type on a damaged file.
        raise InputError(
            f"{path} is damaged, locked by a password or no xlsx workbook. Save it again, as xlsx or CSV."
        ) from error


def _read_sheet(path: Path, book: Any, options: TableFileOptions) -> Grid:
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the rows short.
    titles = [sheet.title for sheet in book.worksheets]
    sheet = book[choose_sheet(path, titles, options.sheet, lambda title: _is_table(book[title]))]
    merged, unsaved = _scan(sheet)
    mark = DECIMAL_MARKS[options.decimal or "point"]
    rows = ([_text(cell, mark) for cell in cells] for cells in sheet.iter_rows())
    chosen = sheet.title if len(titles) > 1 and not options.sheet else None
    grid = gather_sheet(path, rows, merged, options.header_row, chosen)
    if not unsaved:
        return grid
    note = (
        f"Warning: {len(unsaved):,} cells of {path.name}, the first {unsaved[0].decode()}, hold formulas "
        "with no saved value, and count as empty. Open the file in a spreadsheet program, and save it again."
    )
    return grid._replace(notes=(*grid.notes, note))


def _is_table(sheet: Any) -> bool:
    rows = sheet.iter_rows(max_row=FIRST_ROWS, values_only=True)
    return sheet.sheet_state == "visible" and sum(len(row) - row.count(None) > 1 for row in rows) > 1


def _scan(sheet: Any) -> tuple[list[Merged], list[bytes]]:
    """The merged cells, and the formulas that were never computed. A read-only sheet lists neither."""
    with sheet._get_source() as source:
        content = source.read()
    bounds = (range_boundaries(cells.decode()) for cells in _MERGED.findall(content))
    return [(column - 1, first, last) for column, first, _, last in bounds], _UNSAVED.findall(content)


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
