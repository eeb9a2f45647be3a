"""The inputs beside the image: what the columns score alone, and how strictly each task grades."""

import numpy as np
import pandas as pd

from ordinal_jax.report import plots
from ordinal_jax.report.cells import Interval, estimate
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.names import MEANINGS
from ordinal_jax.report.page import PageTable, Plot, Section

_PLOTTED = 40


def columns_alone(findings: Findings) -> Section | None:
    if (alone := findings.figures.get("columns_alone")) is None:
        return None
    inputs = "the columns" if findings.dataset.tasks is None else "the columns and the task"
    parts = {"with the image": findings.figures, "columns alone": alone, "difference": alone["gain"]}
    rows = [
        [MEANINGS[name], *(estimate(part, name) for part in parts.values())]
        for name in ("accuracy", "mae", "qwk", "rps", "log_loss")
    ]
    return Section(
        "The columns alone",
        [
            f"An ordinal regression was fitted on the model's training rows from {inputs}, without the "
            "image. If it does as well as the model, the images are not needed. To see what the columns add "
            "to the images, train again without `features`.",
            PageTable(
                pd.DataFrame(rows, columns=["", *parts], dtype=object),
                f"The model beside the columns alone, both on {findings.scored_rows} and with the same "
                "decision rule. The differences are paired, and have 95% confidence intervals.",
            ),
        ],
    )


def strictness(findings: Findings) -> Section | None:
    if (table := findings.tables.get("task_strictness")) is None:
        return None
    observed = table[["observed_shift", "ci_lower", "ci_upper"]].to_numpy(float)
    cuts = findings.dataset.classes[1:]
    columns = {
        "task": table["task"],
        "rows": table["n"],
        "in the model": table["model_shift"].round(3),
        "observed": [Interval(*ends) for ends in observed],
        **{f"≥ {grade}": table[f"odds_ratio (>={grade})"] for grade in cuts},
    }
    return Section(
        "How strictly each task grades",
        [
            "A stricter task, such as a site, gives a higher grade to the same case. Each task is compared "
            "with the common thresholds, which are those of the average training row. A shift of 0.25 is one "
            "grade more for one case in four. The model's shift was learned in training, and is drawn "
            "towards zero for a small task. The observed shift is that of these rows' true grades. Neither "
            "can tell strict readers from another scanner, or from illness that the images do not show.",
            PageTable(
                pd.DataFrame(columns),
                f"Each task against the common thresholds, on {findings.scored_rows}. An odds ratio above 1 "
                "means that the model gives that grade or above more readily.",
                above=["", "", *["shift in grades"] * 2, *["odds ratio"] * len(cuts)],
            ),
            _plot(table),
        ],
    )


def _plot(table: pd.DataFrame) -> Plot:
    shown = table.nlargest(_PLOTTED, "n").sort_index()
    places = np.arange(len(shown))
    figure, axes = plots.start(4 + plots.label_width(shown["task"]), 1.1 + 0.22 * len(shown))
    axes.axvline(0, linestyle=":", color="black", linewidth=0.8)
    axes.hlines(places, shown["ci_lower"], shown["ci_upper"])
    marks = [
        *axes.plot(shown["observed_shift"], places, "o", markersize=4),
        *axes.plot(shown["model_shift"], places, "|", markersize=11, markeredgewidth=2),
    ]
    plots.legend(figure, marks, ["observed", "in the model"], loc="outside upper right", ncols=2)
    axes.set_yticks(places, shown["task"])
    axes.set(xlabel="grades above the common thresholds", ylim=(len(shown) - 0.5, -0.5))
    which = "each task" if len(shown) == len(table) else f"the {len(shown)} largest tasks"
    return plots.finish(figure, f"The shift of {which}, with the observed one's 95% confidence interval.")
