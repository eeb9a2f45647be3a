"""Warns of what a good overall figure can hide, and names the remedy."""

from collections.abc import Iterator, Mapping
from typing import Any

from ordinal_jax import notes
from ordinal_jax.data.cuts import cut_names
from ordinal_jax.evaluation.scores import Figures
from ordinal_jax.notes import Note
from ordinal_jax.uncertainty.stages import UncertaintySpec

FEW_PATIENTS = 30
_ENOUGH_OF_A_GRADE = 10
_HARDLY_EVER = 0.2
"""A grade that is predicted for fewer rows than this share of those that have it."""
_FAR_LESS = 0.15
_MISCALIBRATED = 1.25
_FAR_FROM_ITS_SHARE = 1.5


def doubts(
    figures: Figures, part: str, spec: UncertaintySpec, settings: Mapping[str, Any], external: bool
) -> Iterator[Note]:
    """`figures` are one part's in `metrics.json`. `external` says that its rows come from elsewhere."""
    yield from _rarely_predicted(figures, part, spec, settings, external)
    yield from _poorly_covered(figures, spec, external)
    if external and not spec.balanced:  # those probabilities are not meant to fit
        yield from _miscalibrated(figures)
    if external and spec.refer:
        yield from _referred_otherwise(figures["referral"], spec.refer)
    if (patients := figures["n_patients"]) < FEW_PATIENTS:
        can_pool = not external and part == "test" and settings["fold"] != "cv"
        template = (
            "The {part} rows come from only {count} patient" + "s" * (patients > 1) + ", so the figures are "
            "rough, and even their confidence intervals may be too narrow."
        )
        template += " `fold=cv` tests on every row." * can_pool
        yield notes.warning("few_patients", template, part=part, count=patients)


def _rarely_predicted(
    figures: Figures, part: str, spec: UncertaintySpec, settings: Mapping[str, Any], external: bool
) -> Iterator[Note]:
    rare = {
        name: grade
        for name, grade in figures["per_class"].items()
        if grade["n"] >= _ENOUGH_OF_A_GRADE and grade["n_predicted"] < _HARDLY_EVER * grade["n"]
    }
    if not rare:
        return
    remedies = []
    if spec.rule.name == "recall":
        remedies.append("change `recall`, whose cut-off moves rows between the grades")
    elif spec.rule.name != "extremes" and (highest := list(rare)[-1]) in figures["cuts"]:
        remedies.append(
            f"{'recalibrate' if external else 'train or recalibrate'} with `recall=0.8` and "
            f"`recall_class={highest}`, which finds more of it at the price of false alarms"
        )
    if settings.get("class_weights") == "none":
        remedies.append("train with `class_weights=balanced`")
    remedies.append("go by the probabilities and not by the predicted grade")
    found = "; ".join(
        f"{name} was predicted for {grade['n_predicted']:,} of the {part} rows, and {grade['n']:,} have it"
        for name, grade in rare.items()
    )
    which = "A grade is" if len(rare) == 1 else "Some grades are"
    template = which + " hardly ever predicted: {found}. You can {remedies}."
    yield notes.warning("rarely_predicted", template, found=found, remedies="; or ".join(remedies))


def _poorly_covered(figures: Figures, spec: UncertaintySpec, external: bool) -> Iterator[Note]:
    """Far less than promised, and beyond chance."""
    if spec.coverage is None:
        return
    short = [
        f"{grade['coverage']:.0%} of the {grade['n']:,} rows of {name}"
        for name, grade in figures["per_class"].items()
        if (ends := grade["ci"].get("coverage"))
        and ends[1] < spec.coverage
        and grade["coverage"] < spec.coverage - _FAR_LESS
    ]
    if not short:
        return
    if spec.intervals == "per_class":
        remedy = "Recalibrate on more rows that are like these."
    else:
        action = "Recalibrate on rows from this source" if external else "Train or recalibrate"
        remedy = f"{action} with `intervals=per_class`, which covers each grade with wider grade intervals."
    template = (
        "The grade intervals aim to hold the true grade for {percent:g}% of rows, but they do for only "
        "{found}. "
    )
    yield notes.warning(
        "poorly_covered", template + remedy, percent=100 * spec.coverage, found=" and ".join(short)
    )


def _referred_otherwise(referral: Figures, aim: float) -> Iterator[Note]:
    share, ends = referral["share"], referral["ci"]["share"]
    if (
        ends
        and not ends[0] <= aim <= ends[1]
        and not 1 / _FAR_FROM_ITS_SHARE < share / aim < _FAR_FROM_ITS_SHARE
    ):
        template = (
            "The model refers {share:.0%} of these rows, and its cut-off was set for {aim:.0%}. To get that "
            "share, recalibrate it on other rows from this source."
        )
        yield notes.warning("referred_otherwise", template, share=share, aim=aim)


def _miscalibrated(figures: Figures) -> Iterator[Note]:
    names = cut_names([next(iter(figures["per_class"])), *figures["cuts"]])
    wrong = [
        f"{ratio:.2f} for {names[name]}"
        for name, cut in figures["cuts"].items()
        if cut["n"] >= _ENOUGH_OF_A_GRADE
        and (ends := cut["ci"]["observed_over_expected"])
        and not ends[0] <= 1 <= ends[1]
        and not 1 / _MISCALIBRATED < (ratio := cut["observed_over_expected"]) < _MISCALIBRATED
    ]
    if wrong:
        template = (
            "The probabilities do not fit this data. Observed over expected is {found}. Recalibrate the "
            "model on other rows from this source."
        )
        yield notes.warning("miscalibrated", template, found=", ".join(wrong))
