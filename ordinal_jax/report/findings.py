"""All that a run's pages may draw, and what a method adds to them."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordinal_jax.data.columns.disclosure import LEAST_PATIENTS, as_patients, count_patients
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.evaluation import review
from ordinal_jax.evaluation.characteristics import Summary
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.evaluation.predictor import Predictor
from ordinal_jax.notes import Note
from ordinal_jax.report.page import Section

TRAINING_DATA = "training data"
"""In an external report, the name of the model's own training rows."""


@dataclass(frozen=True, kw_only=True)
class Findings:
    """A section of the report maps this to a `page.Section`, or to None if it has nothing to show.

    Attributes:
        method: what the model is, in words.
        method_report: where the method's `MethodReport` is, as "module:name".
        external: whether a stored model is scored on data from elsewhere.
        settings: the run's, without the values that may name a file or a rare level.
        summaries: what each part that has rows is like, as far as a public page may say.
        fitted_on: the predictor's own, unless that may name a file.
        tables: the fit's diagnostics, among others.
        fold_tables: under `fold=cv`, the diagnostics of all five fits, each table with a column `fold`.
        fit_notes: those of the `notes` that say how the fit went. Unless they warn, they stand at the end.
        metrics: the content of `metrics.json`.
        part: the rows that `predictions` is of: "test", or else "validation", or else None.
    """

    title: str
    method: str
    method_report: str | None = None
    external: bool = False
    settings: Mapping[str, Any]
    dataset: Dataset
    summaries: Mapping[str, Summary]
    fitted_on: str | None = None
    predictor: Predictor
    tables: Mapping[str, pd.DataFrame]
    fold_tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    notes: tuple[Note, ...]
    fit_notes: tuple[Note, ...] = ()
    metrics: dict[str, Any]
    part: str | None
    predictions: Predictions | None

    @property
    def figures(self) -> dict[str, Any]:
        """Those of `part`."""
        return self.metrics[self.part] if self.part else {}

    @property
    def history(self) -> pd.DataFrame:
        """A row for each epoch, of each fold. It is empty for a method without epochs."""
        return {**self.tables, **self.fold_tables}.get("history", pd.DataFrame())

    @property
    def cross_validated(self) -> bool:
        return self.settings.get("fold") == "cv"

    @property
    def refitted(self) -> bool:
        """Whether the stored model was fitted again, on all rows, after it was scored."""
        return any(note.kind == "refit" for note in self.notes)

    @property
    def scored_rows(self) -> str:
        """For a caption, such as "the test rows, weighted"."""
        return f"the {self.part} rows" + (", weighted" if self.dataset.weights is not None else "")

    @property
    def own(self) -> "MethodReport":
        return pkgutil.resolve_name(self.method_report) if self.method_report else MethodReport()

    @cached_property
    def scored_patients(self) -> np.ndarray:
        """A code for the patient of each row of `predictions`."""
        patients = as_patients(self.dataset.groups, self.dataset.source)
        return patients[self.predictions.rows if self.predictions else []]

    @cached_property
    def to_review(self) -> Predictions | None:
        """The test rows that the model never saw, with the most doubtful label first."""
        if not self.predictions or self.part != "test":
            return None
        seen = self.tables["seen_in_training"]["id"] if "seen_in_training" in self.tables else []
        unseen = ~pd.Index(self.dataset.ids[self.predictions.rows]).isin(seen)
        return review.ranked(self.predictions.where(unseen)) if unseen.any() else None

    @property
    def scores_too_few(self) -> bool:
        """Whether the scores would tell of single patients."""
        return 0 < len(np.unique(self.scored_patients)) < LEAST_PATIENTS

    def common(self, codes: np.ndarray | None, levels: Sequence[str]) -> list[str]:
        """The `levels` that enough scored patients have for a public page. Each row has one of `codes`."""
        if codes is None or not self.predictions:
            return []
        counts = count_patients(codes[self.predictions.rows], self.scored_patients, len(levels))
        return [level for level, count in zip(levels, counts, strict=True) if count >= LEAST_PATIENTS]


Sections = Sequence[Callable[[Findings], Section | None]]
"""Each gives None if it has nothing to show. The findings of an evaluation have none of the fit's tables."""


@dataclass(frozen=True, kw_only=True)
class MethodReport:
    """A method's own sections, by where they stand. Its module's `REPORT` names this, as "module:name".

    `report.html` is passed on, so only the sections of `cases` may show anything of a single patient.

    Attributes:
        first: before the scores, for the estimates that the method is fitted to find.
        effects: after the scores, for what the model has learned.
        fit: at the end, for how the fit went.
        cases: on the private page, `cases.html`.
        describe: the sentences that follow "We fitted ..." in the draft of a paper's methods.
    """

    first: Sections = ()
    effects: Sections = ()
    fit: Sections = ()
    cases: Sections = ()
    describe: Callable[[Findings], Iterable[str]] = lambda findings: ()
