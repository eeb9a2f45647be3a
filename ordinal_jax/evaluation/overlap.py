"""Remembers, as hashes, the rows that a model was fitted on, to recognise them in later data.

Anyone can test a guess against a hash, so these never leave the folder of the run.
"""

import hashlib
import re
from collections.abc import Iterable
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from ordinal_jax.data.classes import name_key
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import image_part
from ordinal_jax.data.patients import patient_column
from ordinal_jax.notes import Note, info, warning
from ordinal_jax.training.inference import rows_per_batch

_ROW = re.compile(r"(row|line|index|idx|unnamed|\(column)[\W_]*(id|no|nr|num|number|\d+)?\W*", re.IGNORECASE)
_DECOYS = 2000
_DECOY_COLUMNS = 30
_TIMES_CHANCE = 10


class Overlap(NamedTuple):
    """`reasons` has "same inputs", "same group" or "" for each row. `notes` says what could not be told."""

    reasons: np.ndarray
    notes: list[Note]


def remember(dataset: Dataset, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Sorted hashes of the rows' inputs and, where the data names them, of their patients."""
    patients = _patients(dataset)[rows]
    return {
        "inputs": np.unique(_input_hashes(dataset, rows)[0]),
        "groups": np.unique(_name_hashes(map(_key, patients[patients != ""]))),
    }


def merge(one: dict[str, np.ndarray], other: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """What `remember` would give for the rows of both."""
    return {name: np.union1d(one[name], other[name]) for name in one}


def recognise(seen: dict[str, np.ndarray], dataset: Dataset) -> Overlap:
    """A case has the same inputs if any of its images is known."""
    hashes, rows = _input_hashes(dataset, np.arange(len(dataset)))
    same_inputs = np.isin(np.arange(len(dataset)), rows[np.isin(hashes, seen["inputs"])])
    patients, notes = _patients(dataset), []
    # A stored hash may be of a name as it was spelt, and cannot be converted.
    spellings = (_name_hashes(patients), _name_hashes(map(_key, patients)))
    same_group = np.isin(spellings, seen["groups"]).any(axis=0) & (patients != "")
    if isinstance(source := dataset.source, TableSource):
        if same_group.any() and _counts_from_one(patients):
            counts = bool(source.group or patient_column([source.id or ""]))
            notes.append(_numbering_note(source.group or source.id or "the id", counts))
            same_group &= counts
        if (patients != "").any() and not len(seen["groups"]):
            text = "The model keeps no ids, so later visits of its patients cannot be recognised."
            notes.append(info("overlap_no_ids", text))
        equal, same_inputs = same_inputs, _beyond_chance(same_inputs, hashes, dataset, seen["inputs"])
        if (equal & ~same_inputs).any() and not (
            len(seen["groups"]) and (patients != "").all() and not notes
        ):
            text = (
                "Some rows have the same values as rows that the model knows, but with such columns "
                "strangers do too. Only the patients' ids could tell whether the data overlaps."
            )
            notes.append(info("overlap_undecided", text))
    return Overlap(np.select([same_inputs, same_group], ["same inputs", "same group"], ""), notes)


def _patients(dataset: Dataset) -> np.ndarray:
    """The names that hold in other data too, or "". A file's name and a row's number do not."""
    if dataset.cohort.patients is None:
        named = dataset.groups[dataset.groups != dataset.ids]
        return np.where(pd.Index(dataset.groups).isin(named), dataset.groups, "")
    source = dataset.source
    if isinstance(source, TableSource) and not source.group and _ROW.fullmatch(source.id or ""):
        return np.full(len(dataset), "")
    return dataset.cohort.patients


def _key(name: str) -> str:
    """A spreadsheet drops the zeros before a number."""
    return re.sub(r"^0+(?=\d+$)", "", name_key(name))


def _counts_from_one(patients: np.ndarray) -> bool:
    """Whether the names are 1, 2, 3 and so on, with a few gaps where rows were left out."""
    numbers = pd.to_numeric(pd.Series(patients[patients != ""]).drop_duplicates(), errors="coerce")
    return bool(numbers.notna().all() and numbers.min() <= 3 and numbers.max() <= 1.5 * len(numbers))


def _numbering_note(column: str, counts: bool) -> Note:
    start = "The values of {column!r} count up from the start, and the model knows the same numbers."
    if counts:
        end = "They were taken for the same patients, which is wrong if each file numbers its own."
        return info("numbered_patients", f"{start} {end}", column=column)
    end = "They were taken for row numbers. If they name patients, the figures are too good."
    return warning("numbered_rows", f"{start} {end}", column=column)


def _beyond_chance(equal: np.ndarray, hashes: np.ndarray, dataset: Dataset, known: np.ndarray) -> np.ndarray:
    """Those of a table's `equal` rows that strangers would not have given.

    Values that three patients here share tell nothing. The others count if the model knows far more of them
    than it knows of decoys. The more common rows there are, the more of the rare ones are equal by chance.
    """
    if not equal.any():
        return equal
    sharing = pd.Series(dataset.groups).groupby(hashes).transform("nunique").to_numpy()
    rare = np.flatnonzero(sharing < 3)
    rare = rare[np.unique(hashes[rare], return_index=True)[1]]
    by_chance = _TIMES_CHANCE * len(rare) * _decoy_share(dataset, rare, known) + np.sqrt(np.sum(sharing >= 3))
    return equal & (sharing < 3) & (equal[rare].sum() > by_chance)


def _decoy_share(dataset: Dataset, rows: np.ndarray, known: np.ndarray) -> float:
    """How often the model knows a row that is made of two, for the way of making it that gives most.

    A decoy has one column from its second row, or all up to some column, which keeps related ones together.
    """
    if len(rows) < 2:
        return 1.0
    random = np.random.default_rng(0)
    one, other = (
        np.column_stack([leaf.view(np.uint32) for leaf in jax.tree.leaves(dataset.take(picked))])
        for picked in random.choice(rows, (2, _DECOYS))
    )
    places, shares = np.arange(one.shape[1]), []
    for place in random.permutation(places)[:_DECOY_COLUMNS]:
        for mask in (places == place, places <= place):
            decoys = np.where(mask, other, one)
            if len(decoys := decoys[(decoys != one).any(axis=1) & (decoys != other).any(axis=1)]):
                found = _hashes(decoy.tobytes() for decoy in decoys)
                shares.append(np.mean(known[np.searchsorted(known[:-1], found)] == found))
    return max(shares, default=1.0)


def _input_hashes(dataset: Dataset, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hashes, and the row of each. A case has one for each image but the blank ones, which anyone has."""
    if (cases := dataset.cases) is None:  # an image is the same one, whatever its columns say
        inputs = _inputs(image_part(dataset), rows)
        return _hashes(b"".join(part.tobytes() for part in parts) for parts in inputs), rows
    images = (image for (image,) in _inputs(cases.images, cases.of(rows)))
    hashes = _hashes(image.tobytes() if (image != image[0, 0]).any() else b"" for image in images)
    telling = hashes != _hashes([b""])
    return hashes[telling], np.repeat(rows, cases.sizes[rows])[telling]


def _inputs(dataset: Dataset, rows: np.ndarray) -> Iterable[tuple[np.ndarray, ...]]:
    size = rows_per_batch(dataset)
    for start in range(0, len(rows), size):
        yield from zip(*jax.tree.leaves(dataset.take(rows[start : start + size])), strict=True)


def _name_hashes(names: Iterable[str]) -> np.ndarray:
    return _hashes(name.encode() for name in names)


def _hashes(contents: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.sha256(content).digest()[:8] for content in contents), "<u8")
