"""The scores of each subgroup that `by` names, from the table that becomes `subgroups.csv`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ordinal_jax.evaluation.doubts import FEW_PATIENTS
from ordinal_jax.report import plots
from ordinal_jax.report.cells import Interval
from ordinal_jax.report.cut_sections import HEADINGS
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.names import NAMES, OF_GRADES, OF_RISKS
from ordinal_jax.report.page import Item, PageTable, Plot, Section

_PLOTTED = 40


def subgroups(findings: Findings) -> Section | None:
    if (table := findings.tables.get("subgroups")) is None:
        return None
    table = table.set_axis(table["column"] + ": " + table["level"])
    few = (table["n_patients"] < FEW_PATIENTS).sum()
    overall = {name: NAMES[name] for name in ("accuracy", "mae", "qwk", "coverage") if name in table}
    columns = {"subgroup": table.index, "rows": table["n"], "patients": table["n_patients"]}
    columns |= _estimates(table, overall | {"baseline_accuracy": "accuracy of its commonest grade"})
    items: list[Item] = [
        "Subgroups differ by chance and in their mix of grades, so compare the confidence intervals, which "
        "are not widened for the number of comparisons."
        + (f" Subgroups with fewer than {FEW_PATIENTS} patients have rough figures." if few else "")
        + " subgroups.csv has every figure, and subgroup_decision_curves.csv the decision curves.",
        PageTable(
            pd.DataFrame({name: list(cells) for name, cells in columns.items()}),
            f"Each subgroup, on {findings.scored_rows}.",
        ),
        _plot(findings, table),
    ]
    for grade in findings.dataset.classes[1:]:
        ending = f" (>={grade})"
        counts = table["n" + ending].fillna(0).astype(int).tolist()
        cells = _estimates(table, OF_GRADES | OF_RISKS, ending)
        frame = pd.DataFrame({"subgroup": table.index, "cases": counts, **cells})
        caption = f"The cut ≥ {grade} in each subgroup, on {findings.scored_rows}."
        items.append(PageTable(frame, caption, above=["", "", *HEADINGS]))
    return Section("Subgroups", items)


def _ends(table: pd.DataFrame, name: str, ending: str = "") -> np.ndarray:
    return table[[f"{name}{end}{ending}" for end in ("", "_ci_lower", "_ci_upper")]].to_numpy(float)


def _estimates(
    table: pd.DataFrame, headings: Mapping[str, str], ending: str = ""
) -> dict[str, list[Interval | None]]:
    return {
        heading: [None if np.isnan(ends[0]) else Interval(*ends) for ends in _ends(table, name, ending)]
        for name, heading in headings.items()
    }


def _plot(findings: Findings, table: pd.DataFrame) -> Plot:
    shown = table[:_PLOTTED]
    places = np.arange(len(shown))
    figure, pair = plots.start(
        6 + plots.label_width(shown.index), 0.8 + 0.22 * len(shown), columns=2, sharey=True
    )
    for axes, name in zip(pair, ("accuracy", "mae"), strict=True):
        value, low, high = _ends(shown, name).T
        axes.axvline(findings.figures[name], linestyle=":", color="black", linewidth=0.8)
        axes.hlines(places, low, high)
        axes.plot(value, places, "o", markersize=4)
        axes.set_xlabel(NAMES[name])
    pair[0].set_yticks(places, shown.index)
    pair[0].set_ylim(len(shown) - 0.5, -0.5)
    which = "Each subgroup" if len(shown) == len(table) else f"The first {len(shown)} subgroups"
    caption = (
        f"{which} on {findings.scored_rows}, with 95% confidence intervals. The dotted line is all rows."
    )
    return plots.finish(figure, caption)
