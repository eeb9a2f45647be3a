"""Writes what a run found: its tables, predictions, metrics and, last, its report. And reads it back."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from ordinal_jax.data.tables.writing import unescape, write_csv
from ordinal_jax.files import write_json
from ordinal_jax.method import Diagnostics
from ordinal_jax.progress import log
from ordinal_jax.report.console import score_lines
from ordinal_jax.report.findings import Findings
from ordinal_jax.runs.run_folder import REPORT

METRICS = "metrics.json"
INDEX = "index.json"
"""A folder's notes, and the columns of text in each of its tables: CSV cannot tell the id 007 from 7."""

_FIRST_RELEASE_TEXT = (
    *("id", "group", "task", "label", "prediction", "lower", "upper", "warning"),
    *("part", "reason", "feature", "column", "level", "reference", "cut"),
)


def collect(findings: Findings) -> Diagnostics:
    """Every table and note of a run."""
    tables = {**findings.dataset.listings, **findings.fold_tables, **findings.tables}
    if findings.predictions and findings.part == "test":
        tables["predictions"] = findings.predictions.frame()
    return Diagnostics(tables, findings.notes)


def write_results(workdir: Path, findings: Findings) -> None:
    write_diagnostics(workdir, collect(findings))
    write_json(workdir / METRICS, findings.metrics)
    write_report(workdir / REPORT, findings)


def log_scores(workdir: Path, metrics: dict[str, Any]) -> None:
    log.info("\n".join([*score_lines(metrics), f"Report: {workdir / REPORT}"]))


def add_subgroups(workdir: Path, findings: Findings) -> None:
    """To a finished run. A run of the first release keeps its report, which alone holds its notes."""
    if (workdir / INDEX).exists():
        return write_results(workdir, findings)
    for name in ("subgroups", "subgroup_decision_curves"):
        if name in findings.tables:
            write_csv(workdir / f"{name}.csv", findings.tables[name])
            log.info(f"Wrote {name}.csv. The report is an earlier release's, and stays as it is.")


def write_report(path: Path, findings: Findings) -> None:
    from ordinal_jax.report.run_report import write_run_report  # matplotlib would delay the first step

    write_run_report(path, findings)


def write_diagnostics(folder: Path, diagnostics: Diagnostics) -> None:
    text = {}
    for name, table in diagnostics.tables.items():
        write_csv(folder / f"{name}.csv", table)
        text[name] = [
            str(column) for column, cells in table.items() if not pd.api.types.is_numeric_dtype(cells)
        ]
    write_json(folder / INDEX, {"notes": diagnostics.notes, "tables": text})


def read_notes(folder: Path) -> list[str]:
    return json.loads((folder / INDEX).read_bytes())["notes"] if (folder / INDEX).exists() else []


def read_diagnostics(folder: Path) -> Diagnostics:
    """The first release kept its notes in the report alone."""
    if (folder / INDEX).exists():
        index = json.loads((folder / INDEX).read_bytes())
    else:
        index = {"notes": [], "tables": {path.stem: _FIRST_RELEASE_TEXT for path in folder.glob("*.csv")}}
    paths = {name: folder / f"{name}.csv" for name in index["tables"]}
    tables = {name: _read_table(path, index["tables"][name]) for name, path in paths.items() if path.exists()}
    return Diagnostics(tables, tuple(index["notes"]))


def _read_table(path: Path, text: list[str]) -> pd.DataFrame:
    table = pd.read_csv(path, dtype=dict.fromkeys(text, str), keep_default_na=False, na_values=[""])
    return table.assign(**{name: unescape(table[name].fillna("")) for name in text if name in table})
