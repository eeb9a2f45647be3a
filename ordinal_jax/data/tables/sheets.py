"""What all kinds of workbook share: the choice of a sheet, and merged cells."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from ordinal_jax.data.tables.grid import Grid, Row, gather
from ordinal_jax.errors import InputError

Merged = tuple[int, int, int]
"""A merged cell's first column, from 0, and its first and last line."""


def choose_sheet(path: Path, titles: Sequence[str], name: str | None, is_table: Callable[[str], bool]) -> str:
    """The sheet of this name or, with no name, the only one that holds a table."""
    if not titles:
        raise InputError(
            f"{path} has no sheet that can be read. Save it as a plain Excel workbook, or as CSV."
        )
    if name is None and len(tables := list(filter(is_table, titles)) or titles) == 1:
        return tables[0]
    if name is None or name not in titles:
        raise InputError(f"{path} has the sheets {', '.join(map(repr, titles))}. Choose one with `sheet`.")
    return name


def gather_sheet(
    path: Path,
    rows: Iterable[list[str]],
    merged: Iterable[Merged],
    header_row: int | None,
    chosen: str | None,
) -> Grid:
    """`chosen` is the sheet's title if it was one of several, and the user did not name it."""
    grid = gather(path, _carried(rows, merged), header_row, ragged=True)
    notes = [f"Of {path.name}, only the sheet {chosen!r} was read."] if chosen else []
    return grid._replace(notes=(*notes, *grid.notes))


def _carried(rows: Iterable[list[str]], merged: Iterable[Merged]) -> Iterator[Row]:
    """A cell merged downwards, such as a patient's beside their visits, stands in each of its rows."""
    starts: dict[int, list[tuple[int, int]]] = {}
    for place, first, last in merged:
        starts.setdefault(first, []).append((place, last))
    carried: dict[int, tuple[int, str]] = {}
    for line, texts in enumerate(rows, start=1):
        carried = {place: cell for place, cell in carried.items() if cell[0] >= line}
        carried |= {place: (last, texts[place]) for place, last in starts.get(line, ()) if place < len(texts)}
        for place, (_, text) in carried.items():
            texts += [""] * (place + 1 - len(texts))
            texts[place] = text
        yield line, texts if any(texts) else []
