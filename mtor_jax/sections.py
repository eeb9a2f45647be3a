"""What several table methods add to a report: thresholds, effect curves, and words for the methods."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ordinal_jax.data.columns.disclosure import LEAST_PATIENTS, as_patients, count_patients
from ordinal_jax.report import plots
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.page import Item, PageTable, Plot, Section

NAMED_TASKS = 24
NAMED_LINES = 8
_DRAWN_COLUMNS = 12


def public_table(findings: Findings, name: str, folds: bool = False) -> pd.DataFrame | None:
    """A fit's table without the tasks of a few patients. With `folds`, it may be that of all five fits."""
    table, dataset = {**findings.fold_tables, **findings.tables}.get(name), findings.dataset
    if table is None or ("fold" in table and not folds):
        return None
    if "task" not in table or dataset.tasks is None:
        return table
    patients = count_patients(
        dataset.tasks, as_patients(dataset.groups, dataset.source), len(dataset.task_names)
    )
    table = table[~table["task"].isin(np.array(dataset.task_names)[patients < LEAST_PATIENTS])]
    return table.reset_index(drop=True) if len(table) else None


def describe_features(findings: Findings) -> Iterator[str]:
    settings, dataset = findings.settings, findings.dataset
    if settings["knots"]:
        yield f"Numeric predictors entered as linear splines with up to {settings['knots']} knots."
    if np.isnan(dataset.take(np.arange(len(dataset)))["columns"]).any():
        yield (
            f"Missing predictors were imputed {settings['imputations']} times by chained equations with "
            "predictive mean matching, from the outcome and the other predictors. The estimates were pooled "
            "by Rubin's rules."
            if settings.get("imputations")
            else "A missing predictor got an indicator and, if numeric, the median of the training rows."
        )
    if settings.get("setting") == "individual":
        yield "Each task had a model of its own."


def thresholds(findings: Findings) -> Section | None:
    if (table := public_table(findings, "thresholds")) is None:
        return None
    tasks = table["task"].unique()
    values = table["threshold"].to_numpy().reshape(len(tasks), -1)
    names = (table["below"] + " | " + table["above"])[: values.shape[1]].tolist()
    figure, axes = plots.start(4.6, 1.4 + 0.22 * min(len(tasks), NAMED_TASKS))
    dots = [axes.plot(column, np.arange(len(tasks)), "o", alpha=0.8)[0] for column in values.T]
    if len(names) <= NAMED_LINES:
        plots.legend(axes, dots, names, loc="lower left", bbox_to_anchor=(0, 1))
    named = tasks if len(tasks) <= NAMED_TASKS else tasks[:0]
    axes.set_yticks(range(len(named)), named)
    axes.set(xlabel="score", ylabel="task", ylim=(len(tasks) - 0.5, -0.5))
    frame = pd.DataFrame(values, columns=names)
    frame.insert(0, "task", tasks, allow_duplicates=True)
    caption = "A row's class is the number of its task's thresholds that lie below its score."
    return Section("Thresholds", [plots.finish(figure, caption), PageTable(frame)])


def effect_curves(findings: Findings) -> Section | None:
    if (table := public_table(findings, "effects", folds=True)) is None:
        return None
    tasks = list(table["task"].unique()[: len(plots.COLOURS)])
    central = table[table["percentile"].between(10, 91)]
    sizes = central["effect"].abs().groupby(central["column"]).max()
    columns = sizes[sizes > 0].nlargest(_DRAWN_COLUMNS).index
    if columns.empty:
        return None
    odds = "ci_lower" in table
    name = "log odds ratio" if odds and findings.settings["link"] == "logit" else "change in score"
    text = (
        f"Each curve is the {name} against the column's median (a dot), with the other columns held equal. "
        "It covers only the usual values of its task, and a task that does not reach the median is held "
        "against its own. The bars below show that range, and are thick over its middle half."
    )
    if findings.settings["knots"]:
        text += " Beyond the column's 1st and 99th percentiles the model holds the effect flat."
    if "fold" in table:
        text += " Each fold has a curve."
    elif odds:
        text += " A band is the 95% confidence interval at each value."
    if "shared" in table:
        text += (
            " The black curve is the part that all tasks share; a task's own part is its distance from that."
        )
    if len(columns) < table["column"].nunique() or len(tasks) < table["task"].nunique():
        text += (
            f" These are the {len(columns)} strongest columns, in {len(tasks)} tasks; effects.csv has all."
        )
    items: list[Item] = [text]
    for column in columns:
        if len(rows := table[(table["column"] == column) & table["task"].isin(tasks)]):
            items.append(_curve_plot(rows, column, tasks, name))
    return Section("Effect curves", items)


def _curve_plot(rows: pd.DataFrame, column: str, tasks: list[str], name: str) -> Plot:
    figure, (axes, bars) = plots.start(
        3.45, 2.7 + 0.13 * len(tasks), 2, sharex=True, height_ratios=(2, 0.1 + 0.13 * len(tasks))
    )
    for key, curve in rows.groupby([key for key in ("task", "fold") if key in rows], sort=False):
        place, values = tasks.index(key[0]), curve["value"]
        colour = plots.COLOURS[place]
        axes.plot(values, curve["effect"], color=colour, lw=0.8 if "fold" in rows else 1.5)
        axes.plot(curve["reference"].iloc[0], 0, "o", color=colour, ms=3.5)
        if "shared" in rows:
            axes.plot(values, curve["shared"], color="black", lw=0.8, zorder=3)
        if "ci_lower" in rows and "fold" not in rows:
            axes.fill_between(values, curve["ci_lower"], curve["ci_upper"], color=colour, alpha=0.13, lw=0)
        _range_bar(bars, curve, place)
    axes.axhline(0, color=plots.GREY, lw=0.6, zorder=0)
    axes.set_ylabel(name)
    reach = 2 * rows["effect"].abs().max() + 0.2  # a task with few rows must not flatten the others' curves
    axes.set_ylim(np.clip(axes.get_ylim(), -reach, reach))
    bars.set(xlabel=column, yticks=[], ylim=(len(tasks) - 0.4, -0.6))
    bars.spines["left"].set_visible(False)
    if len(tasks) > 1:
        bars.set_yticks(range(len(tasks)), tasks, size=7)
        bars.tick_params(axis="y", length=0)
    return plots.finish(figure, f"The effect of {column}.")


def _range_bar(bars: Axes, curve: pd.DataFrame, place: int) -> None:
    values, percentiles = curve["value"].to_numpy(), curve["percentile"].to_numpy()
    quartiles = values[np.abs(percentiles[:, None] - [25, 75]).argmin(0)]
    for ends, width in ((values[[0, -1]], 1), (quartiles, 4)):
        bars.plot(ends, [place, place], color=plots.COLOURS[place], lw=width, solid_capstyle="butt")
