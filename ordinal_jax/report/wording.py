"""Sentences about a run that several parts of its report use."""

from collections.abc import Mapping
from typing import Any

from ordinal_jax.evaluation.bootstrap import MOST_UNITS, RESAMPLES
from ordinal_jax.report.cells import estimate
from ordinal_jax.report.findings import Findings


def percent(figures: Mapping[str, Any], name: str) -> str:
    """
    >>> percent({"accuracy": 0.5, "ci": {"accuracy": [0.4, 0.625]}}, "accuracy")
    '50.0% (95% confidence interval 40.0% to 62.5%)'
    """
    found = estimate(figures, name)
    assert found
    ends = f" (95% confidence interval {found.low:.1%} to {found.high:.1%})" if found.has_ends else ""
    return f"{found.value:.1%}{ends}"


def in_brief(findings: Findings) -> str:
    figures, baseline = findings.figures, findings.figures["baseline"]
    ends = baseline["ci"]["accuracy_gain"]
    verdict = "The model's accuracy is not clearly higher than that."
    if ends and ends[0] > 0:
        verdict = (
            f"With 95% confidence, the model is {100 * ends[0]:.1f} to {100 * ends[1]:.1f} points better."
        )
    elif ends and ends[1] < 0:
        verdict = "The model's accuracy is clearly lower than that."
    return (
        f"Of {figures['n']:,} {findings.part} rows from {figures['n_patients']:,} patients, the grade was "
        f"right for {percent(figures, 'accuracy')}, and off by {figures['mae']:.2f} grades on "
        f"average. Always saying {baseline['grade']} would be right for {baseline['accuracy']:.1%}. {verdict}"
        + (" All these figures are weighted by the sample weights." if figures["weighted"] else "")
    )


def confidence_intervals(findings: Findings) -> str:
    text = (
        f"In brackets are 95% confidence intervals, from {RESAMPLES:,} bootstrap resamples of whole patients"
        + (", each row with its weight" if findings.figures["weighted"] else "")
    )
    if findings.cross_validated:
        return (
            f"{text}. They hold the five fitted models fixed, and so leave out the luck of training and the "
            "overlap between the folds' training rows. For the method as such they can be too narrow."
        )
    return f"{text}. They hold the fitted model fixed, and so leave out the luck of training."


def bootstrap(findings: Findings) -> str:
    """For a paper."""
    bundled = findings.figures["n_patients"] > MOST_UNITS
    return (
        f"We obtained 95% confidence intervals from {RESAMPLES:,} bootstrap resamples of patients"
        + f", dealt at random into {MOST_UNITS:,} bundles" * bundled
        + f", with the fitted model{'s' * findings.cross_validated} held fixed: Wilson's at the bootstrap's "
        "effective sample size for proportions and F1, and percentiles otherwise, with the AUC and the "
        "calibration slope and intercept taken to first order."
    )


def origin(findings: Findings, part: str) -> str:
    """Whose rows a stage was fitted on. In a plain run, those of `part` or else the validation rows."""
    if findings.cross_validated:
        return "the out-of-fold predictions of the other folds, for each fold in turn"
    if fitted_on := findings.predictor.uncertainty.fitted_on:
        return fitted_on
    if findings.external:
        return "held-out rows of the model's training data"
    part = part if part in findings.summaries else "validation"
    return f"the {findings.summaries[part].rows:,} {part} rows of this data"


def calibration(findings: Findings) -> str:
    if "calibration" not in findings.predictor.arrays["uncertainty"]:
        return "The probabilities were not calibrated."
    balanced = findings.predictor.uncertainty.balanced
    how = ", as if all grades were equally common, so that they overstate the rare ones" if balanced else ""
    return f"The probabilities were calibrated on {origin(findings, 'validation')}{how}."


def decision(findings: Findings) -> str:
    spec = findings.predictor.uncertainty
    if spec.rule.grade is None:
        words = {
            "own": "the one that the method's own rule gives",
            "extremes": "the likelier of the two end grades",
            "median": "the median of the grades' probabilities",
            "mode": "the likeliest one",
        }
        return f"The predicted grade was {words[spec.rule.name]}."
    # Under cross-validation, each fold was scored with a cut-off of its own.
    cut_off = "a cut-off" if findings.cross_validated else f"{spec.rule.cut_off:.3f}"
    aim = f", which was set for a sensitivity of {100 * spec.recall:g}%" if spec.recall else ""
    return (
        f"The predicted grade was {findings.dataset.classes[spec.rule.grade]} or above where the probability "
        f"of that reached {cut_off}{aim}."
    )
