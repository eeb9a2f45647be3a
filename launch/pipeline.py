"""dataset → split → fit → calibrate → predictions → metrics → report, for every method."""

import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from launch import catalogue, run_folder
from launch.counts import class_counts
from launch.report.findings import Findings
from launch.results import print_results, write_results
from launch.settings import Settings
from launch.split_cache import cached_split
from launch.stored import Predictor
from ordinal_jax import overlap
from ordinal_jax.dataset import Dataset, digest
from ordinal_jax.errors import InputError
from ordinal_jax.inference import apply_to_rows
from ordinal_jax.method import Diagnostics
from ordinal_jax.predictions import score_part
from ordinal_jax.protocols import apply_protocol
from ordinal_jax.splits import Split
from ordinal_jax.storage import Model, save_model
from ordinal_jax.training import hosts
from ordinal_jax.training.checkpoints import CHECKPOINT
from ordinal_jax.uncertainty import choose_rule, fit_uncertainty


def load_dataset(settings: Settings) -> Dataset:
    _require_agreement(settings.as_json(), "flags")  # first, while every host is at the same point
    return catalogue.DATASETS[settings.dataset].load().load(settings.dataset_options)


def _require_agreement(value: Any, what: str) -> None:
    if not hosts.all_hosts_agree(value):
        raise InputError(
            f"The hosts of this run have different {what}. Give them the same, or train apart: --num_hosts=1."
        )


def cut(dataset: Dataset, settings: Settings) -> tuple[Dataset, Split]:
    """The run's split, and the dataset as its protocol labels it."""
    _require_two_classes(dataset, np.arange(len(dataset)), "The data")
    dataset, split = apply_protocol(dataset, cached_split(dataset, settings.split), settings.split.protocol)
    _require_two_classes(dataset, split.train, "The training part")
    if settings.split.score == "validation" and not len(split.validation):
        raise InputError(
            "--score=validation needs validation rows, and this split has none. Use --holdout, or more data."
        )
    return dataset, split


def run(settings: Settings, whole: Dataset, workdir: Path | None) -> None:
    """Trains, or resumes, one run on the dataset `whole`, and writes its folder."""
    dataset, split = cut(whole, settings)
    rule = choose_rule(dataset, split, settings.uncertainty, extremes=settings.split.protocol == "3-2")
    record, data_hash = settings.as_json(), whole.fingerprint()
    workdir = workdir or Path("runs", f"{settings.method}-{settings.dataset}-{digest(record, data_hash)[:8]}")

    _require_agreement(data_hash, "data")
    if not hosts.is_first_host():
        if not hosts.from_first_host(None):
            entry = catalogue.METHODS[settings.method]
            entry.load().fit(dataset, split, settings.method_options, None, **entry.arguments)
        return

    with run_folder.claim(workdir, record, data_hash, settings.dataset_options.data):
        if hosts.from_first_host(run_folder.is_finished(workdir)):
            print(f"{workdir} is already finished.")
        else:
            _train(settings, dataset, split, rule, workdir)
        (workdir / CHECKPOINT).unlink(missing_ok=True)
    print_results(workdir)


def _train(settings: Settings, dataset: Dataset, split: Split, rule: dict[str, Any], workdir: Path) -> None:
    notes = [*dataset.notes, *_split_notes(dataset, split, settings)]
    counts = class_counts(dataset, split._asdict())
    print(*notes, counts.to_string(), f"Training {settings.method} in {workdir}", sep="\n", flush=True)
    model, diagnostics = _fit(settings, dataset, split, rule, workdir)
    print(*diagnostics.notes, sep="\n")
    save_model(workdir / "model", model)
    predictor = Predictor(model)
    findings = Findings(
        title=f"{settings.method} on {settings.dataset}",
        settings=settings.as_json(),
        dataset=dataset,
        counts=counts,
        predictor=predictor,
        tables={**diagnostics.tables, "split": _parts(dataset, split)},
        notes=(*notes, *diagnostics.notes),
        **_score(predictor, dataset, split, settings),
    )
    write_results(workdir, findings)


def _fit(
    settings: Settings, dataset: Dataset, split: Split, rule: dict[str, Any], workdir: Path
) -> tuple[Model, Diagnostics]:
    entry = catalogue.METHODS[settings.method]
    method = entry.load()
    fitted, diagnostics = method.fit(dataset, split, settings.method_options, workdir, **entry.arguments)
    apply = jax.jit(functools.partial(method.apply, fitted.spec))
    outputs_for = functools.partial(apply_to_rows, apply, fitted.arrays, dataset)
    uncertainty, notes = fit_uncertainty(outputs_for, dataset, split, rule, settings.uncertainty)
    spec = {
        "method": settings.method,
        "dataset": settings.dataset,
        "classes": list(dataset.classes),
        "task_names": list(dataset.task_names),
        "source": dict(dataset.source),
        "inputs": jax.tree.map(
            lambda array: {"shape": array.shape[1:], "dtype": array.dtype.name}, dataset.take(split.train[:1])
        ),
        "fit": fitted.spec,
        "uncertainty": uncertainty.spec,
    }
    seen = overlap.remember(dataset, np.concatenate([split.train, split.validation, split.calibration]))
    model = Model(spec, {"fit": fitted.arrays, "uncertainty": uncertainty.arrays, "seen": seen})
    return model, Diagnostics(diagnostics.tables, (*diagnostics.notes, *notes))


def _score(predictor: Predictor, dataset: Dataset, split: Split, settings: Settings) -> dict[str, Any]:
    """The metrics of the validation and the test rows, and the predictions of the later one that has rows."""
    scored: dict[str, Any] = {"metrics": {}, "part": None, "predictions": None}
    for part in ("validation", "test") if settings.split.score == "test" else ("validation",):
        rows = getattr(split, part)
        if not dataset.row_weights(rows).any():
            continue
        predictions = predictor.predict(dataset, rows)
        scored |= {"part": part, "predictions": predictions}
        scored["metrics"] |= score_part(part, predictions, predictor.extremes_only)
    return scored


def _require_two_classes(dataset: Dataset, rows: np.ndarray, what: str) -> None:
    present = [
        dataset.classes[label] for label in np.unique(dataset.labels[rows][dataset.row_weights(rows) > 0])
    ]
    if len(present) < 2:
        found = f"a single class, {present[0]!r}" if present else "no rows"
        raise InputError(
            f"{what} has {found}, and training needs two classes or more. Check --data and its labels."
        )


def _split_notes(dataset: Dataset, split: Split, settings: Settings) -> list[str]:
    notes = []
    if settings.split.split == "random":
        notes.append("The split is random and ignores the groups, so the figures may be too good.")
    for part in ("validation", "calibration", "test"):
        shared = np.intersect1d(dataset.groups[split.train], dataset.groups[getattr(split, part)])
        if len(shared):
            examples = ", ".join(shared[:5])
            notes.append(
                f"{len(shared)} groups (patients) have rows in both train and {part}, such as {examples}; "
                "see split.csv."
            )
    absent = sorted(set(range(len(dataset.classes))) - set(dataset.labels[split.train].tolist()))
    return notes + [f"No training row has the class {dataset.classes[c]}." for c in absent]


def _parts(dataset: Dataset, split: Split) -> pd.DataFrame:
    parts = np.full(len(dataset), "unused", object)
    for name, rows in split._asdict().items():
        parts[rows] = name
    return pd.DataFrame({"id": dataset.ids, "group": dataset.groups, "part": parts})
