"""The records of a listing: what is known of a user's images or volumes before any is decoded."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ordinal_jax.data.readers import Readers
from ordinal_jax.data.tables.table import Table
from ordinal_jax.notes import Note

LeftOut = list[tuple[str, str]]
"""Ids, each with the reason for which it is no row."""


class Case(NamedTuple):
    """What is read for one row.

    Attributes:
        name: the first file, or "Volume 7", for messages.
        parts: files, folders of slices, arrays or images in memory. Each gives one channel or more.
        centre, coordinates: x, y and z as the manifest has them, and what they mean.
        series_uid, phase: choose among the slices in the first folder.
        segment: chooses among the mask's segments or values.
        written, place: the first file as a manifest has it, and on which line.
    """

    name: str
    parts: tuple[Any, ...]
    centre: tuple[float, ...] = ()
    coordinates: str = ""
    mask: Path | None = None
    series_uid: str = ""
    phase: str = ""
    segment: str = ""
    written: str = ""
    place: str = ""

    @property
    def has_arrays(self) -> bool:
        return any(map(is_array, self.parts))


def is_array(part: Any) -> bool:
    return part.suffix.lower() == ".npy" if isinstance(part, Path) else isinstance(part, np.ndarray)


@dataclass(frozen=True, kw_only=True)
class Listing:
    """The rows of the file or folder `name`.

    Attributes:
        files: where a scan may have several rows, each row's scan as the manifest writes it.
        patients: under the words for what names them, each row's patient, or "".
        related: likewise, ids that join rows but may not be a patient's, as case_id.
        masks: the rows of a list that seem to be masks. Those in a folder are in `left_out` already.
        root: the folder where the ids start, if a folder was listed.
        groups: those that were given beside images in memory.
        case_names: where several rows are graded together, each one's case.
    """

    name: str
    ids: np.ndarray
    cases: Sequence[Case]
    labels: np.ndarray
    classes: tuple[str, ...]
    files: np.ndarray | None = None
    patients: Mapping[str, np.ndarray] = field(default_factory=dict)
    related: Mapping[str, np.ndarray] = field(default_factory=dict)
    readers: Readers | None = None
    parts: np.ndarray | None = None
    table: Table | None = None
    notes: tuple[Note, ...] = ()
    left_out: LeftOut = field(default_factory=list)
    masks: frozenset[int] = frozenset()
    root: Path | None = None
    groups: np.ndarray | None = None
    case_names: np.ndarray | None = None


class Listed(NamedTuple):
    """What the rows of a manifest point to.

    Attributes:
        column: the one that names the files.
        files: each row's file as it is written there.
        keys: equal for two rows that list the same case.
    """

    column: str
    ids: np.ndarray
    files: np.ndarray
    cases: Sequence[Case]
    keys: Sequence[Hashable]


class Search(NamedTuple):
    """All that the listing knows of flat images, or of volumes.

    Attributes:
        noun, formats, otherwise: for messages; the last says how to read the other kind.
        is_file, is_object: whether a file, or something in memory other than an array, is of this kind.
        gather: maps a folder and such files in it to its cases. The slices of a series are one, their folder.
        split: maps a batch to its arrays, given the channels of a model if there is one.
        array: maps a name, an array and those channels to the array with its channels last, or refuses it.
        listed: finds the cases of a manifest, given whether every file must exist.
        ignored: the files of a folder that are neither read nor listed.
    """

    noun: str
    formats: str
    otherwise: str
    is_file: Callable[[Path], bool]
    is_object: Callable[[Any], bool]
    gather: Callable[[Path, list[Path]], list[Path]]
    split: Callable[[np.ndarray, int | None], list[np.ndarray]]
    array: Callable[[str, Any, int | None], np.ndarray]
    listed: Callable[[Table, bool], Listed]
    keep_masks: bool = False
    ignored: Callable[[Path], bool] | None = None

    def name(self, row: int) -> str:
        return f"{self.noun.capitalize()} {row}"

    def cases(self, items: Sequence[Any]) -> list[Case]:
        """A case for each path, array or object."""
        return [
            Case(str(item) if isinstance(item, Path) else self.name(row), (item,))
            for row, item in enumerate(items)
        ]
