"""The model beside the readers: how often each agrees with a reader."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordinal_jax.evaluation.doubts import FEW_PATIENTS
from ordinal_jax.report import plots, wording
from ordinal_jax.report.cells import estimate
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.names import MEANINGS, NAMES
from ordinal_jax.report.page import Item, PageTable, Plot, Section

_TITLE = "The model and the readers"
_SIDES = {"model": "the model", "between_readers": "another reader"}
_MEANINGS = {
    "agreement": "The same grade (agreement)",
    "mae": "Mean distance in grades (MAE; lower is better)",
    "qwk": MEANINGS["qwk"],
}
_PLOTTED = 20


def readers(findings: Findings) -> Section | None:
    if findings.dataset.readers is None or not findings.predictions:
        return None
    if not (figures := findings.figures.get("readers")):
        reason = f"None of the {findings.part} rows has two readers."
        if findings.predictor.extremes_only:
            reason = "The model chooses between the two end grades, and the readers had all three."
        return Section(_TITLE, [f"{reason} So the model is not compared with the readers."])
    headings = _SIDES | {"difference": "the model minus another reader"}
    rows = [
        [meaning, *(estimate(figures[side], name) for side in headings)]
        for name, meaning in _MEANINGS.items()
    ]
    items: list[Item] = [
        _in_brief(findings, figures),
        PageTable(
            pd.DataFrame(rows, columns=["", *headings.values()], dtype=object),
            f"Agreement with one reader, on {findings.scored_rows} that two readers or more graded.",
        ),
        "Each reader of a row is the reference in turn, for the model and for the row's other readers alike, "
        "and each row counts once. The other scores of this report are against a consensus, which is easier "
        "to match than one reader, so do not set those beside the readers' agreement. A model that learns "
        "from a consensus can agree with a reader more than a colleague does. That shows that it is steady, "
        "and not that it is right about the disease.",
    ]
    if figures["per_reader"]:
        items += [_each_reader(findings, figures["per_reader"]), _plot(findings, figures["per_reader"])]
    return Section(_TITLE, items)


def methods(findings: Findings) -> Iterator[str]:
    """For the draft of a paper's methods."""
    if (panel := findings.dataset.readers) is None:
        return
    if panel.learned:
        yield (
            f"The reference grade was the median of up to {panel.given.sum(1).max()} readers, or the lower "
            "of two middle grades."
        )
    if panel.learned and not findings.external:
        yield "Training minimised each row's mean loss over its readers' grades."
    if figures := findings.figures.get("readers"):
        yield (
            f"On the {figures['n']:,} {findings.part} rows with two readers or more, we compared the model's "
            "agreement with each reader to the other readers' agreement with that reader, counting each row "
            "once, with paired bootstrap percentiles for the differences."
        )


def _in_brief(findings: Findings, figures: Mapping[str, Any]) -> str:
    gap = estimate(figures["difference"], "agreement")
    assert gap
    verdict = "These rows show no clear difference, which does not prove that there is none."
    if gap.has_ends and (gap.low > 0 or gap.high < 0):
        least, most = sorted(100 * abs(end) for end in (gap.low, gap.high))
        verdict = (
            f"With 95% confidence, the model agrees {least:.1f} to {most:.1f} points "
            f"{'more' if gap.low > 0 else 'less'} often."
        )
    return (
        f"Two readers or more graded {figures['n']:,} of the {findings.figures['n']:,} {findings.part} rows. "
        f"There the model gave a reader's grade in {wording.percent(figures['model'], 'agreement')}, and "
        f"another reader did in {wording.percent(figures['between_readers'], 'agreement')}. {verdict}"
        + f" Fewer than {FEW_PATIENTS} patients have such rows, so these figures are rough."
        * (figures["n_patients"] < FEW_PATIENTS)
    )


def _each_reader(findings: Findings, each: Mapping[str, Mapping[str, Any]]) -> PageTable:
    headings = _SIDES | {"difference": "difference"}
    columns = [("agreement", side) for side in headings] + [("qwk", side) for side in _SIDES]
    rows = [
        [reader, figures["n"], *(estimate(figures[side], name) for name, side in columns)]
        for reader, figures in each.items()
    ]
    return PageTable(
        pd.DataFrame(
            rows, columns=["reader", "rows", *(headings[side] for _, side in columns)], dtype=object
        ),
        f"Agreement with each reader, on {findings.scored_rows} that this reader and another graded.",
        above=["", "", *(NAMES.get(name, name) for name, _ in columns)],
    )


def _plot(findings: Findings, each: Mapping[str, Mapping[str, Any]]) -> Plot:
    names = list(each)[:_PLOTTED]
    figure, axes = plots.start(3.6 + plots.label_width(names), 1.0 + 0.36 * len(names))
    dots = []
    for side, offset, colour in zip(_SIDES, (-0.15, 0.15), plots.COLOURS, strict=False):
        places, found = np.arange(len(names)) + offset, [each[name][side] for name in names]
        ends = np.array([one["ci"]["agreement"] or (np.nan, np.nan) for one in found])
        axes.hlines(places, *ends.T, color=colour)
        dots += axes.plot([one["agreement"] for one in found], places, "o", color=colour, markersize=4)
    plots.legend(axes, dots, list(_SIDES.values()), loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="share of rows with this reader's grade", ylim=(len(names) - 0.5, -0.5))
    which = "each reader" if len(names) == len(each) else f"the first {len(names)} readers"
    return plots.finish(
        figure, f"Agreement with {which} on {findings.scored_rows}, with 95% confidence intervals."
    )
