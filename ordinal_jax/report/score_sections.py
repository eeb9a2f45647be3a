"""How right the predicted grades are: overall, in each grade and in each task."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix

from ordinal_jax.report import plots, wording
from ordinal_jax.report.cells import estimate
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.names import END_GRADES, MEANINGS, NAMES
from ordinal_jax.report.page import Item, PageTable, Plot, Section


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
        columns = {name: NAMES[name] for name in ("n", "accuracy", "mae", "qwk", "coverage")}
        items.append(
            figures_table("task", figures["per_task"], f"Each task, on {findings.scored_rows}.", columns)
        )
    if ends := findings.metrics.get(f"{findings.part}_3_2"):
        columns = {name: NAMES[name] for name in ("n", "accuracy", "strict_accuracy")}
        caption = f"The end grades alone, among {findings.scored_rows}. {END_GRADES}"
        items.append(figures_table("", {" or ".join(ends["per_class"]): ends}, caption, columns))
    return Section("Scores", items)


def _overview(findings: Findings) -> PageTable:
    figures, baseline = findings.figures, findings.figures["baseline"]
    parts = {f"{findings.part} rows": figures, f"always saying {baseline['grade']}": baseline}
    caption = f"The model on {findings.scored_rows}, beside always saying their commonest grade."
    if findings.part == "test" and "validation" in findings.metrics:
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
    counts = confusion_matrix(
        predictions.labels,
        predictions.answer.prediction,
        labels=range(len(classes)),
        sample_weight=predictions.weights,
    )
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1e-12)
    side = min(1.9 + 0.3 * len(classes), 8)
    figure, axes = plots.start(side + 0.4, side)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts if len(classes) <= 16 else []):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column + 0.5, row + 0.5, f"{count:,.0f}", ha="center", va="center", color=colour)
    ticks = np.arange(len(classes)) + 0.5
    axes.set_xticks(ticks, classes, rotation=30, ha="right", rotation_mode="anchor")
    axes.set_yticks(ticks, classes)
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
