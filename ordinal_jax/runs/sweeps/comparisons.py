"""Pools each setting's test predictions over its runs, and compares settings row by row."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.stats

from ordinal_jax.cache import digest
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.tables.writing import unescape
from ordinal_jax.evaluation.bootstrap import Estimate
from ordinal_jax.evaluation.comparison import Comparison
from ordinal_jax.runs.sweeps.outcomes import Finished, Outcome

FIGURES = ("accuracy", "mae")
MOST_PAIRED = 40
"""With more settings than this, only the pairs that hold the first are listed."""


@dataclass(frozen=True, eq=False)
class Panel:
    """Settings that were tested on the same rows, in the order of their ranks.

    Attributes:
        pooled: for each setting, a frame indexed by the dataset's rows, of means over the runs that tested
            a row: `accuracy`, `mae`, `p_true`, `expected_class` and the method's own columns.
    """

    pooled: dict[Outcome, pd.DataFrame]

    @property
    def leader(self) -> Outcome:
        return next(iter(self.pooled))

    @property
    def rows(self) -> np.ndarray:
        return self.pooled[self.leader].index.to_numpy()

    @cached_property
    def group_count(self) -> int:
        return len(np.unique(self.leader.dataset.groups[self.rows]))

    @cached_property
    def _comparison(self) -> Comparison:
        dataset = self.leader.dataset
        comparison = Comparison(dataset.groups[self.rows], dataset.row_weights(self.rows))
        for outcome, frame in self.pooled.items():
            comparison.add_means(outcome, {figure: frame[figure].to_numpy() for figure in FIGURES})
        return comparison

    def estimate(self, figure: str, outcome: Outcome, against: Outcome | None = None) -> Estimate:
        """A setting's figure, or that less another's, with its confidence interval."""
        return self._comparison.estimate(figure, outcome, against)

    def wilcoxon(self, one: Outcome, other: Outcome) -> float:
        return wilcoxon_p(self.pooled[one]["p_true"].to_numpy(), self.pooled[other]["p_true"].to_numpy())


def wilcoxon_p(one: np.ndarray, other: np.ndarray) -> float:
    """The two-sided p-value of the signed-rank test on paired values; 1 if they are all equal."""
    differences = (one - other)[one != other]
    return float(scipy.stats.wilcoxon(differences).pvalue) if len(differences) else 1.0


def make_panels(outcomes: Sequence[Outcome]) -> list[Panel]:
    """A setting with an unfinished run is in no panel."""
    panels: dict[str, dict[Outcome, pd.DataFrame]] = {}
    for outcome in outcomes:
        if outcome.complete and len(outcome.values("test", "n")):
            frames = [_by_row(run, outcome.dataset) for run in outcome.runs if "test" in run.metrics]
            pooled = pd.concat(frames).groupby(level=0).mean()
            rows = pooled.index.to_numpy()
            panels.setdefault(digest(outcome.question, rows, outcome.dataset.groups[rows]), {})[outcome] = (
                pooled
            )
    return [Panel(pooled) for pooled in panels.values()]


def _by_row(run: Finished, dataset: Dataset) -> pd.DataFrame:
    """Predictions are in the dataset's order, and so are matched by position."""
    rows = np.flatnonzero(pd.read_csv(run.folder / "split.csv", usecols=["part"])["part"] == "test")
    text = dict.fromkeys(("id", "group", "task", "label", "prediction", "lower", "upper", "warning"), str)
    frame = pd.read_csv(run.folder / "predictions.csv", dtype=text, na_filter=False)
    labels, predicted = (
        dataset.labels[rows],
        pd.Index(dataset.classes).get_indexer(unescape(frame["prediction"])),
    )
    probabilities = frame[[f"p_{name}" for name in dataset.classes]].to_numpy()
    columns = {
        "accuracy": predicted == labels,
        "mae": np.abs(predicted - labels),
        "p_true": probabilities[np.arange(len(rows)), labels],
        "expected_class": probabilities @ np.arange(len(dataset.classes)),
        **{
            name: frame[name].to_numpy()
            for name in frame.select_dtypes("number")
            if name in run.metrics["test"]
        },
    }
    return pd.DataFrame(columns, index=rows, dtype=float)


def pairs(panels: Sequence[Panel]) -> pd.DataFrame:
    """`comparisons.csv`: each pair of settings, both ways round."""
    rows = []
    for panel in panels:
        for pair in itertools.combinations(panel.pooled, 2):
            if len(panel.pooled) > MOST_PAIRED and panel.leader not in pair:
                break
            p = panel.wilcoxon(*pair)
            for one, other in (pair, pair[::-1]):
                estimates = (end for figure in FIGURES for end in panel.estimate(figure, one, other))
                rows.append([one.label, other.label, len(panel.rows), panel.group_count, *estimates, p])
    figures = [f"{figure}_{end}" for figure in FIGURES for end in ("difference", "low", "high")]
    return pd.DataFrame(rows, columns=["setting", "against", "n_rows", "n_groups", *figures, "wilcoxon_p"])
