"""How right the predictions are, and how well they know it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ordinal_jax.evaluation.metrics import roc_curve
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.report import plots
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.names import END_GRADES, LEGEND, NAMES
from ordinal_jax.report.page import PageTable, Plot, Section
from ordinal_jax.uncertainty.decisions import DecisionRule

_RELIABILITY_BINS = 10


def figures_table(first: str, figures: dict[str, dict[str, Any]], caption: str, *names: str) -> PageTable:
    """A row for each key of `figures`, and a column for each of `names` that any row has."""
    columns = {
        NAMES[name]: pd.to_numeric([row.get(name) for row in figures.values()])
        for name in names
        if any(name in row for row in figures.values())
    }
    return PageTable(pd.DataFrame({first: list(figures), **columns}), caption)


def scores(findings: Findings) -> Section | None:
    if not findings.predictions or not findings.part:
        return None
    figures = findings.metrics[findings.part]
    parts = {name.replace("_3_2", ", end grades only"): row for name, row in findings.metrics.items()}
    explained = [LEGEND]
    if "validation" in parts:
        explained.append("The validation rows may have chosen the model, and then their figures flatter it.")
    if any("strict_accuracy" in row for row in parts.values()):
        explained.append(END_GRADES)
    items: list[str | PageTable | Plot] = [
        figures_table(
            "part", parts, "", "n", "accuracy", "strict_accuracy", "mae", "amae", "qwk", "rps", "log_loss"
        ),
        " ".join(explained),
        _confusion(findings.predictions, findings.part),
        figures_table(
            "class",
            figures["per_class"],
            f"Each class, on the {findings.part} rows",
            "n",
            "precision",
            "recall",
            "f1",
            "tree_variance",
        ),
    ]
    if len(figures["per_task"]) > 1:
        items.append(
            figures_table(
                "task",
                figures["per_task"],
                f"Each task, on the {findings.part} rows",
                "n",
                "accuracy",
                "mae",
                "qwk",
                "coverage",
            )
        )
    return Section("Scores", items)


def _confusion(predictions: Predictions, part: str) -> Plot:
    counts, classes = predictions.confusion(), predictions.dataset.classes
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1e-12)
    side = min(2.2 + 0.35 * len(classes), 8)
    figure, axes = plots.start(side + 0.4, side)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts if len(classes) <= 16 else []):  # type: ignore[misc]
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column + 0.5, row + 0.5, f"{count:,.0f}", ha="center", va="center", color=colour)
    ticks = np.arange(len(classes)) + 0.5
    axes.set_xticks(ticks, classes, rotation=30, ha="right", rotation_mode="anchor")
    axes.set_yticks(ticks, classes)
    axes.set(xlabel="predicted", ylabel="true", ylim=(len(classes), 0))
    weighted = "" if predictions.dataset.weights is None else ", weighted"
    return plots.finish(figure, f"The {part} rows{weighted}, shaded by their share of the true class.")


def uncertainty(findings: Findings) -> Section | None:
    if not findings.predictions or not findings.part:
        return None
    figures, wanted = findings.metrics[findings.part], findings.predictor.uncertainty
    calibrated = "calibration" in findings.predictor.arrays["uncertainty"]
    items: list[str | PageTable | Plot] = [
        f"The probabilities are {'calibrated on the validation rows' if calibrated else 'not calibrated'}. "
        + _rule(wanted.rule, findings.dataset.classes),
        _reliability(findings.predictions),
        _roc(findings.predictions, figures["auc"]),
    ]
    if wanted.coverage is not None:
        where = "of each class" if wanted.intervals == "per_class" else "overall, not in each class"
        items += [
            _widths(findings.predictions),
            f"The intervals aim to hold the true grade for {100 * wanted.coverage:g}% of rows {where}. "
            f"They did for {figures['coverage']:.1%}, and span {figures['width']:.2f} of "
            f"{len(findings.dataset.classes)} grades on average. " + " ".join(wanted.caveats),
            figures_table("true class", figures["per_class"], "", "n", "coverage", "width"),
        ]
    return Section("Uncertainty", items)


def _rule(rule: DecisionRule, classes: tuple[str, ...]) -> str:
    if rule.grade is not None:
        grade, cut_off = classes[rule.grade], rule.cut_off
        return f"The prediction is {grade} or above where that has a probability of {cut_off:.3f} or more."
    words = {
        "own": "the method's own",
        "extremes": "the likelier end grade",
        "median": "their median",
        "mode": "their mode",
    }
    return f"The prediction is {words[rule.name]}."


def _cuts(predictions: Predictions) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """For each class but the first: its name, whether each row reaches it, and the probability of that."""
    probabilities, classes = predictions.answer.probabilities, predictions.dataset.classes
    return [
        (classes[c], predictions.labels >= c, probabilities[:, c:].sum(1)) for c in range(1, len(classes))
    ]


def _tell_apart(axes: Axes, lines: dict[str, Line2D], where: str) -> None:
    """Names each cut. More than there are colours run from dark to light, and only the ends are named."""
    names = list(lines)
    if len(names) > len(plots.COLOURS):
        for line, shade in zip(lines.values(), np.linspace(0, 0.9, len(lines)), strict=True):
            line.set_color(colormaps["viridis"](shade))
        names = [names[0], names[-1]]
    if names:
        plots.legend(axes, [lines[name] for name in names], names, loc=where)


def _reliability(predictions: Predictions) -> Plot:
    figure, axes = plots.start(height=3.2)
    axes.plot([0, 1], [0, 1], ":", color=plots.GREY)
    weights, lines = predictions.weights, {}
    for name, reached, probability in _cuts(predictions):
        order = np.argsort(probability)
        order = order[weights[order] > 0]
        bins = np.array_split(order, np.clip(len(order) // 20, 1, _RELIABILITY_BINS))
        points = [
            np.average([probability[rows], reached[rows]], axis=1, weights=weights[rows]) for rows in bins
        ]
        (lines[f"≥ {name}"],) = axes.plot(*np.transpose(points), "o-", markersize=3)
    _tell_apart(axes, lines, "upper left")
    axes.set(xlabel="predicted probability", ylabel="observed share")
    return plots.finish(
        figure, "Reliability, in bins of equal size. On the diagonal, the probabilities mean what they say."
    )


def _roc(predictions: Predictions, areas: dict[str, float | None]) -> Plot:
    figure, axes = plots.start(height=3.2)
    axes.plot([0, 1], [0, 1], ":", color=plots.GREY)
    lines = {}
    for name, reached, probability in _cuts(predictions):
        curve = roc_curve(reached, probability, predictions.weights)
        if curve is not None and areas[name] is not None:
            (lines[f"≥ {name}: {areas[name]:.3f}"],) = axes.plot(*curve)
    _tell_apart(axes, lines, "lower right")
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    return plots.finish(figure, "The ROC curve of each cut, with its area.")


def _widths(predictions: Predictions) -> Plot:
    answer, grades = predictions.answer, len(predictions.dataset.classes)
    shares = np.bincount(answer.upper - answer.lower, predictions.weights, grades) / predictions.weights.sum()
    figure, axes = plots.start(3.0, 3.2)
    axes.bar(np.arange(1, grades + 1), shares)
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.set(xlabel="grades in the interval", ylabel="share of rows")
    return plots.finish(figure, "The intervals' widths.")
