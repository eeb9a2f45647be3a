"""A run's `report.html`."""

from pathlib import Path

from ordinal_jax.report import plots, sample_sections, score_sections, table_sections, training_sections
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.names import NAMES
from ordinal_jax.report.page import write_page

_SECTIONS = (
    score_sections.scores,
    score_sections.uncertainty,
    *table_sections.SECTIONS,
    training_sections.training,
    training_sections.trees,
    sample_sections.worst_errors,
    sample_sections.data,
)


def write_run_report(path: Path, findings: Findings) -> None:
    figures = findings.metrics[findings.part] if findings.part else {}
    headline = {
        f"{findings.part} {NAMES[name]}": figures[name]
        for name in ("n", "accuracy", "mae", "qwk", "coverage")
        if name in figures
    }
    notes = list(findings.notes)
    if findings.part != "test":
        notes.append("No test rows were scored, so nothing here is a fair estimate for new data.")
    with plots.style():
        write_page(path, findings.title, headline, notes, [section(findings) for section in _SECTIONS])
