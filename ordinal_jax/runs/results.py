"""Writes what a run found: its tables, predictions, metrics, cases and, last, its report."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from ordinal_jax.data.tables.writing import unescape, write_csv
from ordinal_jax.errors import InputError
from ordinal_jax.evaluation.review import review_table
from ordinal_jax.files import replacing, write_json
from ordinal_jax.method import Diagnostics
from ordinal_jax.notes import Note
from ordinal_jax.progress import log
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.wording import score_lines
from ordinal_jax.runs import migrate, run_folder
from ordinal_jax.runs.run_folder import CASES, INDEX, METRICS, REPORT
from ordinal_jax.training.compiling import meanwhile


def collect(findings: Findings) -> Diagnostics:
    """Every table and note of a run."""
    tables = {**findings.dataset.listings, **findings.fold_tables, **findings.tables}
    if findings.predictions and findings.part == "test":
        tables["predictions"] = findings.predictions.frame()
    if findings.to_review:
        tables["review"] = review_table(findings.to_review)
    return Diagnostics(tables, findings.notes)


def write_results(workdir: Path, findings: Findings) -> None:
    from ordinal_jax.report.cases_page import write_cases  # matplotlib would delay the first step

    write_diagnostics(workdir, collect(findings))
    write_json(workdir / METRICS, findings.metrics)
    with replacing(workdir / REPORT) as partial:
        drawing = meanwhile(lambda: write_report(partial, findings))  # while the heat maps compile
        try:
            write_cases(workdir / CASES, findings)
        finally:
            drawing.result()


def log_scores(workdir: Path, metrics: dict[str, Any]) -> None:
    log.info("\n".join([*score_lines(metrics), f"Report: {workdir / REPORT}"]))


def add_subgroups(workdir: Path, findings: Findings) -> None:
    """To a finished run. One of an earlier format keeps the results that it has."""
    if run_folder.is_current(workdir):
        return write_results(workdir, findings)
    for name in ("subgroups", "subgroup_decision_curves"):
        if name in findings.tables:
            write_csv(workdir / f"{name}.csv", findings.tables[name])
            log.info(f"Wrote {name}.csv. The report is an earlier release's, and stays as it is.")


def write_report(path: Path, findings: Findings) -> None:
    from ordinal_jax.report.run_report import write_run_report

    write_run_report(path, findings)


def write_diagnostics(folder: Path, diagnostics: Diagnostics) -> None:
    text = {}
    for name, table in diagnostics.tables.items():
        write_csv(_table_path(folder, name), table)
        text[name] = [
            str(column) for column, cells in table.items() if not pd.api.types.is_numeric_dtype(cells)
        ]
    notes = [note.record() for note in diagnostics.notes]
    write_json(folder / INDEX, {"notes": notes, "tables": text})


def read_notes(folder: Path) -> tuple[Note, ...]:
    return tuple(Note(**record) for record in migrate.index(folder, run_folder.read_index(folder))["notes"])


def read_diagnostics(folder: Path) -> Diagnostics:
    text = migrate.index(folder, run_folder.read_index(folder))["tables"]
    paths = {name: _table_path(folder, name) for name in text}
    tables = {name: _read_table(path, text[name]) for name, path in paths.items() if path.exists()}
    return Diagnostics(tables, read_notes(folder))


def _table_path(folder: Path, name: str) -> Path:
    """A run may come from someone else, so neither a name nor a link may lead out of its folder."""
    path = folder / f"{name}.csv"
    if re.search(r"[/\\:]", name) or path.resolve().parent != folder.resolve():
        raise InputError(
            f"The table {name!r} of {folder / INDEX} lies outside that folder. Copy the run again."
        )
    return path


def _read_table(path: Path, text: list[str]) -> pd.DataFrame:
    table = pd.read_csv(path, dtype=dict.fromkeys(text, str), keep_default_na=False, na_values=[""])
    return table.assign(**{name: unescape(table[name].fillna("")) for name in text if name in table})
