"""How a table model was found: the choice of λ, the tuning of the SVMs, and each task's likelihood."""

import pandas as pd

from ordinal_jax.report import plots
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.page import PageTable, Plot, Section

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


def task_fits(findings: Findings) -> Section | None:
    if (table := {**findings.fold_tables, **findings.tables}.get("task_fits")) is None:
        return None
    shown = table.rename(columns=lambda name: name.replace("_", " "))
    return Section("The likelihood", [PageTable(shown, "Each task's own model, at its maximum.")])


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
