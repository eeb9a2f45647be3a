"""The record that every reader returns and every method is fitted on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np

from ordinal_jax.cache import digest
from ordinal_jax.data.readers import UNLABELLED, Readers
from ordinal_jax.notes import Note

if TYPE_CHECKING:
    import pandas as pd

    from ordinal_jax.data.tables.table import Table

__all__ = [
    "UNLABELLED",
    "Account",
    "Cases",
    "Cohort",
    "Dataset",
    "Original",
    "Overlay",
    "SomeSource",
    "Source",
    "Tiling",
    "Views",
]


@dataclass(frozen=True, kw_only=True)
class Source:
    """What the inputs are. A reader's own record adds its rules, in fields that JSON can hold."""

    def trained_on(self, dataset: "Dataset", rows: np.ndarray) -> Self:
        """The record, with what it must know of the training rows to tell when new ones are unlike them."""
        return self


class Original(NamedTuple):
    """An image at its own size.

    Attributes:
        pixels: bytes, `(height, width)` or `(height, width, 3)`.
        span: the height and the width, in those pixels, that the model's input covers about their centre.
    """

    pixels: np.ndarray
    span: tuple[float, float]


class Overlay(NamedTuple):
    """How a reader writes a heat map as a file that a viewer opens over the user's own scan.

    Attributes:
        ending: that of the files' names.
        encode: maps a row, and its heat from 0 to 1 on the grid of the model's input, to a file's content.
        is_ours: whether a file is such a heat map, and so may be replaced.
    """

    ending: str
    encode: Callable[[int, np.ndarray], bytes]
    is_ours: Callable[[Path], bool]


@dataclass(frozen=True)
class Views:
    """What can be shown of a row besides the model's input and the label.

    Attributes:
        original: maps a row to its image as it was before resizing.
        overlay: writes a row's heat map on the grid of its scan.
        scores: the finer score that each label was cut from, at `score_cuts`.
    """

    original: Callable[[int], Original] | None = None
    overlay: Overlay | None = None
    scores: np.ndarray | None = None
    score_cuts: tuple[float, ...] = ()


@dataclass(frozen=True)
class Cohort:
    """Who the rows are. No method learns from this.

    Attributes:
        patients: the user's own name for each row's patient, or "". None means the groups that are no ids.
        table: these rows, in this order, of the table or manifest that was read, with every column that
            `by` may name. A run takes its `subgroups` from there, and then lets it go.
        subgroups: for each column of `by`, each row's subgroup.
    """

    patients: np.ndarray | None = None
    table: "Table | None" = None
    subgroups: Mapping[str, "pd.Categorical"] = field(default_factory=dict)

    def __getitem__(self, rows: np.ndarray) -> "Cohort":
        return Cohort(
            None if self.patients is None else self.patients[rows],
            self.table and self.table.with_frame(self.table.frame.iloc[rows]),
            {name: levels[rows] for name, levels in self.subgroups.items()},
        )


@dataclass(frozen=True)
class Account:
    """What the reader found.

    Attributes:
        notes: findings that the command prints and the report repeats.
        listings: tables that the run writes as `<name>.csv`, such as `left_out`.
    """

    notes: tuple[Note, ...] = ()
    listings: Mapping[str, "pd.DataFrame"] = field(default_factory=dict)


class Tiling(NamedTuple):
    """Where tiles were cut from large images.

    Attributes:
        wholes: a row for each large image, which `take` gives as a small overview.
        whole: each tile's row there.
        boxes: each tile's left, top, right and bottom in that overview, in its pixels.
    """

    wholes: "Dataset"
    whole: np.ndarray
    boxes: np.ndarray


@dataclass(frozen=True)
class Cases:
    """The images of a dataset whose rows are cases.

    Attributes:
        images: a row for each image or tile. Only its ids, `take`, source and digest count.
        members: for each case, an array of its rows there, in an order that their content decides.
        varying: the manifest's columns that differ within a case, each with the first such case.
        drawn: how many of a case's images a training step should see, if the user said so.
        attention: once a model has pooled a case, the share of its attention that each of `members` got.
    """

    images: "Dataset"
    members: np.ndarray
    tiling: Tiling | None = None
    varying: Mapping[str, str] = field(default_factory=dict)
    drawn: int | None = None
    attention: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> "Cases":
        return replace(self, members=self.members[rows])

    @property
    def sizes(self) -> np.ndarray:
        return np.fromiter(map(len, self.members), int)

    def covers(self, rows: np.ndarray) -> np.ndarray:
        """One image of each of these cases."""
        return np.array([own[len(own) // 2] for own in self.members[rows]], int)

    def of(self, rows: np.ndarray) -> np.ndarray:
        """The images of these cases, one case after another."""
        return np.concatenate([np.zeros(0, int), *self.members[rows]])


SomeSource = TypeVar("SomeSource", bound=Source, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Rows, each with an id, a group and a label. The inputs stay wherever they are until `take`.

    Attributes:
        ids: text, one for each row.
        groups: text; rows of one group (a patient, or copies of an image) are never split.
        labels: integers that index `classes`, or `UNLABELLED`.
        classes: the user's names for the grades, lowest first.
        take: maps row indices to a pytree of numeric NumPy arrays, rows first. Images are one
            `(rows, height, width, channels)` integer array.
        source: what the inputs are and how they were read. It is stored with the model, so that new input
            is read alike or refused.
        digest: a hash of the inputs' content, whatever the files' paths.
        tasks: integers that index `task_names`.
        columns: beside images, the manifest's feature columns as `take` gives them.
        weights: the user's sample weights, on any scale.
        strata, clusters: text; each row's stratum in a survey, and its cluster for a random intercept.
        parts: the user's own split: "train", "validation", "calibration" or "test" for each row.
        readers: the grade that each of several readers gave.
        remarks: for each row, what makes its prediction doubtful, or "".
        unreadable: for `predict`, the rows whose input could not be read. `take` gives blanks for them,
            their remarks give the cause, and they get no grade.
        cases: where a row is a case of several images, those. `take` then gives one image of each, to be
            looked at. A model gets its inputs through its method's `shortcut`, or as a `Bag`.
    """

    ids: np.ndarray
    groups: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]
    take: Callable[[np.ndarray], Any]
    source: Source
    digest: str
    tasks: np.ndarray | None = None
    task_names: tuple[str, ...] = ()
    columns: np.ndarray | None = None
    weights: np.ndarray | None = None
    strata: np.ndarray | None = None
    clusters: np.ndarray | None = None
    parts: np.ndarray | None = None
    readers: Readers | None = None
    remarks: np.ndarray | None = None
    unreadable: np.ndarray | None = None
    cases: Cases | None = None
    cohort: Cohort = Cohort()
    views: Views = Views()
    account: Account = Account()

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.account.notes

    @property
    def listings(self) -> Mapping[str, "pd.DataFrame"]:
        return self.account.listings

    def noting(self, *notes: Note, **listings: "pd.DataFrame") -> Self:
        """With further notes, and with further rows in the listings of these names."""
        import pandas as pd

        longer = {
            name: pd.concat([self.listings.get(name), rows], ignore_index=True)
            for name, rows in listings.items()
        }
        return replace(self, account=Account((*self.notes, *notes), {**self.listings, **longer}))

    def source_as(self, kind: type[SomeSource]) -> SomeSource:
        """The source, for a method that learns from this kind of input only."""
        if not isinstance(self.source, kind):
            raise TypeError(
                f"This needs a dataset with a {kind.__name__}, not a {type(self.source).__name__}."
            )
        return self.source

    def row_weights(self, rows: np.ndarray) -> np.ndarray:
        """The rows' sample weights, rescaled to a mean of 1."""
        if self.weights is None:
            return np.ones(len(rows))
        if not self.weights[rows].any():
            return np.zeros(len(rows))
        return self.weights[rows] / self.weights[rows].mean()

    def fingerprint(self) -> str:
        """A hash of all that training can depend on."""
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        columns = (self.ids, self.groups, self.labels, self.tasks, self.weights, self.parts)
        learned = [self.readers.grades] if self.readers and self.readers.learned else []
        study = [column for column in (self.strata, self.clusters) if column is not None]
        return digest(self.digest, self.classes, self.task_names, *columns, *learned, *study)
