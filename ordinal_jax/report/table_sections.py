"""What the table models found: the choice of λ, the coefficients and the thresholds."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ordinal_jax.report import plots
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.page import PageTable, Plot, Section

_MAPPED_FEATURES = 40
_NAMED_TASKS = 24
_NAMED_LINES = 8


def penalty(findings: Findings) -> Section | None:
    if (path := findings.tables.get("cross_validation")) is None:
        return None
    chosen = path[path["chosen"]].drop(columns=["chosen", "converged"])
    names = {"lam": "λ", "loss_se": "standard error", "mae": "MAE"}
    items: list[str | PageTable | Plot] = [
        "λ was chosen by cross-validation within the training rows, with every group kept whole. "
        "The curves pool the held-out folds, and a dot marks the choice."
    ]
    if (path["lam"] > 0).any():
        path = path[path["lam"] > 0]
        items += [
            _path_plot(path, "loss", "held-out loss", "The loss chooses λ; the band is one standard error."),
            _path_plot(path, "mae", "held-out MAE", "The mean absolute error, in classes."),
            _path_plot(path, "features", "features selected", "A mean over the folds."),
        ]
    return Section("The choice of λ", [*items, PageTable(chosen.rename(columns=names), "At the chosen λ.")])


def tuning(findings: Findings) -> Section | None:
    if (tried := findings.tables.get("tuning")) is None:
        return None
    chosen = tried[tried["chosen"]].drop(columns="chosen").dropna(axis="columns", how="all")
    caption = "The setting of least cross-validated MAE within the training rows. tuning.csv has all of them."
    return Section("Tuning", [PageTable(chosen.rename(columns={"mae": "MAE"}), caption)])


def coefficients(findings: Findings) -> Section | None:
    if (table := findings.tables.get("coefficients")) is None:
        return None
    tasks = table["task"].unique()
    # Names can repeat, so features are told apart by position: the table has all tasks for each in turn.
    values = table["standardised"].to_numpy().reshape(-1, len(tasks))
    sizes = np.linalg.norm(values, axis=1)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    selection = (
        "Selection is joint over tasks: a feature is kept or dropped in all of them together, so a "
        "coefficient that is not zero does not show that the feature matters in that task."
        if findings.settings["method"] == "rmtor"
        else "Each model selects its own features."
    )
    items: list[str | PageTable | Plot] = [
        f"{len(order)} of {len(sizes)} features are selected. {selection} The estimates are shrunk towards "
        "zero by the penalty, so they understate effects, and of two correlated features either may be kept. "
        "A positive coefficient moves a row towards the higher classes."
    ]
    if len(order):
        names, shown = table["feature"].to_numpy()[:: len(tasks)], order[:_MAPPED_FEATURES]
        rows = (order[:, None] * len(tasks) + np.arange(len(tasks))).ravel()
        items += [_coefficient_map(values[shown], names[shown], tasks), _coefficient_table(table.iloc[rows])]
    return Section("Coefficients", items)


def thresholds(findings: Findings) -> Section | None:
    if (table := findings.tables.get("thresholds")) is None:
        return None
    tasks = table["task"].unique()
    values = table["threshold"].to_numpy().reshape(len(tasks), -1)
    names = (table["below"] + " | " + table["above"])[: values.shape[1]].tolist()
    figure, axes = plots.start(4.6, 1.4 + 0.22 * min(len(tasks), _NAMED_TASKS))
    dots = [axes.plot(column, np.arange(len(tasks)), "o", alpha=0.8)[0] for column in values.T]
    if len(names) <= _NAMED_LINES:
        plots.legend(axes, dots, names, loc="lower left", bbox_to_anchor=(0, 1))
    named = tasks if len(tasks) <= _NAMED_TASKS else tasks[:0]
    axes.set_yticks(range(len(named)), named)
    axes.set(xlabel="score", ylabel="task", ylim=(len(tasks) - 0.5, -0.5))
    frame = pd.DataFrame(values, columns=names)
    frame.insert(0, "task", tasks, allow_duplicates=True)
    caption = "A row's class is the number of its task's thresholds that lie below its score."
    return Section("Thresholds", [plots.finish(figure, caption), PageTable(frame)])


def _path_plot(path: pd.DataFrame, column: str, name: str, caption: str) -> Plot:
    figure, axes = plots.start(3.4)
    lines = {}
    for task, curve in path.groupby("task", sort=False):
        (lines[str(task)],) = axes.plot(curve["lam"], curve[column], "o-", markevery=curve["chosen"].tolist())
        if column == "loss":
            band = curve["loss"] - curve["loss_se"], curve["loss"] + curve["loss_se"]
            axes.fill_between(curve["lam"], *band, color=lines[str(task)].get_color(), alpha=0.15, lw=0)
    if column == "features" and 1 < len(lines) <= _NAMED_LINES:
        plots.legend(axes, list(lines.values()), list(lines))
    axes.set(xscale="log", xlabel="λ", ylabel=name)
    # The default labels of a logarithmic axis are mathtext, which the style turns off.
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    return plots.finish(figure, caption)


def _coefficient_map(values: np.ndarray, features: np.ndarray, tasks: np.ndarray) -> Plot:
    width = 4 + 0.45 * min(len(tasks), 14)
    figure, axes = plots.start(width, 1.6 + 0.17 * len(features))
    limit = np.abs(values).max()
    image = axes.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="none")
    named = tasks if len(tasks) <= _NAMED_TASKS else tasks[:0]
    axes.set_xticks(range(len(named)), named, rotation=40, ha="right")
    axes.set_yticks(range(len(features)), features)
    axes.set_xlabel("task")
    figure.colorbar(image, label="standardised coefficient", shrink=0.7)
    return plots.finish(figure, f"The {len(features)} strongest features, on the scaled columns.")


def _coefficient_table(table: pd.DataFrame) -> PageTable:
    caption = (
        "The selected features, in the columns' own units: the change in score for one unit, or for a level "
        "against its reference. coefficients.csv has them all."
    )
    if "selected" in table:
        caption += (
            " Over the bootstrap refits, selected is the share that kept the feature, and lower and upper "
            "are the 2.5th and 97.5th percentiles. They show stability, and are no confidence interval."
        )
    return PageTable(
        table.drop(columns=["column", "level", "centre", "start", "end"], errors="ignore"),
        caption,
        folded=True,
    )


SECTIONS: tuple[Callable[[Findings], Section | None], ...] = (penalty, tuning, coefficients, thresholds)
