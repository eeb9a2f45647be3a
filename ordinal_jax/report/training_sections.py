"""How training went, and how the trees differ."""

import numpy as np
import pandas as pd

from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.report import plots
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.page import Plot, Section

_NAMED_LINES = 8


def training(findings: Findings) -> Section | None:
    if (history := findings.tables.get("history")) is None:
        return None
    panels = [
        ({"loss": "training loss", "meta_loss": "meta loss"}, "The mean loss of each epoch's steps."),
        ({"validation_accuracy": "accuracy", "validation_mae": "MAE"}, "On the validation rows."),
        (
            {"validation_rps": "RPS"},
            "The ranked probability score on the validation rows; the best epoch has the least.",
        ),
    ]
    return Section(
        "Training", [_curves(history, *panel) for panel in panels if panel[0].keys() & set(history)]
    )


def trees(findings: Findings) -> Section | None:
    items = []
    history = findings.tables.get("history", pd.DataFrame())
    if count := sum(name.startswith("weight_") for name in history):
        caption = "Each tree's mean weight. Where all reach 1, the meta step no longer changes training."
        items.append(_curves(history, {f"weight_{t}": f"tree {t}" for t in range(count)}, caption, width=5))
    if findings.predictions and findings.predictions.answer.votes is not None:
        items.append(_variance(findings.predictions))
    return Section("Trees", items) if items else None


def _curves(history: pd.DataFrame, names: dict[str, str], caption: str, width: float = 3.4) -> Plot:
    figure, axes = plots.start(width)
    for column in filter(history.__contains__, names):
        axes.plot(
            history["epoch"], history[column], marker="." if len(history) < 40 else "", label=names[column]
        )
    if len(names) <= _NAMED_LINES:
        axes.legend()
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.ticklabel_format(useOffset=False)
    axes.set_xlabel("epoch")
    return plots.finish(figure, caption)


def _variance(predictions: Predictions) -> Plot:
    variance, classes = predictions.answer.votes.var(1), predictions.dataset.classes
    present = np.unique(predictions.labels)
    figure, axes = plots.start(5)
    axes.boxplot(
        [variance[predictions.labels == c] for c in present],
        showfliers=False,
        tick_labels=[classes[c] for c in present],
    )
    axes.set(xlabel="true class", ylabel="tree variance")
    return plots.finish(figure, "The variance of the trees' expected classes, without outliers.")
