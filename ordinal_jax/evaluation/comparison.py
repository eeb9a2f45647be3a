"""Sets graders of the same rows side by side. They share all resamples, so their differences are paired."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ordinal_jax.evaluation.bootstrap import Bootstrap, Estimate
from ordinal_jax.evaluation.metrics import mean_over_grades, weighted_kappa
from ordinal_jax.training.scores import row_scores


class Comparison:
    """A side is a model, a sweep's setting or a reader, under any name."""

    def __init__(self, groups: np.ndarray, weights: np.ndarray) -> None:
        self._bootstrap = Bootstrap(groups, weights)
        self._figures: dict[tuple[Hashable, str], np.ndarray] = {}

    @property
    def patients(self) -> int:
        return self._bootstrap.patients

    def add_means(self, side: Hashable, by_row: Mapping[str, Any]) -> None:
        """Figures that are means of a value for each row."""
        self._figures |= {(side, name): self._bootstrap.mean(values) for name, values in by_row.items()}

    def add_grades(
        self, side: Hashable, labels: np.ndarray, prediction: np.ndarray, probabilities: np.ndarray
    ) -> None:
        """All overall figures. Where the `probabilities` are NaN, so are `rps` and `log_loss`."""
        self.add_means(side, row_scores(labels, prediction, probabilities))
        for name, figure in (("amae", mean_over_grades), ("qwk", weighted_kappa)):
            self._figures[side, name] = figure(self._bootstrap, labels, prediction, probabilities.shape[1])

    def estimate(self, figure: str, side: Hashable, against: Hashable | None = None) -> Estimate:
        """A side's figure, or that less another's, with its confidence interval."""
        other = 0 if against is None else self._figures[against, figure]
        return Estimate.of(self._figures[side, figure] - other)
