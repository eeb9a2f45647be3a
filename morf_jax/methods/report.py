"""What the image methods add to a run's pages: how the network was trained, and a forest's trees."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from morf_jax.backbones.weights import SIZED
from morf_jax.methods.averaging import lag_of
from morf_jax.methods.blend import Blend
from morf_jax.methods.search import TUNINGS
from ordinal_jax.data.joined.source import table_source
from ordinal_jax.report import case_pictures, pictures, plots
from ordinal_jax.report.cases_page import worst_errors
from ordinal_jax.report.findings import Findings, MethodReport
from ordinal_jax.report.page import PageTable, Plot, Section

_GRADES_SHOWN = 12
_SCHEDULES = {
    "cosine": "a learning rate that rose to {:g} over 5% of training, then fell along a cosine",
    "one_cycle": "a learning rate that rose to {:g} over a quarter of training, then fell along a cosine",
    "step": "a learning rate of {:g}, divided by 10 after 80% of the epochs",
    "constant": "a constant learning rate of {:g}",
}


def describe(findings: Findings) -> Iterator[str]:
    settings = findings.settings
    if findings.dataset.cases and (side := settings["tiles"]):
        yield f"Each image was cut into tiles of {side}×{side} pixels, and those of background were left out."
    if settings.get("probe"):
        yield from _probe(findings)
    if not settings.get("probe") or len(findings.history):
        yield from _network(findings)
    if settings["class_weights"] == "balanced":
        yield "Every grade had the same total weight in the loss."
    if (table := table_source(findings.dataset.source)) and table.columns and not settings["complete_cases"]:
        yield "Any missing predictor got an indicator and, if numeric, the median of the training rows."


def _probe(findings: Findings) -> Iterator[str]:
    yield (
        f"We first pooled features at several depths of a frozen network ({findings.settings['probe']}), and "
        "regressed each cut between grades on them with a ridge penalty. Leaving out one training patient at "
        "a time chose the penalty and the depth, and gave the scores that the head learned from."
    )
    if findings.dataset.cases:
        yield f"Each row was a case, and the regression saw the mean of its {_members(findings)}' features."
    yield (
        "That regression was fitted again with any rows that we had held out of training, for which only the "
        "earlier fit was used."
    )
    if len(findings.history):
        twice = "second_history" in {**findings.tables, **findings.fold_tables}
        yield (
            f"We then trained a network{', fine-tuned the probed one likewise,' * twice} and averaged the "
            "models' probabilities, with shares that the validation rows chose under a prior of equal ones."
        )


def _network(findings: Findings) -> Iterator[str]:
    settings = findings.settings
    weights = settings["pretrained"]
    start = f"the pretrained weights {weights}" if weights else "random weights"
    network, frozen = _backbone(findings), settings["frozen_blocks"]
    cut = f"the first {settings['blocks']} blocks of " if settings["blocks"] else ""
    yield f"Its network was {cut}{network}, started from {start}."
    if findings.dataset.cases:
        yield (
            f"Each row was a case. The network saw each of its {_members(findings)}, and gated attention "
            "(Ilse et al., 2018) pooled their features."
        )
    yield _optimiser(settings)
    if frozen == "all":
        yield "Only the head was trained, on standardised frozen features and with a normal prior."
    elif frozen:
        yield f"The stem and the first {frozen} blocks were frozen."
    if fine_tunes := bool(weights) and network in SIZED and frozen != "all":
        yield (
            "The head was trained alone for the first tenth of the steps. The network was then fine-tuned at "
            "lower rates for earlier layers, with stochastic depth and gradient clipping."
        )
    if lag := lag_of(settings["weight_lag"], fine_tunes):
        yield f"The model's weights were a moving average, which lagged by {lag:.0%} of the steps."
    if rate := settings.get("tww_learning_rate"):
        yield f"The network that weights the trees was trained by Adam at a rate of {rate:g}."
    if settings["augment"] and frozen != "all":
        yield f"The training images were augmented ({', '.join(settings['augment'])})."


def _backbone(findings: Findings) -> str:
    """Of the first network that was trained. A blend does not store one that has no share."""
    specs, named = findings.predictor.spec, findings.settings["backbone"]
    for spec in specs if isinstance(specs, tuple) else [specs]:
        if not isinstance(spec, Blend):
            return spec.backbone
        if TUNINGS[0] in spec.names:
            return spec.parts[spec.names.index(TUNINGS[0])].backbone
    return "that of its weights" if named == "auto" else named


def _members(findings: Findings) -> str:
    return "tiles" if findings.settings["tiles"] else "images"


def _optimiser(settings: Mapping[str, Any]) -> str:
    name, decay = (
        ("AdamW", "a weight decay") if settings["optimizer"] == "adamw" else ("Adam", "an L2 penalty")
    )
    rate = _SCHEDULES[settings["schedule"]].format(settings["learning_rate"])
    return f"The optimiser was {name}, with {decay} of {settings['weight_decay']:g} and {rate}."


def tried(findings: Findings) -> Section | None:
    if (table := {**findings.tables, **findings.fold_tables}.get("tried")) is None:
        return None
    caption = (
        "The inner error is a regression's, for training patients that it left out. The ranked probability "
        "score (RPS) is that of the validation rows, which chose each model's share. Lower is better in both."
    )
    names = {"inner_error": "inner error", "validation_rps": "validation RPS"}
    return Section("What was tried", [PageTable(table.rename(columns=names), caption)])


def trees(findings: Findings) -> Section:
    items, history = [], findings.history
    if count := sum(name.startswith("weight_") for name in history):
        caption = "Each tree's mean weight. Where all reach 1, the meta step no longer changes training."
        items.append(
            plots.curves(history, {f"weight_{t}": f"tree {t}" for t in range(count)}, caption, width=5)
        )
    if findings.predictions and "votes" in findings.predictions.answer.extras:
        items.append(_variance(findings))
    return Section("Trees", items)


def _variance(findings: Findings) -> Plot:
    classes, per_class = findings.dataset.classes, findings.figures["per_class"]
    grades = [
        name
        for name in findings.common(findings.dataset.labels, classes)
        if "tree_variance" in per_class.get(name, ())
    ]
    found = [per_class[name] for name in grades]
    figure, axes = plots.start(4 + plots.label_width(classes), 0.9 + 0.25 * len(grades))
    if grades:
        plots.estimates(
            axes, [(one["tree_variance"], *(one["ci"]["tree_variance"] or [np.nan] * 2)) for one in found]
        )
        plots.name_rows(axes, grades)
    axes.set(xlabel="tree variance", ylabel="true grade")
    caption = "The mean variance of the trees' expected classes, with its 95% confidence interval."
    return plots.finish(figure, caption)


def votes(findings: Findings) -> Section | None:
    if not (errors := worst_errors(findings)) or "votes" not in errors.answer.extras:
        return None
    names, classes = [pictures.title(errors.dataset, row) for row in errors.rows], errors.dataset.classes
    found, places = errors.answer.extras["votes"], np.arange(len(names))
    figure, axes = plots.start(5.5 + plots.label_width(names), 0.9 + 0.3 * len(names))
    axes.scatter(found, places[:, None] + np.linspace(-0.25, 0.25, found.shape[1]), 12, plots.COLOURS[0])
    axes.vlines(errors.labels, places - 0.4, places + 0.4, plots.COLOURS[4], linewidth=2)
    axes.set_xticks(range(len(classes)), classes)
    plots.name_rows(axes, names)
    caption = "For each of the worst errors, a dot is a tree's expected class, and the line is the truth."
    return Section("The trees' votes", [plots.finish(figure, caption)])


def deciding_images(findings: Findings) -> Section | None:
    if not (findings.dataset.cases and (predictions := findings.predictions)):
        return None
    answer, labels = predictions.answer, predictions.labels
    right = np.flatnonzero(answer.prediction == labels)
    right = right[np.argsort(-answer.probabilities[right, labels[right]], kind="stable")]
    if not len(surest := right[np.unique(labels[right], return_index=True)[1]][:_GRADES_SHOWN]):
        return None
    caption = "For each grade, the surest of the cases that were graded rightly."
    shown = case_pictures.gallery(findings.predictor, predictions.where(surest), caption)
    return Section("The images that decided", [shown])


REPORT = MethodReport(fit=(tried, trees), cases=(deciding_images, votes), describe=describe)
