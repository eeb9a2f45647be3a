"""What is known of a published table before the user says anything."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ordinal_jax.data.columns.options import ColumnOptions, TableOptions
from ordinal_jax.data.columns.source import Rule
from ordinal_jax.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Codebook:
    """Defaults for the columns of one table; a user's flags add to them.

    Attributes:
        rules: missing codes and recodings.
        categorical: the columns whose numbers are categories.
        usual: the features where there is no `features`; None means every column.
        leaks: the columns that define or betray the label, which are features only if `features` names them.
        age: the column that task names call "age".
        left_out: for each row, why it is no sample, or "".
        keeps_codes: whether a file's value labels are passed over, since the rules speak of codes.
        notes: sentences for the report.
    """

    rules: Mapping[str, Rule] = field(default_factory=dict)
    categorical: Collection[str] = ()
    usual: Collection[str] | None = None
    leaks: Collection[str] = ()
    age: str | None = None
    left_out: np.ndarray | None = None
    keeps_codes: bool = True
    notes: tuple[str, ...] = ()


def data_path(options: ColumnOptions, what: str) -> Path:
    if not options.data:
        raise InputError(f"This dataset needs `data`: {what}.")
    return Path(options.data).expanduser()


def survey_options(
    options: ColumnOptions, *, label: str, classes: Sequence[str], id: str | None, age: str, edges: str
) -> TableOptions:
    """The user's options with the survey's label and, unless they name their own tasks, its age groups."""
    given = {entry.name: getattr(options, entry.name) for entry in dataclasses.fields(ColumnOptions)}
    if not options.task:
        given |= {"task": (age,), "task_bins": options.task_bins or (edges,)}
    return TableOptions(**given, label=label, classes=tuple(classes), id=id)
