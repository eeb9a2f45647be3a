"""Turns a dataset with a row for each file into one with a row for each case."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd

from morf_jax.inputs.case_names import one_value
from morf_jax.inputs.twins import Twins, connected
from ordinal_jax.cache import digest
from ordinal_jax.data.classes import comparable
from ordinal_jax.data.dataset import Cases, Cohort, Dataset, Tiling, Views
from ordinal_jax.data.tables.numbers import is_missing
from ordinal_jax.data.tables.table import Table
from ordinal_jax.notes import info

_REMARKS_SHOWN = 2
_COMMON = 10
"""Once looks join too many cases, an image that so many have something like is no patient's own."""


def as_cases(
    files: Dataset,
    names: np.ndarray | None,
    order: np.ndarray,
    tiles: tuple[Dataset, Tiling] | None,
) -> Dataset:
    """`names` has each file's case, or is None if each file is one. `order` sorts the files by content.

    A case with a file that cannot be read is unreadable: that file may be the one that sets its grade.
    """
    codes, ids = (np.arange(len(files)), files.ids) if names is None else pd.factorize(names)
    codes, ids = np.asarray(codes), np.asarray(ids, str)
    own_files = _rows_by(codes[order], len(ids), order)
    first = np.array([own.min() for own in own_files])
    images, tiling = tiles or (files, None)
    members = own_files
    if tiling:
        of_file = _rows_by(tiling.whole, len(files), np.arange(len(images)))
        members = _ragged([np.concatenate(of_file[own]) for own in own_files])
    table, varying = _case_table(files.cohort.table, codes, ids, first)
    cases = Cases(images, members, tiling, varying)
    patients = np.asarray(files.cohort.patients)
    patients = patients if names is None else one_value("the data", names, patients, "patients")
    text = "{images:,} {noun} are graded as {count:,} " + ("case." if len(ids) == 1 else "cases.")
    note = info("cases", text, images=cases.sizes.sum(), noun="tiles" if tiling else "images", count=len(ids))
    return replace(
        files,
        ids=ids,
        groups=files.groups[first],
        labels=files.labels[first],
        take=lambda rows: images.take(cases.covers(rows)),
        digest=digest(images.digest, codes),
        readers=files.readers and files.readers[first],
        parts=None if files.parts is None else files.parts[first],
        remarks=np.array([_remark(files, own, names is not None) for own in own_files], object),
        unreadable=None if files.unreadable is None else np.bincount(codes, files.unreadable) > 0,
        cases=cases,
        cohort=Cohort(patients[first], table),
        views=Views(),
    ).noting(note)


def between_cases(twins: Twins, names: np.ndarray) -> Twins:
    """Only the look-alikes that join different cases.

    Among so many images a few resemble each other by chance, and those links can chain most cases into one
    group. Then two cases stay joined only if half the images of one look like the other's.
    """
    from scipy.sparse import csr_array  # slow to import

    codes, sets = pd.factorize(names)[0], pd.factorize(twins.sets)[0]
    count, most = codes.max() + 1, max(3, (codes.max() + 1) / 3)
    groups = connected(codes, count + sets, count + sets.max() + 1)[:count]
    if chained := bool(np.bincount(groups).max() > most):
        own = pd.Series(codes).groupby(sets).transform("nunique").to_numpy() < _COMMON
        held = csr_array((np.ones(own.sum()), (codes[own], sets[own])), (count, sets.max() + 1))
        shared = (held @ held.sign().T).tocoo()
        half = 2 * shared.data >= np.bincount(codes)[shared.row]
        groups = connected(shared.row[half], shared.col[half], count)
        groups = np.where(np.bincount(groups)[groups] > most, count + np.arange(count), groups)
    links = pd.Series(codes).groupby([sets, groups[codes]])
    alone = len(codes) + np.arange(len(codes))
    found = np.where(links.transform("nunique") > 1, links.ngroup(), alone)
    return twins._replace(sets=found, alike=twins.alike or chained)


def _rows_by(codes: np.ndarray, count: int, rows: np.ndarray) -> np.ndarray:
    ends = np.cumsum(np.bincount(codes, minlength=count))[:-1]
    return _ragged(np.split(rows[np.argsort(codes, kind="stable")], ends))


def _ragged(arrays: list[np.ndarray]) -> np.ndarray:
    return np.fromiter(arrays, object, len(arrays))


def _remark(files: Dataset, rows: np.ndarray, named: bool) -> str:
    assert files.remarks is not None
    rows = np.sort(rows[files.remarks[rows] != ""])
    if files.unreadable is not None and files.unreadable[rows].any():
        rows = rows[files.unreadable[rows]]
    said = [f"{files.ids[row]}: " * named + files.remarks[row] for row in rows[:_REMARKS_SHOWN]]
    return "; ".join(said + [f"and {len(rows) - len(said):,} more of its images"] * (len(rows) > len(said)))


def _case_table(
    table: Table | None, codes: np.ndarray, ids: np.ndarray, first: np.ndarray
) -> tuple[Table | None, dict[str, str]]:
    """A row for each case, with each column's first cell that is filled, and the columns that vary."""
    if table is None:
        return None, {}
    frame, varying = table.frame.iloc[first].copy(), {}
    for name, cells in table.frame.items():
        filled = np.flatnonzero(~np.asarray(is_missing(cells)))
        cases, places = np.unique(codes[filled], return_index=True)
        chosen = first.copy()
        chosen[cases] = filled[places]
        frame[name] = cells.iloc[chosen].array
        values = table.text(str(name)).map(functools.cache(comparable)).to_numpy()
        if (differs := values[filled] != values[chosen[codes[filled]]]).any():
            varying[str(name)] = str(ids[codes[filled][differs][0]])
    return table.with_frame(frame), varying
