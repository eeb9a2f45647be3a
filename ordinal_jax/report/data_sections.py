"""The data: the flow of rows, what each part is like, and examples."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ordinal_jax.data.joined.source import image_part
from ordinal_jax.report import pictures, plots, sample_sections
from ordinal_jax.report.findings import TRAINING_DATA, Findings
from ordinal_jax.report.page import Item, PageTable, Plot, Section


def data(findings: Findings) -> Section:
    dataset = findings.dataset
    items: list[Item] = [_flow(findings), *_characteristics(findings)]
    if findings.external and TRAINING_DATA not in findings.summaries:
        items.append("This model is of an earlier release, and keeps no summary of its training data.")
    if dataset.scores is not None:
        items.append(_scores(dataset.scores, dataset.score_cuts))
    if pictures.has_pictures(dataset):
        items += sample_sections.examples(image_part(dataset))
    for name, table in dataset.listings.items():
        if len(table):
            items.append(PageTable(table, f"{name}.csv", folded=True))
    return Section("The data", items)


def _flow(findings: Findings) -> PageTable:
    flow = findings.tables["flow"].astype(object)
    flow["step"] = [f"{step}: {why}" if why else step for step, why in flow[["step", "reason"]].to_numpy()]
    flow["patients"] = flow["patients"].where(flow["patients"].notna(), None)
    caption = "The flow of rows. A row that names no patient counts as one."
    if findings.cross_validated:
        caption += " Each row was tested in one fold, and helped to make the other folds' models."
    return PageTable(flow.drop(columns="reason"), caption)


def _characteristics(findings: Findings) -> Iterator[PageTable]:
    """The grades and tasks, and then the columns, of which there may be hundreds."""
    table, summaries = findings.tables["characteristics"], findings.summaries
    headings = ["", *(f"{part} (n = {summary.rows:,})" for part, summary in summaries.items())]
    compared = findings.external and len(summaries) > 1
    how = " Counts are not weighted." * (findings.dataset.weights is not None)
    if compared:
        headings.append("standardised difference")
        how += " A standardised difference beyond ±0.1 is commonly taken to matter."
    for is_column, caption in (
        (False, "The grades in each part, as rows (%)."),
        (True, "The characteristics of each part, as mean (standard deviation) or rows (%)."),
    ):
        rows: dict[tuple[str, str, str], dict[str, str | float]] = {}
        for line in table[(table["role"] == "column") == is_column].itertuples():
            cells = rows.setdefault((line.role, line.characteristic, line.level), {})
            cells[line.part] = (
                f"{line.n:,} ({line.share:.1%})"
                if line.level
                else f"{_number(line.mean)} ({_number(line.sd)})"
            )
            cells["difference"] = round(line.standardised_difference, 3)
        names = [*summaries, *["difference"] * compared]
        body = [
            [f"{name}: {level}" if level else name, *map(cells.get, names)]
            for (_, name, level), cells in rows.items()
        ]
        if body:
            yield PageTable(pd.DataFrame(body, columns=headings, dtype=object), caption + how)


def _number(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 100 else f"{value:,.0f}"


def _scores(scores: np.ndarray, cuts: tuple[float, ...]) -> Plot:
    figure, axes = plots.start(5, 2.2)
    axes.stairs(*np.histogram(scores[np.isfinite(scores)], bins=33), fill=True)
    for cut in cuts:
        axes.axvline(cut, linestyle="--", color=plots.COLOURS[4])
    axes.set(xlabel="score", ylabel="rows")
    return plots.finish(figure, "The scores that the grades were cut from, and the cuts.")
