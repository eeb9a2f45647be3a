"""Opens one side of a comparison: a run, its folder, a DataFrame or a table's file."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ordinal_jax.data.classes import encode_groups, quoted
from ordinal_jax.data.columns.disclosure import LEAST_PATIENTS
from ordinal_jax.data.patients import count_values, patient_column
from ordinal_jax.data.tables.frames import frame_table
from ordinal_jax.data.tables.options import TableFileOptions
from ordinal_jax.data.tables.reading import read_table
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError
from ordinal_jax.runs import run_folder
from ordinal_jax.runs.run import Run


@dataclass(frozen=True)
class Side:
    """A table of grades.

    Attributes:
        name: "first" or "second".
        run: the run whose test rows they are, if they came as one.
    """

    name: str
    table: Table
    run: Run[Any] | None = None

    @cached_property
    def ids(self) -> np.ndarray:
        column = self.table.find("id") or self.table.key or self.table.require("id", "a comparison")
        return self.table.text(column).to_numpy(object)

    @property
    def is_ours(self) -> bool:
        """Whether the table is one of our own of predictions, whose columns have the grades in order."""
        return {"group", "task", "label", "lower", "upper", "expected_class"} <= set(self.table.frame)

    @property
    def counts_rows(self) -> bool:
        """Whether it is a run on a table that had no ids, so that they are the rows' numbers."""
        columns = self.run.tables.get("columns") if self.run else None
        return columns is not None and "id" not in set(columns["role"]) and all(map(str.isdigit, self.ids))

    def listed(self, name: str) -> list[str]:
        """The ids in one of the run's other tables."""
        return self.run.tables[name]["id"].tolist() if self.run and name in self.run.tables else []

    def refuse_repeats(self) -> None:
        ids = pd.Series(self.ids)
        if len(repeated := ids[ids.duplicated() & (ids != "")].unique()):
            remedy = "Train with an `id` that names each row." if self.run else "Keep one row for each id."
            raise InputError(f"{self.table.path} has duplicate ids: {quoted(repeated.tolist())}. {remedy}")

    @cached_property
    def patient_column(self) -> str | None:
        return patient_column(self.table.frame) or self.table.find("group")

    def patients(self) -> np.ndarray:
        """A code for each row's patient."""
        own = np.arange(len(self.ids))
        if (column := self.patient_column) is None:
            return own
        distinct, filled = count_values(self.table, column)
        if not self.is_ours and distinct < min(LEAST_PATIENTS, filled):
            raise InputError(
                f"The column {column!r} of {self.table.path} would name the patients, and has only "
                f"{distinct} different values. If it is something else, such as a study's arm, rename it."
            )
        unnamed = np.char.add("(row) ", own.astype(str))
        return pd.factorize(encode_groups(self.table.text(column), unnamed)[0])[0]

    def weights(self) -> np.ndarray | None:
        if "sample_weight" not in self.table.frame:
            if self.run and self.run.metrics["test"].get("weighted"):
                raise InputError(
                    f"The scores of {self.table.path} are weighted, and its predictions have no column "
                    "sample_weight. Give predictions.csv itself, with that column added or, for unweighted "
                    "figures, as it is."
                )
            return None
        weights = self.table.numbers("sample_weight")
        if (wrong := ~(weights >= 0)).any():
            raise self.table.refusal("sample_weight", wrong, "is no weight. Give a number from 0 up.")
        return weights


def open_side(name: str, given: Any, options: TableFileOptions) -> Side:
    called = Path(f"`{name}`")
    if isinstance(given, str | os.PathLike):
        if not (called := Path(given).expanduser()).is_dir():
            return Side(name, read_table(called, options))
        if not (run_folder.read_config(called) and run_folder.is_finished(called)):
            raise InputError(f"{called} is no finished run. Give `{name}` a run's folder, or a table.")
        given = Run(name, None, called, lambda: None)
    run = given if isinstance(given, Run) else None
    if not isinstance(frame := run.predictions if run else given, pd.DataFrame):
        raise InputError(f"`{name}` takes a run, its folder, a DataFrame or a table's path.")
    if frame.empty:
        why = " Its run has no test rows, or left them unscored." if run else ""
        raise InputError(f"{called} has no predictions.{why}")
    return Side(name, replace(frame_table(frame, options), path=called), run)
