"""A run's figures in a few lines of text."""

from collections.abc import Mapping
from typing import Any


def score_lines(metrics: Mapping[str, Any]) -> list[str]:
    lines = []
    for part in ("validation", "test"):
        if figures := metrics.get(part):
            shown = [
                f"{name} {figures[name]:.3f}"
                for name in ("accuracy", "mae", "qwk", "coverage")
                if figures.get(name) is not None
            ]
            lines.append(f"{part} ({figures['n']} rows): {', '.join(shown)}")
    return lines
