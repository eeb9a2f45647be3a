"""dataset → split → fit → calibrate → predictions → metrics → report, for every method."""

import importlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ordinal_jax.data.dataset import UNLABELLED, Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.errors import InputError
from ordinal_jax.notes import Note, is_warning, warning
from ordinal_jax.progress import log
from ordinal_jax.report.findings import Findings
from ordinal_jax.runs import (
    catalogue,
    cross_validation,
    fitting,
    refitting,
    results,
    run_folder,
    scoring,
    splitting,
    storage,
)
from ordinal_jax.runs.model import Model, load
from ordinal_jax.runs.run import Run
from ordinal_jax.runs.run_folder import Identity
from ordinal_jax.runs.settings import Settings
from ordinal_jax.runs.stored_model import StoredModel
from ordinal_jax.training import hosts
from ordinal_jax.training.checkpoints import CHECKPOINT
from ordinal_jax.training.compiling import meanwhile


def run(settings: Settings, whole: Dataset, workdir: Path | None) -> Run | None:
    """Trains on the dataset `whole`. With a `workdir` it resumes from there, and writes everything there.

    On several hosts all call this, and only the first gets a result.
    """
    dataset, splits = splitting.cut(whole, settings)
    fitting.run_rule(settings, dataset, splits)
    if not hosts.is_first_host():
        _assist(settings, dataset)
        return None
    if workdir is None:
        findings, model = _train(settings, dataset, splits, None)
        return _run(settings, findings, None, lambda: Model(model))

    identity, data = Identity.of(settings, whole), settings.dataset_options.data
    with run_folder.claim(workdir, identity, data):
        if run_folder.is_finished(workdir):
            log.info(f"{workdir} is already finished.")
            leaks = [] if run_folder.is_current(workdir) else splitting.stored_leaks(workdir, dataset, splits)
            if dataset.cohort.subgroups:
                _add_subgroups(settings, dataset, splits, workdir)
            else:
                hosts.from_first_host([])
                for note in filter(is_warning, (*leaks, *results.read_notes(workdir))):
                    log.info(note)
            result = _stored_run(settings, workdir, *leaks)
        else:
            splits = splitting.keep_splits(workdir, dataset, splits)
            findings, model = _train(settings, dataset, splits, workdir)
            run_folder.bring_up_to_date(workdir, identity, data)
            results.write_results(workdir, findings)
            result = _run(settings, findings, workdir, lambda: Model(model))
        (workdir / CHECKPOINT).unlink(missing_ok=True)
    return _shown(result, workdir)


def open_without_data(settings: Settings, workdir: Path, cause: InputError) -> Run:
    """A finished run, whose data could not be read as it was."""
    template = (
        "These are the stored figures. The run's data is missing, has changed, or now reads differently."
    )
    log.info(note := warning("data_differs", template, examples=[cause]))
    return _shown(_stored_run(settings, workdir, note), workdir)


def _run(
    settings: Settings,
    findings: Findings | None,
    workdir: Path | None,
    model: Callable[[], Model],
    *notes: Note,
) -> Run:
    format_tables = getattr(catalogue.METHODS[settings.method].load(), "format_tables", None)
    return Run(scoring.title(settings), findings, workdir, model, notes, format_tables)


def _stored_run(settings: Settings, workdir: Path, *notes: Note) -> Run:
    return _run(settings, None, workdir, partial(load, workdir.absolute()), *notes)


def _shown(result: Run, workdir: Path) -> Run:
    if estimates := result.estimates:
        log.info(f"\n{estimates}\n")
    results.log_scores(workdir, result.metrics)
    return result


def _assist(settings: Settings, dataset: Dataset) -> None:
    """Trains on the first host's splits. It sends none if the run is finished."""
    splits = [Split(*(np.array(rows, int) for rows in parts)) for parts in hosts.from_first_host(None)]
    if len(splits) == 1:
        fitting.fit_method(settings, dataset, splits[0], None)
    else:
        cross_validation.assist(settings, dataset, splits)


def _train(
    settings: Settings, dataset: Dataset, splits: list[Split], workdir: Path | None
) -> tuple[Findings, StoredModel]:
    hosts.from_first_host([[rows.tolist() for rows in split] for split in splits])
    notes = [*dataset.notes, *splitting.split_notes(dataset, splits, settings)]
    counts = _class_counts(dataset, scoring.parts_of(splits))
    where = f" in {workdir}" if workdir else ""
    log.info("\n".join([*notes, counts.to_string(), f"Training {settings.method}{where}"]))

    predictions = None
    if len(splits) > 1:
        model, predictions, diagnostics = cross_validation.cross_validate(settings, dataset, splits, workdir)
    else:
        model, diagnostics = fitting.fit_model(settings, dataset, splits[0], workdir)
    model = scored = scoring.with_summary(model, dataset, splits)
    if fitting.refits(settings, dataset):
        model, diagnostics = refitting.refit(settings, dataset, scored, diagnostics)
    for note in diagnostics.notes:
        log.info(note)
    if workdir:
        storage.save_model(workdir / run_folder.MODEL, model)

    loading = meanwhile(lambda: workdir and importlib.import_module("ordinal_jax.report.plots"))
    findings = scoring.of_run(settings, dataset, splits, scored, diagnostics, predictions)
    loading.result()
    return findings, model


def _class_counts(dataset: Dataset, parts: dict[str, np.ndarray]) -> pd.DataFrame:
    """A row for each of `parts` that has rows, and for each task if there are several."""
    selections = {name: rows for name, rows in parts.items() if len(rows)}
    if dataset.tasks is not None and len(dataset.task_names) > 1:
        labelled = dataset.labels != UNLABELLED
        for task, name in enumerate(dataset.task_names):
            selections[f"task {name}"] = np.flatnonzero(labelled & (dataset.tasks == task))
    counts = [
        np.bincount(dataset.labels[rows], minlength=len(dataset.classes)) for rows in selections.values()
    ]
    return pd.DataFrame(counts, index=list(selections), columns=list(dataset.classes))


def _add_subgroups(settings: Settings, dataset: Dataset, splits: list[Split], workdir: Path) -> None:
    """Scores a finished run again. It trains only if the stored model has seen the test rows."""
    splits = splitting.keep_splits(workdir, dataset, splits)
    if fitting.refits(settings, dataset):
        return results.add_subgroups(workdir, _train(settings, dataset, splits, None)[0])
    model = storage.load_model(workdir / run_folder.MODEL)
    if len(splits) == 1:
        hosts.from_first_host([])
        predictions, diagnostics = None, results.read_diagnostics(workdir)
    else:
        if not all(cross_validation.is_trained(workdir, fold) for fold in range(len(splits))):
            raise InputError(f"`by` needs the folds' models, which {workdir} has lost. Use a new `workdir`.")
        hosts.from_first_host([[rows.tolist() for rows in split] for split in splits])
        _, predictions, diagnostics = cross_validation.cross_validate(settings, dataset, splits, workdir)
    results.add_subgroups(workdir, scoring.of_run(settings, dataset, splits, model, diagnostics, predictions))
