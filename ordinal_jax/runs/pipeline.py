"""dataset → split → fit → calibrate → predictions → metrics → report, for every method."""

from pathlib import Path
from typing import Any

import numpy as np

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.evaluation.predictions import Predictions, score_part
from ordinal_jax.evaluation.predictor import Predictor
from ordinal_jax.progress import log
from ordinal_jax.report.console import score_lines
from ordinal_jax.report.findings import Findings
from ordinal_jax.runs import cross_validation, fitting, results, run_folder, splitting, storage
from ordinal_jax.runs.counts import class_counts
from ordinal_jax.runs.model import Model, load
from ordinal_jax.runs.run import Run
from ordinal_jax.runs.run_folder import Identity
from ordinal_jax.runs.settings import Settings
from ordinal_jax.runs.storage import StoredModel
from ordinal_jax.training import hosts
from ordinal_jax.training.checkpoints import CHECKPOINT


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
        return Run(_title(settings), findings, None, lambda: Model(model))

    with run_folder.claim(workdir, Identity.of(settings, whole.fingerprint()), settings.dataset_options.data):
        if run_folder.is_finished(workdir):
            hosts.from_first_host([])
            log.info(f"{workdir} is already finished.")
            folder = workdir.absolute()
            result = Run(_title(settings), None, workdir, lambda: load(folder))
        else:
            splits = splitting.keep_splits(workdir, dataset, splits)
            findings, model = _train(settings, dataset, splits, workdir)
            results.write_results(workdir, findings)
            result = Run(_title(settings), findings, workdir, lambda: Model(model))
        (workdir / CHECKPOINT).unlink(missing_ok=True)
    log.info("\n".join([*score_lines(result.metrics), f"Report: {workdir / run_folder.REPORT}"]))
    return result


def _title(settings: Settings) -> str:
    return f"{settings.method} on {settings.dataset}"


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
    pooled = len(splits) > 1
    parts = {"test": np.concatenate([split.test for split in splits])} if pooled else splits[0]._asdict()
    counts = class_counts(dataset, parts)
    where = f" in {workdir}" if workdir else ""
    log.info("\n".join([*notes, counts.to_string(), f"Training {settings.method}{where}"]))

    if pooled:
        model, predictions, diagnostics = cross_validation.cross_validate(settings, dataset, splits, workdir)
    else:
        model, diagnostics = fitting.fit_model(settings, dataset, splits[0], workdir)
    for note in diagnostics.notes:
        log.info(note)
    if workdir:
        storage.save_model(workdir / run_folder.MODEL, model)

    predictor = fitting.make_predictor(model)
    scored = {"test": predictions} if pooled else _predict(predictor, dataset, splits[0], settings)
    metrics: dict[str, Any] = {}
    for part, of_part in scored.items():
        metrics |= score_part(part, of_part, predictor.extremes_only)
    shown = next(reversed(scored), None)
    findings = Findings(
        title=_title(settings),
        settings=settings.as_json(),
        dataset=dataset,
        counts=counts,
        predictor=predictor,
        tables={**({} if pooled else diagnostics.tables), "split": splitting.split_table(dataset, splits)},
        fold_tables=diagnostics.tables if pooled else {},
        notes=(*notes, *diagnostics.notes),
        metrics=metrics,
        part=shown,
        predictions=scored[shown] if shown else None,
    )
    return findings, model


def _predict(
    predictor: Predictor, dataset: Dataset, split: Split, settings: Settings
) -> dict[str, Predictions]:
    """For the validation rows and then the test rows, where there are any to score."""
    parts = ("validation", "test") if settings.split.score == "test" else ("validation",)
    rows = {part: getattr(split, part) for part in parts}
    return {
        part: predictor.predict(dataset, rows[part])
        for part in parts
        if dataset.row_weights(rows[part]).any()
    }
