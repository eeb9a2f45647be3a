"""All that a run's report may draw."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.evaluation.predictor import Predictor


@dataclass(frozen=True, kw_only=True)
class Findings:
    """A section of the report maps this to a `page.Section`, or to None if it has nothing to show.

    Attributes:
        counts: the rows of each class, by part and by task.
        tables: the fit's diagnostics, among others.
        fold_tables: under `fold=cv`, the diagnostics of all five fits, each table with a column `fold`.
        metrics: the content of `metrics.json`.
        part: the rows that `predictions` is of: "test", or else "validation", or else None.
    """

    title: str
    settings: Mapping[str, Any]
    dataset: Dataset
    counts: pd.DataFrame
    predictor: Predictor
    tables: Mapping[str, pd.DataFrame]
    fold_tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    notes: tuple[str, ...]
    metrics: dict[str, Any]
    part: str | None
    predictions: Predictions | None
