"""Writes what a run found: its tables, predictions, metrics and, last, its report."""

import json
from pathlib import Path

from launch.report.findings import Findings
from launch.run_folder import REPORT
from ordinal_jax.files import write_json
from ordinal_jax.tables.writing import write_csv


def write_results(workdir: Path, findings: Findings) -> None:
    from launch.report.run_report import write_run_report  # matplotlib would delay the first training step

    for name, table in {**findings.dataset.listings, **findings.tables}.items():
        write_csv(workdir / f"{name}.csv", table)
    if findings.predictions and findings.part == "test":
        write_csv(workdir / "predictions.csv", findings.predictions.frame())
    write_json(workdir / "metrics.json", findings.metrics)
    write_run_report(workdir / REPORT, findings)


def print_results(workdir: Path) -> None:
    metrics = json.loads((workdir / "metrics.json").read_bytes())
    for part in ("validation", "test"):
        if figures := metrics.get(part):
            shown = [
                f"{name} {figures[name]:.3f}"
                for name in ("accuracy", "mae", "qwk", "coverage")
                if figures.get(name) is not None
            ]
            print(f"{part} ({figures['n']} rows): {', '.join(shown)}")
    print(f"Report: {workdir / REPORT}")
