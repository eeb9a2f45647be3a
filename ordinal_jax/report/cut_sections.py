"""Each cut of the scale as a yes-or-no test: its figures, ROC curve, calibration and decision curve."""

from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.metrics import roc_curve

from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.evaluation.risks import FEWEST_CASES
from ordinal_jax.report import plots, wording
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.names import OF_GRADES, OF_RISKS
from ordinal_jax.report.page import Plot, Section
from ordinal_jax.report.score_sections import figures_table

_CALIBRATION_BINS = 10
_SIZE = 3.4, 3.1
HEADINGS = [*["the predicted grade"] * len(OF_GRADES), *["the probability"] * len(OF_RISKS)]


def cuts(findings: Findings) -> Section | None:
    if not (predictions := findings.predictions):
        return None
    table = figures_table(
        "cut",
        {f"≥ {name}": figures for name, figures in findings.figures["cuts"].items()},
        f"Each cut, on {findings.scored_rows}. Its cases are the rows that truly reach it.",
        {"n": "cases", **OF_GRADES, **OF_RISKS},
    )
    return Section(
        "Each cut",
        [
            "A cut asks whether a case has a certain grade or a higher one. "
            f"{wording.decision(findings)} {wording.calibration(findings)}",
            replace(table, above=["", "", *HEADINGS]),
            "PPV and NPV are the positive and negative predictive values, and AUC is the area under the ROC "
            "curve. Probabilities that mean what they say have a calibration slope of 1, an intercept of 0, "
            "and as many cases observed as expected. A slope below 1 says that they are too extreme, and an "
            "intercept above 0 that they are too low. These four figures get a confidence interval only with "
            f"{FEWEST_CASES} rows on each side of the cut.",
            _roc(findings, predictions),
            _calibration(findings, predictions),
            _decision_curves(findings),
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
        plots.legend(axes, [lines[name] for name in names], names, loc=where)


def _roc(findings: Findings, predictions: Predictions) -> Plot:
    figure, axes = plots.start(*_SIZE)
    axes.plot([0, 1], [0, 1], ":", color=plots.GREY)
    lines = {}
    for place, cut in enumerate(predictions.cuts()):
        if (area := findings.figures["auc"][cut.name]) is not None:
            curve = roc_curve(cut.reached, cut.risk, sample_weight=predictions.weights)[:2]
            (lines[f"≥ {cut.name}: {area:.3f}"],) = axes.plot(*curve, color=f"C{place}")
    _tell_apart(axes, lines, "lower right")
    axes.set(xlabel="1 − specificity", ylabel="sensitivity")
    return plots.finish(figure, f"ROC curves and their areas, on {findings.scored_rows}.")


def _calibration(findings: Findings, predictions: Predictions) -> Plot:
    figure, axes = plots.start(*_SIZE)
    axes.plot([0, 1], [0, 1], ":", color=plots.GREY)
    weights, lines = predictions.weights, {}
    for name, reached, _, risk in predictions.cuts():
        order = np.argsort(risk)
        order = order[weights[order] > 0]
        bins = np.array_split(order, np.clip(len(order) // 20, 1, _CALIBRATION_BINS))
        points = [np.average([risk[rows], reached[rows]], axis=1, weights=weights[rows]) for rows in bins]
        (lines[f"≥ {name}"],) = axes.plot(*np.transpose(points), "o-", markersize=3)
    _tell_apart(axes, lines, "upper left")
    axes.set(xlabel="predicted probability", ylabel="observed share")
    caption = (
        f"Calibration on {findings.scored_rows}, in bins of equal size. On the diagonal, the probabilities "
        "mean what they say."
    )
    return plots.finish(figure, caption)


def _decision_curves(findings: Findings) -> Plot:
    figure, axes = plots.start(*_SIZE)
    axes.axhline(0, color="black", linewidth=0.8)
    table, lines = findings.tables["decision_curves"], {}
    curves = dict(list(table.groupby("cut", sort=False)))
    for name, curve in curves.items():
        (lines[f"≥ {name}"],) = axes.plot(curve["threshold"], curve["net_benefit"])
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
