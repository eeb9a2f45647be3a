"""Joins a folder of NHANES's XPT files, of one cycle or several, into a row for each participant."""

import collections
from pathlib import Path

import pandas as pd

from ordinal_jax.data.tables.limits import check_shape
from ordinal_jax.data.tables.options import DECIMAL_MARKS, TableFileOptions
from ordinal_jax.data.tables.reading import read_table
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError

_KEY = "SEQN"


def read_folder(folder: Path, options: TableFileOptions) -> Table:
    paths = [path for path in folder.rglob("*.[xX][pP][tT]") if not path.name.startswith(".")]
    pieces: dict[str, list[pd.Series]] = collections.defaultdict(list)
    notes = []
    for path in sorted(paths, key=lambda path: (path.name.upper(), path)):
        table = read_table(path, options)
        if _KEY not in table.frame or table.frame[_KEY].duplicated().any() or (table.frame[_KEY] == "").any():
            notes.append(f"{path.name} was passed over: it does not have one row for each {_KEY}.")
            continue
        for name, cells in table.frame.set_axis(table.numbers(_KEY).astype(int)).items():
            pieces[name].append(cells[cells != ""])
    if not pieces:
        raise InputError(
            f"{folder} holds no XPT file with a row for each {_KEY}. Put DEMO and BPX files there."
        )
    people = pd.concat(pieces[_KEY]).index.unique().sort_values().rename(_KEY)
    check_shape(folder, len(people), len(pieces))
    columns = {}
    for name, parts in pieces.items():
        cells = pd.concat(parts)
        columns[name] = cells[~cells.index.duplicated()].reindex(people, fill_value="")
        if (columns[name].reindex(cells.index) != cells).any():
            notes.append(f"Warning: the files disagree on {name}; the first by name counts.")
    return Table(
        folder, pd.DataFrame(columns), DECIMAL_MARKS[options.decimal or "point"], "", notes=tuple(notes)
    )
