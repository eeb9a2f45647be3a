"""The record that every reader returns and every method is fitted on."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

UNLABELLED = -1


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
        source: JSON that says what the inputs are and how they were read. It is stored with the model,
            so that new input is read alike or refused. For images it has `kind`, `shape` and `range`,
            the two stored values that mean black and white.
        digest: a hash of the inputs' content, whatever the files' paths.
        tasks: integers that index `task_names`.
        weights: the user's sample weights, on any scale.
        parts: the user's own split: "train", "validation", "calibration" or "test" for each row.
        scores: the finer score that each label was cut from, at `score_cuts`.
        remarks: for each row, what makes its prediction doubtful, or "".
        notes: sentences that the command prints and the report repeats.
        listings: tables that the run writes as `<name>.csv` and the report shows, such as `left_out`.
    """

    ids: np.ndarray
    groups: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]
    take: Callable[[np.ndarray], Any]
    source: Mapping[str, Any]
    digest: str
    tasks: np.ndarray | None = None
    task_names: tuple[str, ...] = ()
    weights: np.ndarray | None = None
    parts: np.ndarray | None = None
    scores: np.ndarray | None = None
    score_cuts: tuple[float, ...] = ()
    remarks: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    listings: Mapping[str, "pd.DataFrame"] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    def row_weights(self, rows: np.ndarray) -> np.ndarray:
        """The rows' sample weights, rescaled to a mean of 1."""
        if self.weights is None:
            return np.ones(len(rows))
        if not self.weights[rows].any():
            return np.zeros(len(rows))
        return self.weights[rows] / self.weights[rows].mean()

    def fingerprint(self) -> str:
        """A hash of all that training can depend on."""
        columns = (self.ids, self.groups, self.labels, self.tasks, self.weights, self.parts)
        return digest(self.digest, self.classes, self.task_names, *columns)


def digest(*values: Any) -> str:
    """A short hash of arrays, and of plain values whose `repr` is their content."""
    hashed = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            hashed.update(f"{value.dtype}{value.shape}".encode())
            hashed.update(np.ascontiguousarray(value).data)
        else:
            hashed.update(repr(value.tolist() if isinstance(value, np.ndarray) else value).encode())
    return hashed.hexdigest()[:32]
