"""What is gained when the least certain cases go to a person."""

from matplotlib.ticker import PercentFormatter

from ordinal_jax.data.columns.disclosure import LEAST_PATIENTS
from ordinal_jax.report import plots, wording
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.page import Item, Plot, Section
from ordinal_jax.report.score_sections import figures_table
from ordinal_jax.report.wording import NAMES

_ABOUT = (
    "The model can leave its least certain cases to a person: those whose predicted grade is expected to be "
    "furthest off. The scores here are the model's on the cases that it keeps, and say nothing of how well "
    "the person grades the others."
)


def referral(findings: Findings) -> Section | None:
    items: list[Item] = [_plot(findings)] if len(findings.tables["referral_curve"]) > 1 else []
    if "referral" in findings.figures:
        return Section("Referral", [_ABOUT, *_at_the_cut_off(findings), *items])
    how = "This model refers no case. Train or recalibrate it with `refer=0.2` to mark a fifth of them."
    return Section("Referral", [f"{_ABOUT} {how}", *items]) if items else None


def _at_the_cut_off(findings: Findings) -> list[Item]:
    found = findings.figures["referral"]
    sides = {side: found[side] for side in ("kept", "referred") if side in found}
    text = wording.referral(findings)
    if any(side["n_patients"] < LEAST_PATIENTS for side in sides.values()):
        return [f"{text} Fewer than five patients lie on one side of it, so see metrics.json for the scores."]
    return [
        f"{text} It referred {wording.percent(found, 'share')} of {findings.scored_rows}.",
        figures_table(
            "",
            {"all": findings.figures, **sides},
            f"The model on each side of the cut-off, among {findings.scored_rows}.",
            {name: NAMES[name] for name in ("n", "accuracy", "mae", "qwk")},
        ),
    ]


def _plot(findings: Findings) -> Plot:
    curve, at = findings.tables["referral_curve"], findings.figures.get("referral")
    figure, pair = plots.start(7, 2.8, columns=2)
    for axes, name in zip(pair, ("accuracy", "qwk"), strict=True):
        axes.plot(curve["referred"], curve[name], "o-", markersize=3)
        ends = curve[f"{name}_ci_lower"], curve[f"{name}_ci_upper"]
        axes.fill_between(curve["referred"], *ends, color=plots.COLOURS[0], alpha=0.15, lw=0)
        if at:
            axes.axvline(at["share"], linestyle="--", color=plots.COLOURS[4], linewidth=1)
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set(xlabel="cases that go to a person", ylabel=f"{NAMES[name]} of the rest")
    caption = (
        f"Accuracy and weighted kappa on {findings.scored_rows}, less the least certain, with 95% confidence "
        "intervals. Kappa also depends on which grades remain, so it can fall as accuracy rises."
    )
    return plots.finish(
        figure, caption + " The dashed line is the share that the cut-off referred." * bool(at)
    )
