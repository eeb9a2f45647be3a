"""A run's figures in a few lines of text."""

from collections.abc import Mapping
from typing import Any

from ordinal_jax.report.cells import cell, estimate


def score_lines(metrics: Mapping[str, Any]) -> list[str]:
    """The first release's figures have no confidence intervals and no baseline."""
    lines, last = [], {}
    for part in ("validation", "test"):
        if figures := metrics.get(part):
            weighted = ", weighted" if figures.get("weighted") else ""
            lines.append(f"{part} ({figures['n']} rows{weighted}): {_listed(figures)}")
            last = figures
    if baseline := last.get("baseline"):
        lines.append(f"always saying {baseline['grade']}, the commonest grade: {_listed(baseline)}")
        lines += _reader_lines(last.get("readers"))
        lines.append("In brackets are 95% confidence intervals.")
    return lines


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
