"""The names of a run's figures, and the sentences that the console and several sections share."""

from collections.abc import Mapping
from typing import Any

from ordinal_jax.data.cuts import cut_names
from ordinal_jax.evaluation.bootstrap import RESAMPLES
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.page import cell, estimate

NAMES = {
    "n": "rows",
    "accuracy": "accuracy",
    "strict_accuracy": "strict accuracy",
    "mae": "MAE",
    "amae": "MAE over grades",
    "qwk": "kappa",
    "rps": "RPS",
    "log_loss": "log loss",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "coverage": "coverage",
    "width": "width",
}
MEANINGS = {
    "accuracy": "Right grade (accuracy)",
    "strict_accuracy": "Strict accuracy",
    "mae": "Mean error in grades (MAE; lower is better)",
    "amae": "The same, with every grade counting equally",
    "qwk": "Agreement beyond chance (quadratic weighted kappa)",
    "rps": "Error of the probabilities (ranked probability score; lower is better)",
    "log_loss": "Log loss (lower is better)",
    "coverage": "True grade within the grade interval (coverage)",
    "width": "Grades in a grade interval, on average",
}
OF_GRADES = {"sensitivity": "sensitivity", "specificity": "specificity", "ppv": "PPV", "npv": "NPV"}
OF_RISKS = {
    "auc": "AUC",
    "calibration_slope": "calibration slope",
    "calibration_intercept": "calibration intercept",
    "observed_over_expected": "observed / expected",
}
CUT_HEADINGS = [*["the predicted grade"] * len(OF_GRADES), *["the probability"] * len(OF_RISKS)]
LEGEND = (
    "MAE is the mean absolute error in grades and RPS the ranked probability score; lower is better for "
    "both. Kappa is weighted quadratically."
)
END_GRADES = (
    "On the rows of the two end grades, the likelier of the two is chosen; strict accuracy keeps the "
    "method's own prediction, and so counts the middle grade as wrong."
)


def score_lines(metrics: Mapping[str, Any]) -> list[str]:
    """A run's figures, for the console."""
    lines, last = [], {}
    for part in ("validation", "test"):
        if figures := metrics.get(part):
            weighted = ", weighted" if figures.get("weighted") else ""
            lines.append(f"{part} ({figures['n']} rows{weighted}): {_listed(figures)}")
            last = figures
    if baseline := last.get("baseline"):
        lines.append(f"always saying {baseline['grade']}, the commonest grade: {_listed(baseline)}")
        lines += _referral_lines(last.get("referral"))
        lines += _reader_lines(last.get("readers"))
        lines.append("In brackets are 95% confidence intervals.")
    return lines


def _referral_lines(figures: Mapping[str, Any] | None) -> list[str]:
    if not figures:
        return []
    rest = f"; the other {kept['n']} rows: {_listed(kept)}" if (kept := figures.get("kept")) else ""
    return [f"share referred {cell(estimate(figures, 'share'))}{rest}"]


def _reader_lines(figures: Mapping[str, Any] | None) -> list[str]:
    if not figures:
        return []
    return [
        f"the model against a reader ({figures['n']} rows with two or more): {_listed(figures['model'])}",
        f"another reader against that reader: {_listed(figures['between_readers'])}",
        f"the model minus another reader: {_listed(figures['difference'])}",
    ]


def _listed(figures: Mapping[str, Any]) -> str:
    found = {name: estimate(figures, name) for name in ("accuracy", "agreement", "mae", "qwk", "coverage")}
    return ", ".join(f"{name} {cell(value)}" for name, value in found.items() if value)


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


def too_few(count: int) -> str:
    """Follows a caption, if so many of its table's lines are left out."""
    return f" Those with fewer than five patients are not shown ({count:,})." if count else ""


def origin(findings: Findings, part: str) -> str:
    """Whose rows a stage was fitted on. In a plain run, those of `part` or else the validation rows."""
    if findings.cross_validated:
        return "the out-of-fold predictions of the other folds, for each fold in turn"
    if findings.fitted_on:
        return findings.fitted_on
    if findings.external:
        return "held-out rows of the model's training data"
    part = part if part in findings.summaries else "validation"
    return f"the {findings.summaries[part].rows:,} {part} rows of this data"


def calibration(findings: Findings) -> str:
    declined = findings.predictor.uncertainty.calibration_declined
    if "calibration" not in findings.predictor.arrays["uncertainty"]:
        why = ", since held-out rows showed no gain from it" if declined else ""
        return f"The probabilities were not calibrated{why}."
    if declined:
        return "The probabilities kept an earlier calibration, since new rows showed no gain from another."
    balanced = findings.predictor.uncertainty.balanced
    how = ", as if all grades were equally common, so that they overstate the rare ones" if balanced else ""
    return f"The probabilities were calibrated on {origin(findings, 'validation')}{how}."


def referral(findings: Findings) -> str:
    """For a model that has a cut-off. Under cross-validation, each fold was scored with one of its own."""
    spec, limit = findings.predictor.uncertainty, findings.predictor.arrays["uncertainty"]["refer_above"]
    assert spec.refer
    cut_off = "a cut-off" if findings.cross_validated else f"a cut-off of {limit:.4g} grades"
    unfamiliar = "familiar_distance" in findings.predictor.arrays["uncertainty"]
    own = not (findings.cross_validated or findings.fitted_on or findings.external)
    rows = "the rows held out from training" if own else origin(findings, "validation")
    return (
        f"A case was referred to a person if the expected error of its predicted grade exceeded {cut_off}"
        f"{', or if it was unlike the training data' * unfamiliar}. The cut-off was set to refer "
        f"{100 * spec.refer:g}% of {rows}."
    )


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
    cut = [*cut_names(findings.dataset.classes).values()][spec.rule.grade - 1]
    aim = f", which was set for a sensitivity of {100 * spec.recall:g}%" if spec.recall else ""
    return f"The predicted grade was {cut} where the probability of that reached {cut_off}{aim}."
