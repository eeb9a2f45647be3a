"""All that a run's report may draw."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from launch.stored import Predictor
from ordinal_jax.dataset import Dataset
from ordinal_jax.predictions import Predictions


@dataclass(frozen=True, kw_only=True)
class Findings:
    """A section of the report maps this to a `page.Section`, or to None if it has nothing to show.

    Attributes:
        counts: the rows of each class, by part and by task.
        tables: the fit's diagnostics, among others.
        metrics: the content of `metrics.json`.
        part: the rows that `predictions` is of: "test", or else "validation", or else None.
    """

    title: str
    settings: Mapping[str, Any]
    dataset: Dataset
    counts: pd.DataFrame
    predictor: Predictor
    tables: Mapping[str, pd.DataFrame]
    notes: tuple[str, ...]
    metrics: dict[str, Any]
    part: str | None
    predictions: Predictions | None
