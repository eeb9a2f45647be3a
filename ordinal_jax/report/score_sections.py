"""How right the model is: overall, in each grade and task, at each cut, and in its grade intervals."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ordinal_jax.data.columns.disclosure import LEAST_PATIENTS
from ordinal_jax.data.cuts import cut_names
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.evaluation.risks import FEWEST_CASES
from ordinal_jax.report import plots, wording
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.page import Item, PageTable, Plot, Section, estimate
from ordinal_jax.report.wording import CUT_HEADINGS, END_GRADES, MEANINGS, NAMES, OF_GRADES, OF_RISKS

_CALIBRATION_BINS, _ROC_BINS = 10, 100
_SIZE = 3.4, 3.1


def figures_table(
    first: str, figures: Mapping[str, Mapping[str, Any]], caption: str, columns: Mapping[str, str]
) -> PageTable:
    """A row for each key of `figures`. `columns` maps the figures' names to their headings."""
    cells = {
        heading: [estimate(row, name) if name in row["ci"] else row.get(name) for row in figures.values()]
        for name, heading in columns.items()
        if any(name in row for row in figures.values())
    }
    return PageTable(pd.DataFrame({first: list(figures), **cells}, dtype=object), caption)


def scores(findings: Findings) -> Section | None:
    if not findings.predictions:
        return None
    figures = findings.figures
    of_grade = {"n": "rows", "n_predicted": "predicted", "recall": "sensitivity"}
    items: list[Item] = [
        wording.in_brief(findings),
        _overview(findings),
        wording.confidence_intervals(findings),
        _confusion(findings),
        figures_table(
            "grade",
            figures["per_class"],
            f"Each grade against all others, on {findings.scored_rows}. Sensitivity is also called recall, "
            "and the positive predictive value (PPV) precision.",
            of_grade | {"precision": "PPV", "f1": "F1"},
        ),
    ]
    if len(figures["per_task"]) > 1:
        common = findings.common(findings.dataset.tasks, findings.dataset.task_names)
        tasks = {name: task for name, task in figures["per_task"].items() if name in common}
        caption = (
            f"Each task, on {findings.scored_rows}.{wording.too_few(len(figures['per_task']) - len(tasks))}"
        )
        columns = {name: NAMES[name] for name in ("n", "accuracy", "mae", "qwk", "coverage")}
        items.append(figures_table("task", tasks, caption, columns))
    if ends := findings.metrics.get(f"{findings.part}_3_2"):
        columns = {name: NAMES[name] for name in ("n", "accuracy", "strict_accuracy")}
        caption = f"The end grades alone, among {findings.scored_rows}. {END_GRADES}"
        items.append(figures_table("", {" or ".join(ends["per_class"]): ends}, caption, columns))
    return Section("Scores", items)


def _overview(findings: Findings) -> PageTable:
    figures, baseline = findings.figures, findings.figures["baseline"]
    parts = {f"{findings.part} rows": figures, f"always saying {baseline['grade']}": baseline}
    caption = f"The model on {findings.scored_rows}, beside always saying their commonest grade."
    if (
        findings.part == "test"
        and findings.metrics.get("validation", {}).get("n_patients", 0) >= LEAST_PATIENTS
    ):
        parts["validation rows"] = findings.metrics["validation"]
        caption += " The validation rows helped to make the model, so their figures flatter it."
    if "strict_accuracy" in figures:
        caption += f" {END_GRADES}"
    rows: list[list[Any]] = [
        [meaning, *(estimate(part, name) for part in parts.values())]
        for name, meaning in MEANINGS.items()
        if name in figures
    ]
    return PageTable(pd.DataFrame(rows, columns=["", *parts], dtype=object), caption)


def _confusion(findings: Findings) -> Plot:
    assert findings.predictions
    predictions, classes = findings.predictions, findings.dataset.classes
    counts = np.zeros((len(classes),) * 2)  # scikit-learn would take longer to import than a small run to fit
    np.add.at(counts, (predictions.labels, predictions.answer.prediction), predictions.weights)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1e-12)
    names = plots.short_names(classes)
    side, margin = min(1.7 + 0.3 * len(classes), 8), plots.label_width(names)
    figure, axes = plots.start(side + margin + 0.2, side + margin / 2)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts if len(classes) <= 16 else []):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column + 0.5, row + 0.5, f"{count:,.0f}", ha="center", va="center", color=colour)
    ticks = np.arange(len(classes)) + 0.5
    axes.set_xticks(ticks, names, rotation=30, ha="right", rotation_mode="anchor")
    axes.set_yticks(ticks, names)
    axes.set(xlabel="predicted grade", ylabel="true grade", ylim=(len(classes), 0))
    caption = f"The confusion matrix of {findings.scored_rows}. The shade is the share of the true grade."
    return plots.finish(figure, caption)


def grade_intervals(findings: Findings) -> Section | None:
    wanted, figures = findings.predictor.uncertainty, findings.figures
    if not findings.predictions or wanted.coverage is None or "coverage" not in figures:
        return None
    where = (
        "of each grade"
        if wanted.intervals == "per_class"
        else "overall, which promises nothing for one grade"
    )
    answer, grades = findings.predictions.answer, len(findings.dataset.classes)
    widths = np.bincount(answer.upper - answer.lower, findings.predictions.weights, grades)
    shares = pd.DataFrame({"grades": np.arange(1, grades + 1), "share of rows": widths / widths.sum()})
    return Section(
        "Grade intervals",
        [
            "A grade interval is a run of grades for one case, which is wider where the model is less sure. "
            f"They aim to hold the true grade for {100 * wanted.coverage:g}% of rows {where}. They did for "
            f"{wording.percent(figures, 'coverage')}, and span {figures['width']:.2f} of {grades} grades on "
            f"average. They were fitted on {wording.origin(findings, 'calibration')}. "
            + " ".join(wanted.caveats),
            figures_table(
                "true grade",
                figures["per_class"],
                f"The grade intervals in each grade, on {findings.scored_rows}.",
                {"n": "rows", "coverage": "held (coverage)", "width": "mean width"},
            ),
            PageTable(shares, f"How wide they are, on {findings.scored_rows}."),
        ],
    )


def cuts(findings: Findings) -> Section | None:
    if not (predictions := findings.predictions):
        return None
    names = cut_names(findings.dataset.classes)
    table = figures_table(
        "cut",
        {names[name]: figures for name, figures in findings.figures["cuts"].items()},
        f"Each cut, on {findings.scored_rows}. Its cases are the rows that truly reach it.",
        {"n": "cases", **OF_GRADES, **OF_RISKS},
    )
    return Section(
        "Each cut",
        [
            "A cut asks whether a case has a certain grade or one further along the scale. "
            f"{wording.decision(findings)} {wording.calibration(findings)}",
            replace(table, above=["", "", *CUT_HEADINGS]),
            "PPV and NPV are the positive and negative predictive values, and AUC is the area under the ROC "
            "curve. Probabilities that mean what they say have a calibration slope of 1, an intercept of 0, "
            "and as many cases observed as expected. A slope below 1 says that they are too extreme, and an "
            "intercept above 0 that they are too low. These four figures get a confidence interval only with "
            f"{FEWEST_CASES} rows on each side of the cut.",
            _roc(findings, predictions, names),
            _calibration(findings, predictions, names),
            _decision_curves(findings, names),
        ],
    )


def _tell_apart(axes: Axes, lines: dict[str, Line2D], where: str) -> None:
    """Names each cut. More than there are colours run from dark to light, and only the ends are named."""
    names = list(lines)
    if len(names) > len(plots.COLOURS):
        for line, shade in zip(lines.values(), np.linspace(0, 0.9, len(lines)), strict=True):
            line.set_color(colormaps["viridis"](shade))
        names = [names[0], names[-1]]
    if names:
        plots.legend(axes, [lines[name] for name in names], plots.short_names(names), loc=where)


def risk_bins(risk: np.ndarray, patients: np.ndarray, count: int) -> np.ndarray:
    """Each row's bin, of about `count`. Equal risks stay together, and a bin has five patients or more.

    >>> risk_bins(np.arange(17) / 17, np.arange(17), 100).tolist()
    [0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2]
    """
    order, edges, start, seen = np.argsort(risk), [], 0, set[int]()
    for place, (value, patient) in enumerate(
        zip(risk[order].tolist(), patients[order].tolist(), strict=True)
    ):
        if (
            len(seen) >= LEAST_PATIENTS
            and place - start >= len(risk) // count
            and value > risk[order[place - 1]]
        ):
            edges.append(value)
            start, seen = place, set()
        seen.add(patient)
    whole = len(seen) >= LEAST_PATIENTS and len(risk) - start >= len(risk) // (2 * count)
    return np.searchsorted(edges if whole else edges[:-1], risk, side="right")


def _roc(findings: Findings, predictions: Predictions, names: Mapping[str, str]) -> Plot:
    figure, axes = plots.start(*_SIZE)
    axes.plot([0, 1], [0, 1], ":", color=plots.GREY)
    lines = {}
    for colour, cut in zip(itertools.cycle(plots.COLOURS), predictions.cuts()):
        if (area := findings.figures["auc"][cut.name]) is not None:
            bins = risk_bins(cut.risk, findings.scored_patients, _ROC_BINS)
            ranks = np.unique(-bins, return_inverse=True)[1]
            sums = (
                np.bincount(ranks, predictions.weights * (cut.reached == side)).cumsum() for side in (0, 1)
            )
            curve = [np.r_[0, own / own[-1]] for own in sums]
            (lines[f"{names[cut.name]}: {area:.3f}"],) = axes.plot(*curve, color=colour)
    _tell_apart(axes, lines, "lower right")
    axes.set(xlabel="1 − specificity", ylabel="sensitivity")
    caption = f"ROC curves and their areas, on {findings.scored_rows}. Each step has five patients or more."
    return plots.finish(figure, caption)


def _calibration(findings: Findings, predictions: Predictions, names: Mapping[str, str]) -> Plot:
    figure, axes = plots.start(*_SIZE)
    axes.plot([0, 1], [0, 1], ":", color=plots.GREY)
    counted, lines = predictions.weights > 0, {}
    weights, count = predictions.weights[counted], np.clip(counted.sum() // 20, 1, _CALIBRATION_BINS)
    for name, reached, _, risk in predictions.cuts():
        bins = risk_bins(risk[counted], findings.scored_patients[counted], count)
        means = (
            np.bincount(bins, weights * one[counted]) / np.bincount(bins, weights) for one in (risk, reached)
        )
        (lines[names[name]],) = axes.plot(*means, "o-", markersize=3)
    _tell_apart(axes, lines, "upper left")
    axes.set(xlabel="predicted probability", ylabel="observed share")
    caption = (
        f"Calibration on {findings.scored_rows}, in bins of about equal size. On the diagonal, the "
        "probabilities mean what they say."
    )
    return plots.finish(figure, caption)


def _decision_curves(findings: Findings, names: Mapping[str, str]) -> Plot:
    figure, axes = plots.start(*_SIZE)
    axes.axhline(0, color="black", linewidth=0.8)
    table, lines = findings.tables["decision_curves"], {}
    if len(np.unique(findings.scored_patients)) < 100 * LEAST_PATIENTS:  # finer steps would be single rows
        table = table[(100 * table["threshold"]).round() % 5 == 0]
    curves = dict(list(table.groupby("cut", sort=False)))
    for name, curve in curves.items():
        (lines[names[name]],) = axes.plot(curve["threshold"], curve["net_benefit"])
    _tell_apart(axes, lines, "upper right")
    for curve, line in zip(curves.values(), lines.values(), strict=True):
        colour, threshold = line.get_color(), curve["threshold"]
        axes.plot(threshold, curve["treat_all"], "--", color=colour, linewidth=0.8)
        axes.fill_between(threshold, curve["ci_lower"], curve["ci_upper"], color=colour, alpha=0.15, lw=0)
    top = max(table["net_benefit"].max(), 0.01)
    axes.set(xlabel="threshold probability", ylabel="net benefit", xlim=(0, 1), ylim=(-0.1 * top, 1.15 * top))
    caption = (
        f"Decision curves on {findings.scored_rows}, with 95% confidence intervals. The model helps where "
        "its line is above treating everyone (dashed) and no one (0)."
    )
    return plots.finish(figure, caption)
