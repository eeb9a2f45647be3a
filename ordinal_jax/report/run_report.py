"""`report.html`, which can be passed on. It starts with what a clinician needs, and ends with the fit."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ordinal_jax.notes import info
from ordinal_jax.report import (
    comparison_sections,
    methods_section,
    referral_section,
    score_sections,
    study_sections,
)
from ordinal_jax.report.findings import Findings, MethodReport, Sections
from ordinal_jax.report.page import estimate
from ordinal_jax.report.rendering import write_page

_HEADLINE = {
    "accuracy": "accuracy",
    "mae": "mean error in grades",
    "qwk": "weighted kappa",
    "coverage": "within the grade interval",
}
_SCORES = (
    score_sections.scores,
    comparison_sections.readers,
    comparison_sections.columns_alone,
    comparison_sections.strictness,
    score_sections.cuts,
    comparison_sections.subgroups,
    score_sections.grade_intervals,
    referral_section.referral,
    study_sections.folds,
)


def write_run_report(path: Path, findings: Findings) -> None:
    notes = [note for note in findings.notes if note.severity == "warning" or note not in findings.fit_notes]
    if findings.part != "test":
        notes.append(
            info("no_test", "No test rows were scored, so no score here is a fair estimate for new data.")
        )
    if findings.scores_too_few:
        text = "Fewer than five patients were scored, so their figures are only in metrics.json."
        notes.append(info("scores_withheld", text))
        findings = replace(findings, part=None, predictions=None)
    sections = [section(findings) for section in _sections(findings.own, bool(findings.part))]
    write_page(path, findings.title, _headline(findings), notes, sections)


def _sections(own: MethodReport, scored: bool) -> Sections:
    return (
        *own.first,
        *_SCORES * scored,
        *own.effects,
        study_sections.data,
        methods_section.methods,
        study_sections.training,
        *own.fit,
        study_sections.details,
    )


def _headline(findings: Findings) -> dict[str, Any]:
    if not (figures := findings.figures):
        return {}
    found = {heading: estimate(figures, name) for name, heading in _HEADLINE.items() if name in figures}
    return {
        f"{findings.part} rows" + " (scores are weighted)" * figures["weighted"]: figures["n"],
        **found,
        f"always saying {figures['baseline']['grade']}": estimate(figures["baseline"], "accuracy"),
    }
